/** The exported page. */
import type { Viz } from "@viz-js/viz";
import { Explorer } from "../explorer";
import { startGraphviz } from "../graphviz";
import { fromBase64 } from "../session/decode";

const packed = (id: string) => document.getElementById(id)!.textContent.trim();
const session = packed("session");
// Taken before anything is drawn, so that exporting again gives the same page.
const blank = `<!doctype html>\n${document.documentElement.outerHTML.replace(session, "@SESSION@")}`;

document.getElementById("waiting")!.remove();

let viz: Promise<Viz> | undefined;
const graphviz = () => (viz ??= startGraphviz(fromBase64(packed("graphviz"))));
const host = { graphviz, page: async () => blank };
const explorer = new Explorer(document.body, host, { fill: true });
void explorer.load(fromBase64(session)).then(() => {
  const title = explorer.element.querySelector(".tl-title")?.textContent;
  if (title) document.title = `${title} · tracelab`;
});
