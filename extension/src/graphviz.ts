/** Graphviz is most of the explorer's size, so it stays packed until a graph is drawn. */
import type { Viz } from "@viz-js/viz";
import type { Bytes } from "./session/decode";

/** Starts it from the gzipped module that build.mjs makes. */
export async function startGraphviz(packed: Bytes): Promise<Viz> {
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const source = await new Response(stream).arrayBuffer();
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  try {
    return await (await import(url)).instance();
  } finally {
    URL.revokeObjectURL(url);
  }
}
