// Builds the three entries: the anywidget and the offline page into the Python package, and the
// prebuilt JupyterLab extension into build/labextension.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const STATIC = "../tracelab/notebook/static";
const notice = readFileSync("NOTICE.txt", "utf8");
const common = { bundle: true, minify: true, format: "esm", target: "es2022" };

async function bundle(entry, options = {}) {
  const result = await build({ ...common, entryPoints: [entry], write: false, ...options });
  return result.outputFiles[0].text;
}

const define = { STYLES: JSON.stringify(await bundle("src/style/index.css")) };

mkdirSync(STATIC, { recursive: true });
writeFileSync(`${STATIC}/widget.js`, await bundle("src/entries/widget.ts", { define }));
const graphviz = gzipSync(await bundle("@viz-js/viz"), { level: 9 });
writeFileSync(`${STATIC}/graphviz.js.gz`, graphviz);

// The script is in base64 because HTML gives "<!--" and "<script" a meaning even inside scripts.
const script = Buffer.from(await bundle("src/entries/page.ts", { define })).toString("base64");
const page = readFileSync("src/entries/page.html", "utf8")
  .replace("@NOTICE@", () => notice)
  .replace("@GRAPHVIZ@", () => graphviz.toString("base64"))
  .replace("@SCRIPT@", () => script);
writeFileSync(`${STATIC}/page.html`, page);

rmSync("build/lab", { recursive: true, force: true });
await build({
  ...common,
  entryPoints: ["src/entries/lab.ts"],
  outdir: "build/lab",
  splitting: true,
  external: ["@lumino/widgets", "@viz-js/viz"],
  alias: { "built-page": `${STATIC}/page.html` },
  loader: { ".html": "text" },
  define,
});
execFileSync(
  process.execPath,
  [
    "node_modules/@jupyter/builder/lib/build-labextension.js",
    "--core-package-file",
    "node_modules/@jupyterlab/core-meta/core.package.json",
    ".",
  ],
  { stdio: "inherit" },
);
copyFileSync("NOTICE.txt", "build/labextension/NOTICE.txt");
