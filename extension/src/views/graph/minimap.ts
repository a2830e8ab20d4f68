/** The whole of a drawing in small, with the part that is in sight framed. */
import { fill, h, onDrag, set, svg } from "../../ui/dom";

const WIDEST = 130;
const TALLEST = 130;

export interface Area {
  x: number;
  y: number;
  width: number;
  height: number;
}

export class Minimap {
  readonly element = set(h("div", "minimap"), { "aria-hidden": true, hidden: "" });
  private readonly sight = svg("rect", { class: "tl-sight" });
  private whole = { width: 0, height: 0 };

  /** `centre` is given a point of the drawing. */
  constructor(centre: (x: number, y: number) => void) {
    const follow = ({ clientX, clientY }: PointerEvent) => {
      const { left, top, width } = this.element.getBoundingClientRect();
      const scale = this.whole.width / width;
      centre((clientX - left) * scale, (clientY - top) * scale);
    };
    onDrag(this.element, (press) => {
      press.stopPropagation(); // The viewport around it would pan the other way.
      follow(press);
      return follow;
    });
  }

  /** The drawing must be in the page, where it can be measured. */
  draw(drawing: SVGSVGElement): void {
    const { width, height } = (this.whole = drawing.viewBox.baseVal);
    const shapes = [...drawing.querySelectorAll<SVGGElement>(".tl-cluster, .tl-node")].map(
      (part) => {
        const { x, y, width, height } = part.getBBox();
        return svg("rect", { x, y, width, height, "data-tone": part.dataset.tone });
      },
    );
    const transform = drawing.querySelector("g")?.getAttribute("transform") ?? undefined;
    const scale = Math.min(WIDEST / width, TALLEST / height);
    const size = { width: width * scale, height: height * scale };
    const frame = { viewBox: `0 0 ${width} ${height}`, ...size };
    fill(this.element, svg("svg", frame, svg("g", { transform }, ...shapes), this.sight));
  }

  show(area: Area): void {
    const { x, y, width, height } = area;
    const slack = this.whole.height / 20;
    set(this.sight, { ...area });
    this.element.hidden =
      Math.max(x, y, this.whole.width - x - width, this.whole.height - y - height) < slack;
  }
}
