/** The Export menu. */
import type { Context } from "../context";
import { type Bytes, isGzip, toBase64 } from "../session/decode";
import { h, set } from "../ui/dom";
import type { MenuItem } from "../ui/menu";
import { layOut } from "../views/graph/layout";
import { chromeTrace } from "./chrome";

/** Where the offline page takes its session. tracelab/notebook/html.py fills in the same. */
const SESSION_SLOT = "@SESSION@";
/** How long a browser may take to start saving. */
const KEEP_URL_MS = 60_000;

type Content = string | Bytes;

function download(name: string, content: Content): void {
  const url = URL.createObjectURL(new Blob([content]));
  set(h("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), KEEP_URL_MS);
}

async function gzipped(bytes: Bytes): Promise<Bytes> {
  if (isGzip(bytes)) return bytes;
  const stream = new Blob([bytes]).stream().pipeThrough(new CompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export function exportItems(
  context: Context,
  file: Bytes,
  report: (problem: string) => void,
): MenuItem[] {
  const { recording, host } = context;
  const { graphs, summary, markdown } = recording.views;
  const graph = graphs.findLast(({ trace }) => trace <= context.selection().trace) ?? graphs[0];
  const stem =
    summary.title
      .replace(/[^\p{L}\p{N}_-]+/gu, "-")
      .replace(/^-|-$/g, "")
      .slice(0, 60) || "session";

  function item(
    label: string,
    ending: string,
    make: (() => Content | Promise<Content>) | undefined,
    lack = "",
  ): MenuItem {
    if (!make) return { label, detail: lack };
    const action = async () => {
      try {
        download(stem + ending, await make());
      } catch (error) {
        report(`The export failed. ${error}`);
      }
    };
    return { label, detail: ending.slice(ending.indexOf(".")), action };
  }

  const page = async () => (await host.page()).replace(SESSION_SLOT, toBase64(await gzipped(file)));
  const picture = async () => new XMLSerializer().serializeToString(await layOut(host, graph.dot));
  const redacted = recording.document.values ? host.redacted : () => gzipped(file);
  return [
    item("Session", ".tracelab", () => gzipped(file)),
    item("Session without values", "-no-values.tracelab", redacted, "needs a kernel"),
    item("Offline page", ".html", page),
    item("Bug report", ".md", () => markdown),
    item("Graph as SVG", ".svg", graph && picture, "no graph"),
    item("Graph as DOT", ".dot", graph && (() => graph.dot), "no graph"),
    item("Timeline for Perfetto", ".json", () => chromeTrace(recording)),
  ];
}
