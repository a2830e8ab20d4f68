/** Lays DOT out as SVG that holds shapes and text, and nothing that links, loads or runs. */
import type { Host } from "../../context";
import { SVG } from "../../ui/dom";

const ELEMENTS = new Set(["svg", "g", "path", "polygon", "polyline", "ellipse", "text"]);
const ATTRIBUTES = new Set(
  `viewBox transform d points x y cx cy rx ry fill stroke stroke-width stroke-dasharray
  text-anchor font-family font-size`.split(/\s+/),
);

function copy(source: Element): SVGElement {
  const element = document.createElementNS(SVG, source.localName);
  for (const { name, value } of source.attributes) {
    // A page may hold many graphs, so ids would collide.
    if (name === "id") element.dataset.id = value;
    else if (ATTRIBUTES.has(name)) element.setAttribute(name, value);
  }
  if (source.localName === "text") element.textContent = source.textContent;
  else
    element.append(
      ...[...source.children].filter((child) => ELEMENTS.has(child.localName)).map(copy),
    );
  return element;
}

export async function layOut(host: Host, dot: string): Promise<SVGSVGElement> {
  const graphviz = await host.graphviz();
  return copy(graphviz.renderSVGElement(dot)) as SVGSVGElement;
}
