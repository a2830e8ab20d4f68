/** What each variable really held, trip by trip, and where the first NaN came from. */
import { type Context, type Selection, type View, watchedCall } from "../../context";
import type { Onset } from "../../session/document";
import { Names } from "../../session/names";
import { samePlace, shortName } from "../../session/recording";
import type { Seen, Series, Wanted, WatchedCall } from "../../session/values";
import { columns } from "../../ui/columns";
import { button, type Child, fill, h, onResize, set } from "../../ui/dom";
import { figure, number, placeName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { VirtualList } from "../../ui/list";
import { empty, facts, pane, prose, scroller, section, stepLink } from "../../ui/parts";
import * as parts from "./parts";
import { preview, rangeChart } from "./plots";

const PADDING = 30;
const HOW =
  "Add `--watch` to `%%jit` or `tracelab run`, or pass `watch=True` to `jit`. The code then runs in NumPy, and this view shows each variable trip by trip, and where the first NaN came from.";

function seriesRow({ name, line, remark, isVariable, seen }: Series): HTMLElement {
  const isBad = seen.some(({ sample }) => parts.isNonfinite(sample));
  const row = h(
    "div",
    "line",
    h("span", "lineno", line),
    h(isVariable ? "strong" : "span", "clip", isVariable ? name : highlight(name)),
    h("span", "remark dim grow", remark),
    isBad && set(h("span", "missed", "×"), { role: "img", "aria-label": "not always finite" }),
  );
  return set(row, { title: `${name}: ${parts.typeText(seen[0].sample)}` });
}

function cause(context: Context, { trace, probe }: Seen, onset: Onset): HTMLElement {
  const { recording } = context;
  const names = new Names(recording.traces[trace]);
  const { probes } = recording.traces[trace];
  const nameOf = (value: string) =>
    recording.views.probes[trace][probes.findIndex((each) => each.value === value)] ??
    names.ofValue(value) ??
    "a constant";
  const operand = ({ value, element, sample }: Onset["operands"][number]) =>
    h(
      "div",
      "operand mono",
      h("span", "clip", highlight(nameOf(value))),
      h("strong", "", element),
      h("span", "dim", sample.shape.length > 0 && parts.typeText(sample), " "),
      h("span", "dim", (sample.shape.length > 0 || !element) && parts.sampleText(sample)),
    );
  const { label } = recording.history(trace).nodes.get(probe.node)!;
  const index = onset.position.length ? ` at index \`[${onset.position.join(", ")}]\`` : "";
  return section(
    "Where it came from",
    h("div", "", prose(`\`${label}\` gave \`${onset.element || "…"}\`${index}, from these:`)),
    onset.operands.map(operand),
  );
}

function details(context: Context, call: WatchedCall, seen: Seen, width: number): Child {
  const { sample } = seen;
  const onset = seen === call.onset ? call.watch.onset! : undefined;
  const { min, max, nans, infs } = sample;
  const isArray = sample.shape.length > 0;
  return [
    onset && cause(context, seen, onset),
    section(
      sample.trip.length ? `On ${parts.tripText(sample.trip)}` : "Its value",
      h(
        "div",
        "sample",
        facts(
          ["Type", h("span", "mono type", parts.typeText(sample))],
          sample.text && ["Value", h("span", "mono", sample.text)],
          isArray && min !== null && ["Least", h("span", "mono", figure(min, 7))],
          isArray && max !== null && ["Greatest", h("span", "mono", figure(max, 7))],
          isArray && ["NaN", h("span", nans ? "error" : "", number(nans))],
          isArray && ["Infinite", h("span", infs ? "error" : "", number(infs))],
        ),
        h("div", "", preview(sample, width, onset?.position)),
      ),
    ),
  ];
}

class ValuesView implements View {
  readonly element: HTMLElement;
  private readonly list = new VirtualList<Series>({
    label: "Variables",
    classes: "mono",
    row: seriesRow,
    pick: (series) => this.pick(series, this.context.selection().trips),
    open: () => this.context.select(this.context.selection(), "steps"),
  });
  private readonly chooser = set(h("select", "select"), { "aria-label": "Call" });
  private readonly head = h("div", "flow");
  private readonly loops = h("div");
  private readonly body = h("div");
  private readonly caveat = h("div", "strip dim");
  private readonly detail = scroller("padded", this.head, this.loops, this.body);
  private readonly sliders = parts.tripSliders(
    this.loops,
    () => new parts.TripSlider(this.context, (trips) => this.pick(this.series!, trips)),
  );
  private series?: Series;

  constructor(private readonly context: Context) {
    const { calls } = context.recording;
    const option = ({ watch }: WatchedCall, index: number) =>
      new Option(`${shortName(watch.function)}, call ${number(watch.call)}`, String(index));
    fill(this.chooser, calls.map(option));
    this.chooser.hidden = calls.length < 2;
    this.chooser.addEventListener("change", () =>
      context.select({ call: Number(this.chooser.value) }),
    );
    set(this.detail, { role: "group", "aria-label": "Value" });
    const variables = pane("Variables", "", this.chooser, this.list.element, this.caveat);
    const split = columns("master", variables, this.detail);
    this.element = h("div", "column", parts.onsetBanner(context), split);
    onResize(this.detail, () => this.detail.isConnected && this.update(context.selection()));
  }

  private pick(series: Series, trips?: Wanted): void {
    const call = watchedCall(this.context)!;
    this.series = series;
    const seen = call.on(series, trips);
    this.context.select({ trips });
    if (seen) parts.selectSample(this.context, call, seen);
  }

  /** That of what was picked last, in this view or in another. */
  private chosen({ series }: WatchedCall, selection: Selection): Series {
    const { seen, trace, node, variable, place } = selection;
    const tests: ((each: Series) => boolean | undefined)[] = [
      (each) => seen && each.seen.includes(seen),
      (each) => each.seen.some((own) => own.trace === trace && own.probe.node === node),
      (each) => each.name === variable && !each.remark,
      (each) => place && each.isVariable && samePlace(each, place),
      (each) => place && samePlace(each, place),
      (each) => each === this.series,
      (each) => each.isVariable && each.loops.length > 0 && !each.remark,
    ];
    return tests.map((test) => series.findLast(test)).find(Boolean) ?? series.at(-1)!;
  }

  update(selection: Selection): void {
    const { context } = this;
    const { recording } = context;
    const call = watchedCall(context)!;
    const series = (this.series = this.chosen(call, selection));
    const trip = call.resolve(series.loops, selection.trips);
    const seen = selection.seen ?? call.on(series, selection.trips);
    const width = Math.max(220, this.detail.clientWidth - PADDING);
    this.chooser.value = String(recording.calls.indexOf(call));
    this.list.show(call.series, call.series.indexOf(series));
    this.caveat.hidden = call.watch.is_whole;
    fill(this.caveat, "The end of this call ran as plain Python, which cannot be watched.");

    const { trace, probe } = seen ?? series.seen[0];
    const step = recording.sessionStep(trace, recording.history(trace).nodes.get(probe.node)!.step);
    const showNode = () => context.select({ trace, step, node: probe.node }, "graph");
    fill(
      this.head,
      h("strong", "title mono", series.name),
      h("span", "dim", series.remark),
      stepLink(context, step, placeName(series)),
      button("link", showNode, "Show in graph"),
      h("span", "quote mono clip whole", highlight(recording.textAt(series).trim())),
    );
    this.sliders(call, series.loops, trip, (depth, slider) => {
      const outer = trip.slice(0, depth);
      const kept = call.trips(series.loops.slice(0, depth + 1), outer);
      return rangeChart(call.ranges(series, outer), kept, trip[depth], width, (n) =>
        slider.choose(n),
      );
    });
    const missing = "It did not run on this trip, or only a few of this trip's values were kept.";
    fill(this.body, seen ? details(context, call, seen, width) : h("p", "dim", missing));
  }
}

export function values(context: Context): View {
  const { calls, traces } = context.recording;
  if (calls.length) return new ValuesView(context);
  const element = traces.some(({ options }) => options.watch === "True")
    ? empty("No values", "No operation on arrays or numbers ran in a graph, so none was watched.")
    : context.recording.isDynamo
      ? empty("No values", "Dynamo traces with fake tensors, which have shapes but no contents.")
      : empty("Values were not recorded", prose(HOW));
  return { element, update() {} };
}
