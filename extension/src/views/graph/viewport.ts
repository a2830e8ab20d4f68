/** Pans and zooms a drawing. */
import { type Child, clamp, fill, h, onDrag, onKeys, onResize, set } from "../../ui/dom";
import { iconButton } from "../../ui/icons";
import { Minimap } from "./minimap";

/** Below this scale the labels cannot be read. */
const LEGIBLE = 0.85;
const LARGEST_FIT = 1.15;
const MARGIN = 12;
/** A press that moves less than this many pixels is a click. */
const SLOP = 4;

export class Viewport {
  readonly element = set(h("div", "viewport"), {
    tabindex: 0,
    role: "group",
    "aria-label": "Graph",
  });
  readonly tools: HTMLElement;
  private readonly minimap = new Minimap((x, y) => {
    const { clientWidth, clientHeight } = this.element;
    this.moveTo(clientWidth / 2 - x * this.scale, clientHeight / 2 - y * this.scale);
  });
  private drawing?: SVGSVGElement;
  private x = 0;
  private y = 0;
  private scale = 1;
  private dragged = false;
  /** The user has chosen the position, so a change of size leaves it alone. */
  private moved = false;

  constructor(click: (target: Element) => void) {
    const [closer, further, whole] = [
      () => this.zoom(1.3),
      () => this.zoom(1 / 1.3),
      () => this.fit(0),
    ];
    this.tools = h(
      "span",
      "tools",
      iconButton("plus", "Zoom in", closer),
      iconButton("minus", "Zoom out", further),
      iconButton("fit", "Fit the whole graph", whole),
    );
    onKeys(this.element, { "+": closer, "=": closer, "-": further, "0": whole });
    onResize(this.element, () => this.moved || this.fit(LEGIBLE));
    onDrag(this.element, (press) => {
      const { x, y } = this;
      this.dragged = false;
      return (move) => {
        const [dx, dy] = [move.clientX - press.clientX, move.clientY - press.clientY];
        this.dragged ||= Math.hypot(dx, dy) > SLOP;
        if (this.dragged) this.moveTo(x + dx, y + dy);
      };
    });
    this.element.addEventListener(
      "click",
      ({ target }) => this.dragged || click(target as Element),
    );
    this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  say(message: Child): void {
    this.drawing = undefined;
    fill(this.element, message);
  }

  show(drawing: SVGSVGElement, keepPosition: boolean): void {
    const { width, height } = drawing.viewBox.baseVal;
    this.drawing = set(drawing, { width, height });
    fill(this.element, drawing, this.minimap.element);
    this.minimap.draw(drawing);
    if (keepPosition && this.moved) this.moveTo(this.x, this.y);
    else this.fit(LEGIBLE);
  }

  /** Brings a part of the drawing to the middle, unless it is in sight. */
  reveal(part: Element): void {
    const frame = this.element.getBoundingClientRect();
    const { left, right, top, bottom } = part.getBoundingClientRect();
    const dx =
      left < frame.left || right > frame.right ? (frame.left + frame.right - left - right) / 2 : 0;
    const dy =
      top < frame.top || bottom > frame.bottom ? (frame.top + frame.bottom - top - bottom) / 2 : 0;
    if (dx || dy) this.moveTo(this.x + dx, this.y + dy);
  }

  private wheel(event: WheelEvent): void {
    const { left, top } = this.element.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      this.zoom(0.997 ** event.deltaY, event.clientX - left, event.clientY - top);
    } else if (document.activeElement === this.element) {
      this.moveTo(this.x - event.deltaX, this.y - event.deltaY);
    } else {
      return; // Someone is scrolling past the graph.
    }
    event.preventDefault();
  }

  private fit(smallest: number): void {
    if (!this.drawing || !this.element.clientWidth) return;
    const { width, height } = this.drawing.viewBox.baseVal;
    const { clientWidth, clientHeight } = this.element;
    const whole = Math.min(
      (clientWidth - 2 * MARGIN) / width,
      (clientHeight - 2 * MARGIN) / height,
    );
    this.scale = clamp(whole, smallest, LARGEST_FIT);
    const top = Math.max(MARGIN, (clientHeight - height * this.scale) / 2);
    // A drawing that is too wide is shown where it begins.
    const start = this.drawing
      .querySelector<SVGGElement>(".tl-node:not([data-tone=input])")
      ?.getBBox();
    const spare = clientWidth - width * this.scale;
    const left = clientWidth / 2 - (start ? start.x + start.width / 2 : width / 2) * this.scale;
    this.moveTo(spare >= 0 ? spare / 2 : clamp(left, spare, 0), top);
    this.moved = smallest < LEGIBLE;
  }

  private zoom(
    factor: number,
    x = this.element.clientWidth / 2,
    y = this.element.clientHeight / 2,
  ): void {
    const change = clamp(this.scale * factor, 0.02, 4) / this.scale;
    this.scale *= change;
    this.moveTo(x - (x - this.x) * change, y - (y - this.y) * change);
  }

  /** Keeps some of the drawing in sight. */
  private moveTo(x: number, y: number): void {
    if (!this.drawing) return;
    const { width, height } = this.drawing.viewBox.baseVal;
    const { clientWidth, clientHeight } = this.element;
    this.x = clamp(x, clientWidth / 3 - width * this.scale, (2 * clientWidth) / 3);
    this.y = clamp(y, clientHeight / 3 - height * this.scale, (2 * clientHeight) / 3);
    this.moved = true;
    this.drawing.style.transform = `translate(${this.x}px, ${this.y}px) scale(${this.scale})`;
    const { x: left, y: top, scale } = this;
    const sight = { width: clientWidth / scale, height: clientHeight / scale };
    this.minimap.show({ x: -left / scale, y: -top / scale, ...sight });
  }
}
