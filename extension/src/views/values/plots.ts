/** A variable's range over the trips, a vector as a line, and a matrix as a heat map. */
import type { Sample } from "../../session/document";
import { nearest, previewOf, type Range } from "../../session/values";
import { type Child, clamp, h, onDrag, set, svg } from "../../ui/dom";
import { figure, number } from "../../ui/format";

const HEIGHT = 96;
const [LEFT, RIGHT, TOP, BOTTOM] = [76, 10, 16, 16];
/** The least distance between two marks of NaN or infinity. */
const MARK_ROOM = 13;
/** Values whose sizes span more than this factor get a logarithmic axis. */
const WIDE_RANGE = 1e4;
/** How many times the radius of the ring around an element fits into a heat map's height. */
const RING = 14;

interface Axis {
  y(value: number): number;
  low: number;
  high: number;
  isLogarithmic: boolean;
}

function axisFor(values: number[], mayBend: boolean): Axis {
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const sizes = values.map(Math.abs).filter(Boolean);
  const least = Math.min(...sizes);
  const isLogarithmic = mayBend && Math.max(...sizes) / WIDE_RANGE > least;
  // Halves, since the range itself may overflow.
  const bent = (value: number) =>
    isLogarithmic && value
      ? Math.sign(value) * (Math.log(Math.abs(value)) - Math.log(least) + 1)
      : value / 2;
  const share = (value: number) =>
    low === high ? 0.5 : (bent(value) - bent(low)) / (bent(high) - bent(low));
  const y = (value: number) => HEIGHT - BOTTOM - share(value) * (HEIGHT - BOTTOM - TOP);
  return { y, low, high, isLogarithmic };
}

function label(text: string, x: number, y: number, anchor: string, tone = ""): SVGElement {
  const element = svg("text", { x, y, "text-anchor": anchor, class: tone && `tl-${tone}` });
  element.textContent = text;
  return element;
}

/** A point of a plot: where it lies along the axis, its finite range, and what else it holds. */
type Point = Omit<Range, "trip"> & { at: number };

function plot(points: Point[], last: number, axis: Axis, width: number, chosen?: number) {
  const x = (at: number) => LEFT + (last ? at / last : 0.5) * (width - LEFT - RIGHT);
  const finite = points.filter(({ min, max }) => min !== null && max !== null);
  // The line has a gap where nothing is finite.
  const path = (end: "min" | "max") =>
    points
      .map((point, row) => {
        const pen = row > 0 && points[row - 1][end] !== null ? "L" : "M";
        const place = point[end] === null ? "" : `${x(point.at)} ${axis.y(point[end])}`;
        return place && `${pen}${place}h0`;
      })
      .join("");
  const outline = [
    ...finite.map(({ at, max }) => `${x(at)},${axis.y(max!)}`),
    ...finite.toReversed().map(({ at, min }) => `${x(at)},${axis.y(min!)}`),
  ];
  const marks: SVGElement[] = [];
  let free = 0;
  for (const { at, nans, infs } of points) {
    if (nans + infs === 0 || x(at) < free) continue;
    marks.push(label(nans ? "×" : "∞", x(at), TOP - 5, "middle", "error"));
    free = x(at) + MARK_ROOM;
  }
  const element = svg(
    "svg",
    { class: "tl-plot", width, height: HEIGHT, role: "img" },
    svg("path", { class: "tl-axes", d: `M${LEFT} ${TOP}V${HEIGHT - BOTTOM}H${width - RIGHT}` }),
    svg("polygon", { points: outline.join(" ") }),
    svg("path", { class: "tl-curve", d: path("min") + path("max") }),
    ...(finite.length ? [axis.high, axis.low] : []).map((end) =>
      label(figure(end, figure(end).length > 9 ? 2 : 4), LEFT - 5, axis.y(end) + 4, "end"),
    ),
    label(axis.isLogarithmic ? "log scale" : "", LEFT - 5, HEIGHT / 2 + 4, "end"),
    label("0", LEFT, HEIGHT - 3, "start"),
    label(number(last), width - RIGHT, HEIGHT - 3, "end"),
    ...marks,
  );
  if (chosen !== undefined) {
    const d = `M${x(chosen)} ${TOP}V${HEIGHT - BOTTOM}`;
    element.append(svg("path", { class: "tl-chosen", d }));
  }
  return element;
}

/** Pressing or dragging in it picks the nearest of the `kept` trips. */
export function rangeChart(
  ranges: Range[],
  kept: number[],
  chosen: number,
  width: number,
  pick: (trip: number) => void,
): HTMLElement {
  const ends = ranges.flatMap(({ min, max }) => (min === null || max === null ? [] : [min, max]));
  const last = kept.at(-1) ?? 0;
  const points = ranges.map((range) => ({ ...range, at: range.trip }));
  const chart = plot(points, last, axisFor(ends, true), width, chosen);
  const element = h("div", "chart", set(chart, { "aria-label": "Range over the trips" }));
  onDrag(element, (press) => {
    press.preventDefault();
    const { left } = element.getBoundingClientRect();
    const follow = ({ clientX }: PointerEvent) => {
      const goal = ((clientX - left - LEFT) / (width - LEFT - RIGHT)) * last;
      pick(nearest(kept, goal));
    };
    follow(press);
    return follow;
  });
  return element;
}

