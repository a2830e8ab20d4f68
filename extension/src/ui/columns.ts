/** Panes side by side, with a border between each two that can be dragged. */
import { clamp, h, onDrag, onKeys, set } from "./dom";

const NARROWEST = 120;
const KEY_STEP = 40;

export function columns(classes: string, ...wanted: (HTMLElement | null)[]): HTMLElement {
  const panes = wanted.filter((pane) => pane !== null);
  const element = h("div", `split ${classes}`, panes);
  const widths = () => panes.map((pane) => pane.offsetWidth);

  function splitter(left: number): HTMLElement {
    const handle = h("div", "splitter");
    const move = (from: number[], by: number) => {
      const shift = clamp(by, NARROWEST - from[left], from[left + 1] - NARROWEST);
      const to = from.with(left, from[left] + shift).with(left + 1, from[left + 1] - shift);
      element.style.setProperty("--tl-columns", to.map((w) => `minmax(0, ${w}fr)`).join(" "));
      set(handle, { "aria-valuenow": Math.round((100 * to[left]) / (to[left] + to[left + 1])) });
    };
    onDrag(handle, (press) => {
      press.preventDefault(); // A drag would select text.
      const from = widths();
      return ({ clientX }) => move(from, clientX - press.clientX);
    });
    onKeys(handle, {
      ArrowLeft: () => move(widths(), -KEY_STEP),
      ArrowRight: () => move(widths(), KEY_STEP),
    });
    handle.addEventListener("dblclick", () => element.style.removeProperty("--tl-columns"));
    handle.style.gridColumn = String(left + 2);
    return set(handle, {
      role: "separator",
      tabindex: 0,
      "aria-label": "Resize the panes",
      "aria-orientation": "vertical",
      "aria-valuenow": 50,
    });
  }

  element.append(...panes.slice(1).map((_, left) => splitter(left)));
  return element;
}
