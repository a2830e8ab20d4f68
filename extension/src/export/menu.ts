/** The Export menu. */
import type { Context } from "../context";
import { type Bytes, isGzip, toBase64 } from "../session/decode";
import { h, set } from "../ui/dom";
import type { MenuItem } from "../ui/menu";
import { layOut } from "../views/graph/layout";
import { Outline } from "../views/graph/outline";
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
    note: string,
    make: (() => Content | Promise<Content>) | undefined,
    lack = "",
  ): MenuItem {
    if (!make) return { label, detail: lack, note };
    const action = async () => {
      try {
        download(stem + ending, await make());
      } catch (error) {
        report(`The export failed. ${error}`);
      }
    };
    return { label, detail: ending.slice(ending.indexOf(".")), note, action };
  }

  const dot = () => {
    if (recording.document.version > 1) return graph.dot;
    // That of format 1 hides the nodes of a large graph.
    const outline = new Outline(graph, recording.traces[graph.trace]);
    outline.expandAll();
    return outline.draw().dot;
  };
  const page = async () => (await host.page()).replace(SESSION_SLOT, toBase64(await gzipped(file)));
  const picture = async () => new XMLSerializer().serializeToString(await layOut(host, dot()));
  const redacted = recording.document.values ? host.redacted : () => gzipped(file);
  const data = recording.calls.length ? ", and previews of your arrays" : "";
  const all = recording.document.values
    ? `Source, strings and numbers${data}`
    : "Names, types and shapes only";
  const nodes = "Every operation, with names, types and indexes";
  return [
    item("Session", ".tracelab", all, () => gzipped(file)),
    item(
      "Session without values",
      "-no-values.tracelab",
      "Names, types and shapes: no string, number or preview",
      redacted,
      "needs a kernel",
    ),
    item("Offline page", ".html", all, page),
    item("Bug report", ".md", "Source, versions and the variables of a failure", () => markdown),
    item("Graph as SVG", ".svg", nodes, graph && picture, "no graph"),
    item("Graph as DOT", ".dot", nodes, graph && dot, "no graph"),
    item("Timeline for Perfetto", ".json", "Functions, files and why they broke", () =>
      chromeTrace(recording),
    ),
  ];
}