function line(values: number[], length: number, width: number, marked?: number): SVGElement {
  const points = values.map((value, cell) => {
    const end = Number.isFinite(value) ? value : null;
    const at = Math.floor((cell * length) / values.length);
    const nans = Number(Number.isNaN(value));
    return { at, min: end, max: end, nans, infs: Number(end === null) - nans };
  });
  const axis = axisFor(values.filter(Number.isFinite), false);
  return set(plot(points, length - 1, axis, width, marked), { "aria-label": "Line of the array" });
}

/** Dark to light, so that the order survives without colour. */
const shade = (share: number) => `oklch(${30 + 62 * share}% 0.13 ${285 - 180 * share})`;

/** The cell of a preview that covers an index. Cell `k` begins at `floor(k * length / cells)`. */
const cellOf = (index: number, length: number, cells: number) =>
  Math.ceil(((index + 1) * cells) / length) - 1;

function heatMap(cells: number[][], sample: Sample, position?: number[]): HTMLElement {
  const [height, width] = sample.shape.slice(-2);
  const [low, high] = [(sample.min ?? 0) / 2, (sample.max ?? 0) / 2];
  const [rows, columns] = [cells.length, cells[0].length];
  const aspect = clamp(width / height, 1 / 2, 3);
  const shapes = cells.flatMap((values, y) =>
    values.flatMap((value, x) => {
      const cell = svg("rect", { x, y, width: 1.03, height: 1.03 }, svg("title", {}));
      const index = [Math.floor((y * height) / rows), Math.floor((x * width) / columns)];
      const isFinite = Number.isFinite(value);
      cell.firstChild!.textContent = `${isFinite ? `[${index}] ≈` : `near [${index}]:`} ${figure(value)}`;
      if (isFinite) return set(cell, { fill: shade((value / 2 - low) / (high - low) || 0) });
      const stroke = Number.isNaN(value) ? "m.25 .25l.5 .5m0 -.5l-.5 .5" : "m.2 .5h.6m-.3 -.3v.6";
      return [set(cell, { class: "tl-nonfinite" }), svg("path", { d: `M${x} ${y}${stroke}` })];
    }),
  );
  if (position && String(position.slice(0, -2)) === String(sample.grid.slice(2))) {
    const [y, x] = position.slice(-2);
    const centre = { cx: cellOf(x, width, columns) + 0.5, cy: cellOf(y, height, rows) + 0.5 };
    const radii = { rx: columns / aspect / RING, ry: rows / RING };
    shapes.push(svg("ellipse", { ...centre, ...radii }) as never);
  }
  const frame = { viewBox: `0 0 ${columns} ${rows}`, preserveAspectRatio: "none" };
  const map = svg(
    "svg",
    { ...frame, role: "img", "aria-label": "Heat map of the array" },
    ...shapes,
  );
  map.style.aspectRatio = String(aspect);
  const ramp = h("div", "ramp");
  ramp.style.background = `linear-gradient(${[1, 0.75, 0.5, 0.25, 0].map(shade)})`;
  const ends = [sample.max, sample.min].map((end) => h("span", "", end !== null && figure(end)));
  const key = [sample.nans > 0 && "× NaN", sample.infs > 0 && "+ inf"].filter(Boolean).join("  ");
  return h(
    "div",
    "heat",
    map,
    ramp,
    h("div", "ends dim", ends[0], h("span", "error", key), ends[1]),
  );
}

/** `position` is an index to mark. */
export function preview(sample: Sample, width: number, position?: number[]): Child {
  const cells = previewOf(sample);
  if (!cells.length || !sample.shape.length) return null;
  const [length, plane] = [sample.shape.at(-1)!, sample.grid.slice(2)];
  const isThinned = cells[0].length < length || cells.length < (sample.shape.at(-2) ?? 0);
  const remarks = [
    plane.length > 0 && `the plane [${plane.join(", ")}, :, :]`,
    sample.dtype.startsWith("complex") && "absolute values",
    isThinned &&
      `${cells.length > 1 ? `${cells.length} × ` : ""}${cells[0].length} of its elements`,
  ].filter(Boolean);
  return [
    sample.shape.length > 1
      ? heatMap(cells, sample, position)
      : line(cells[0], length, width, position?.[0]),
    remarks.length > 0 && h("div", "caption", `Shown: ${remarks.join(", ")}.`),
  ];
}
