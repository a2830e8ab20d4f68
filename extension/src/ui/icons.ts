import { button, set, svg } from "./dom";

/** Strokes on a grid of 16. */
const ICONS = {
  first: "M4 3.5v9M12 3.5 7.5 8l4.5 4.5",
  previous: "M10 3.5 5.5 8 10 12.5",
  next: "M6 3.5 10.5 8 6 12.5",
  last: "M12 3.5v9M4 3.5 8.5 8 4 12.5",
  into: "M8 1.5v8M4.8 6.5 8 9.7l3.2-3.2M7.4 13.5h1.2",
  out: "M8 10V2M4.8 5 8 1.8 11.2 5M7.4 13.5h1.2",
  over: "M2 9a6.2 6.2 0 0 1 11.5-1.5M14 3.8V8H9.8M7.4 12.5h1.2",
  back: "M14 9A6.2 6.2 0 0 0 2.5 7.5M2 3.8V8h4.2M7.4 12.5h1.2",
  break: "M8 1.5 14.5 8 8 14.5 1.5 8ZM8 5.2v3.2M8 10.7v.1",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  check: "M3 8.5 6.5 12 13 4.5",
  down: "M4.5 6.5 8 10l3.5-3.5",
  keys: "M1.5 4h13v8.5h-13ZM4.5 7h.1M8 7h.1M11.5 7h.1M5.5 10h5",
};

export type IconName = keyof typeof ICONS;

export function icon(name: IconName): SVGElement {
  const attributes = { class: "tl-icon", viewBox: "0 0 16 16", "aria-hidden": true };
  return svg("svg", attributes, svg("path", { d: ICONS[name] }));
}

export function iconButton(name: IconName, label: string, action: () => void): HTMLButtonElement {
  return set(button("tool", action, icon(name)), { "aria-label": label, title: label });
}
