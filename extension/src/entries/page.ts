/** The exported page. */
import { instance, type Viz } from "@viz-js/viz";
import { Explorer } from "../explorer";
import { fromBase64 } from "../session/decode";

const session = document.getElementById("session")!.textContent.trim();
// Taken before anything is drawn, so that exporting again gives the same page.
const blank = `<!doctype html>\n${document.documentElement.outerHTML.replace(session, "@SESSION@")}`;

let viz: Promise<Viz> | undefined;
const host = { graphviz: () => (viz ??= instance()), page: async () => blank };
const explorer = new Explorer(document.body, host, { fill: true });
void explorer.load(fromBase64(session)).then(() => {
  const title = explorer.element.querySelector(".tl-title")?.textContent;
  if (title) document.title = `${title} · tracelab`;
});
