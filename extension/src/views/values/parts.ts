/** Real values and trips, as the Values, Steps and Graph views all show them. */
import { type Context, watchedCall } from "../../context";
import type { Loop, Sample } from "../../session/document";
import { loopKey, nearest, type Seen, type WatchedCall, wanting } from "../../session/values";
import { button, type Child, fill, h, onKeys, set } from "../../ui/dom";
import { figure, number, placeName } from "../../ui/format";
import { iconButton } from "../../ui/icons";
import { prose } from "../../ui/parts";

export const tripText = (trip: number[]) => `trip ${trip.map(number).join(" › ")}`;

export function typeText({ dtype, shape }: Sample): string {
  return shape.length ? `${dtype}[${shape.join(",")}]` : dtype;
}

export function sampleText({ text, min, max, nans, infs }: Sample): string {
  const range =
    min === null || max === null ? "" : figure(min) + (min < max ? ` … ${figure(max)}` : "");
  const counts = [nans > 0 && `${number(nans)} NaN`, infs > 0 && `${number(infs)} inf`];
  return text || [range, ...counts].filter(Boolean).join(", ") || "not recorded";
}

export const isNonfinite = ({ nans, infs }: { nans: number; infs: number }) => nans + infs > 0;

export function realValue({ sample }: Seen): HTMLElement {
  const element = h("span", isNonfinite(sample) ? "real error" : "real", sampleText(sample));
  const when = sample.trip.length ? ` on ${tripText(sample.trip)}` : "";
  return set(element, { title: `The real value${when}` });
}

/** Moves every view to a sample's operation and trip. */
export function selectSample(context: Context, call: WatchedCall, seen: Seen, open = false): void {
  const { recording } = context;
  const { trace, probe, sample } = seen;
  const step = recording.sessionStep(trace, recording.history(trace).nodes.get(probe.node)!.step);
  const trips = { ...context.selection().trips, ...wanting(probe.loops, sample.trip) };
  const target = {
    trace,
    step,
    node: probe.node,
    call: recording.calls.indexOf(call),
    trips,
    seen,
  };
  context.select(target, open ? "values" : undefined);
}

/** Says where the first NaN or infinity was made, and leads there. */
export function onsetBanner(context: Context): HTMLElement | null {
  const { recording } = context;
  const call = recording.calls.find(({ onset }) => onset);
  if (!call?.onset) return null;
  const { trace, probe, sample } = call.onset;
  const node = recording.history(trace).nodes.get(probe.node)!;
  const what = call.watch.onset!.element.includes("nan") || !sample.infs ? "NaN" : "infinity";
  const where = [
    `at ${placeName(node)}`,
    sample.trip.length > 0 && tripText(sample.trip),
    recording.calls.length > 1 && `call ${number(call.watch.call)}`,
  ];
  const banner = h(
    "div",
    "failure flow",
    h(
      "span",
      "message",
      h("strong", "", `The first ${what}`),
      prose(` was made by \`${node.label}\` ${where.filter(Boolean).join(", ")}.`),
    ),
    button("link", () => selectSample(context, call, call.onset!, true), "Go to it"),
  );
  return set(banner, { role: "group", "aria-label": "First NaN or infinity" });
}

/** A slider over the kept trips of one loop. It stays in the page while it is dragged. */
export class TripSlider {
  readonly element: HTMLElement;
  private readonly input = set(h("input", "grow"), { type: "range", min: 0 });
  private readonly name = h("span", "dim");
  private readonly count = h("strong", "figure");
  private kept: number[] = [];
  private trip = 0;
  private loop?: Loop;

  constructor(
    private readonly context: Context,
    private readonly moved: (trips: Record<string, number>) => void,
  ) {
    const by = (steps: number) => () =>
      this.choose(this.kept[this.kept.indexOf(this.trip) + steps]);
    // It is to scale, like the chart above it, and snaps to the trips that were kept.
    this.input.addEventListener("input", () =>
      this.choose(nearest(this.kept, this.input.valueAsNumber)),
    );
    onKeys(this.input, { ArrowLeft: by(-1), ArrowDown: by(-1), ArrowRight: by(1), ArrowUp: by(1) });
    this.element = h(
      "div",
      "trip",
      this.name,
      iconButton("previous", "Previous trip", by(-1)),
      this.input,
      iconButton("next", "Next trip", by(1)),
      this.count,
    );
  }

  choose(trip: number | undefined): void {
    if (trip === undefined) return;
    this.moved({ ...this.context.selection().trips, [loopKey(this.loop!)]: trip });
  }

  /** `trip` has a count for each of the loops, of which the last is this slider's. */
  show(call: WatchedCall, loops: Loop[], trip: number[]): void {
    this.loop = loops.at(-1)!;
    this.kept = call.trips(loops, trip.slice(0, -1));
    this.trip = trip.at(-1)!;
    const text = `trip ${number(this.trip)}`;
    const label = `Loop at line ${this.loop.line}`;
    set(this.input, { max: this.kept.at(-1) ?? 0, "aria-label": label, "aria-valuetext": text });
    this.input.value = String(this.trip);
    fill(this.name, label);
    fill(this.count, this.kept.length ? text : "no trip kept");
  }
}

/** Keeps one slider for each loop in `parent`, each with what `above` puts before it. */
export function tripSliders(parent: HTMLElement, make: () => TripSlider) {
  const rows: { slider: TripSlider; above: HTMLElement; element: HTMLElement }[] = [];
  return (
    call: WatchedCall,
    loops: Loop[],
    trip: number[],
    above?: (depth: number, slider: TripSlider) => Child,
  ) => {
    while (rows.length < loops.length) {
      const row = { slider: make(), above: h("div") };
      rows.push({
        ...row,
        element: parent.appendChild(h("div", "", row.above, row.slider.element)),
      });
    }
    rows.forEach((row, depth) => {
      row.element.hidden = depth >= loops.length;
      if (row.element.hidden) return;
      row.slider.show(call, loops.slice(0, depth + 1), trip.slice(0, depth + 1));
      fill(row.above, above?.(depth, row.slider));
    });
  };
}

/** The sliders of the loops around the current step, for Steps and Graph. */
export function tripBar(context: Context) {
  const element = set(h("div", "trips"), { role: "group", "aria-label": "Trips" });
  const moved = (trips: Record<string, number>) =>
    context.select({ ...context.selection(), trips });
  const show = tripSliders(element, () => new TripSlider(context, moved));
  return {
    element,
    update(): void {
      const { trace, step, trips, real } = context.selection();
      const call = real ? undefined : watchedCall(context, trace);
      const loops = call?.loopsAt(trace, step - context.recording.traces[trace].first_step) ?? [];
      element.hidden = loops.length === 0;
      if (call) show(call, loops, call.resolve(loops, trips));
    },
  };
}
