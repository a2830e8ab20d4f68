/** What runs, beside the source that it came from: graph, kernels, guards and resume bytecode. */
import {
  type Context,
  selectedPlace,
  type Selection,
  type View,
  type ViewName,
} from "../../context";
import type { GraphNode, Trace } from "../../session/document";
import { append } from "../../session/history";
import { Names } from "../../session/names";
import { placeKey, samePlace } from "../../session/recording";
import { columns } from "../../ui/columns";
import { button, type Child, clamp, fill, h, set } from "../../ui/dom";
import { highlight } from "../../ui/highlight";
import { iconButton } from "../../ui/icons";
import { paged, VirtualList } from "../../ui/list";
import { autotuning, empty, kernelStatus, pane, prose, traceChooser } from "../../ui/parts";
import { lineOf, rowAt, type SourceRow, sourceRow, sourceRows } from "../source";
import { type CodeLine, type Listing, listingsOf, type Origin, type Stage } from "./listings";

function kernelFacts({ kernel }: Listing): Child {
  return (
    kernel && [h("div", "", kernelStatus(kernel), " ", prose(kernel.reason)), autotuning(kernel)]
  );
}

/** The source of the functions that a trace ran. */
function sourceOf({ recording }: Context, trace: number): SourceRow[] {
  const codes = [...new Set(recording.traces[trace].frames.code)];
  const places = new Set(
    codes.flatMap((index) => {
      const { file, instructions } = recording.document.codes[index];
      return instructions.map(([, , , line]) => placeKey({ file, line }));
    }),
  );
  const lines = recording.views.lines.filter((line) => places.has(placeKey(line)));
  return sourceRows(recording, lines);
}

/** By node. Those that one line of source made again and again are counted: `tanh #10`. */
function captionsOf(trace: Trace): Map<number, string> {
  const names = new Names(trace);
  const alike = new Map<string, GraphNode[]>();
  for (const node of trace.nodes) append(alike, `${placeKey(node)} ${names.caption(node)}`, node);
  const counted = (node: GraphNode, at: number, { length }: GraphNode[]): [number, string] => [
    node.id,
    names.caption(node) + (length > 1 ? ` #${at + 1}` : ""),
  ];
  return new Map([...alike.values()].flatMap((nodes) => nodes.map(counted)));
}

export function code(context: Context): View {
  const { recording } = context;
  let trace = -1;
  let listings: Listing[] = [];
  let listing: Listing | undefined;
  let rows: SourceRow[] = [];
  let captions = new Map<number, string>();
  /** The pass after which a kernel is shown. Without one, it is shown as it runs. */
  let pass = "";
  /** Many lines share an origin, so the selection alone cannot tell which one was clicked. */
  let clicked: CodeLine | undefined;

  /** A fused line has many nodes, and keeps the one that is selected. */
  const pickLine = ({ origins }: CodeLine, view?: "steps") => {
    const { node } = context.selection();
    pickOrigin(
      origins.find((each) => node !== undefined && each.node === node) ?? origins[0],
      view,
    );
  };
  const pickOrigin = (origin: Origin | undefined, view?: ViewName) => {
    const step = origin && recording.sessionStep(trace, origin.step);
    context.select({ trace, step, node: origin?.node, guard: origin?.guard, place: origin }, view);
  };
  const pickSource = (row: SourceRow, view?: "steps") => {
    const place = lineOf(row);
    const step = place && recording.stepOfLine(place, trace, context.selection().step);
    if (place) context.select({ trace, place, step }, view);
  };
  const source = new VirtualList<SourceRow>({
    label: "Your source",
    classes: "mono",
    row: (row) => sourceRow(row),
    pick: (row) => pickSource(row),
    open: (row) => pickSource(row, "steps"),
  });
  const lines = new VirtualList<CodeLine>({
    label: "Generated code",
    classes: "mono wide-rows",
    row({ text, origins }, at) {
      const from = [...new Set(origins.map(({ line }) => line).filter(Boolean))]
        .sort((a, b) => a - b)
        .join(", ");
      const numbered = [h("span", "lineno", at + 1), h("span", "grow", highlight(text))];
      return h("div", "line", numbered, from && h("span", "from", `line ${from}`));
    },
    pick(line) {
      clicked = line;
      pickLine(line);
    },
    open: (line) => pickLine(line, "steps"),
  });
  const chooser = traceChooser(context, "Trace", [...recording.traces.keys()]);
  const index = set(h("span", "choices grow"), { role: "group", "aria-label": "Listings" });
  const remark = h("span", "dim clip");
  const facts = h("div", "kernel");
  const passes = set(h("select", "select"), { "aria-label": "After pass" });
  const showPass = (by: number) => () => {
    passes.selectedIndex = clamp(passes.selectedIndex + by, 0, passes.length - 1);
    pass = passes.value;
    context.select({ ...context.selection() });
  };
  passes.addEventListener("change", showPass(0));
  const stageBar = h(
    "div",
    "stages",
    h("span", "dim", "After pass"),
    iconButton("previous", "Previous pass", showPass(-1)),
    passes,
    iconButton("next", "Next pass", showPass(1)),
  );
  const strip = set(h("div", "strip origins"), {
    role: "group",
    "aria-label": "Nodes of the line",
  });
  const none = empty("No generated code", "This trace ended before any was made.");

  function choice({ key, title }: Listing): HTMLElement {
    const pick = () => context.select({ ...context.selection(), listing: key });
    return set(button("choice", pick, title), { "data-key": key });
  }

  const passOption = ({ name, changed }: Stage) =>
    new Option(changed ? name : `${name} (no change)`, name);

  function selectedLine(selection: Selection, all: CodeLine[]): number {
    if (selection.initial) return -1;
    const isOwn = (origin: Origin) => origin === selection.place;
    if (
      clicked &&
      all.includes(clicked) &&
      (clicked.origins.some(isOwn) ||
        (!clicked.origins.length && !selection.place && selection.node === undefined))
    ) {
      return all.indexOf(clicked);
    }
    const place = selectedPlace(recording, selection);
    const tests: ((origin: CodeLine["origins"][number]) => unknown)[] = [
      ({ node }) => node !== undefined && node === selection.node,
      ({ guard }) => guard !== undefined && guard === selection.guard,
      ({ step }) => recording.sessionStep(trace, step) === selection.step,
      (origin) => place && samePlace(origin, place),
    ];
    const isControl = recording.history(trace).nodes.get(selection.node ?? -1)?.kind === "control";
    for (const test of tests) {
      const own = all.filter(({ origins }) => origins.some(test));
      // Of a node's lines, the one that does the work is the most deeply nested.
      const depth = ({ text }: CodeLine) => text.search(/\S/);
      const deeper = (a: CodeLine, b: CodeLine) => (!isControl && depth(b) > depth(a) ? b : a);
      if (own.length) return all.indexOf(own.reduce(deeper));
    }
    return -1;
  }

  /** The nodes of the selected line, each a way back to the graph. */
  function nodesOf(line: CodeLine | undefined, selected: number | undefined): Child {
    const origins = (line?.origins ?? []).filter(({ node }) => node !== undefined).toReversed();
    const choice = (origin: Origin) => {
      const element = button("choice mono", () => pickOrigin(origin), captions.get(origin.node!));
      return set(element, {
        "aria-pressed": origin.node === selected,
        "data-focus": `node ${origin.node}`,
      });
    };
    const current = origins.find(({ node }) => node === selected) ?? origins.at(-1);
    return (
      current && [
        button("link", () => pickOrigin(current, "graph"), "Show in graph"),
        h("span", "choices", origins.map(choice)),
      ]
    );
  }

  return {
    element: h(
      "div",
      "column",
      h("div", "toolbar ruled", chooser.element, index),
      columns(
        "code",
        pane("Your source", "", null, source.element),
        pane("What runs", "", remark, none, facts, stageBar, lines.element, strip),
      ),
    ),
    update(selection) {
      if (selection.trace !== trace) {
        trace = selection.trace;
        listings = listingsOf(recording.history(trace));
        rows = sourceOf(context, trace);
        captions = captionsOf(recording.traces[trace]);
        fill(index, paged(listings, choice));
      }
      const wanted = selection.listing ?? listing?.key;
      const before = listing;
      listing = listings.find(({ key }) => key === wanted) ?? listings.at(0);
      const stages = listing?.stages ?? [];
      if (listing !== before)
        fill(passes, stages.map(passOption), new Option("all: as it runs", ""));
      stageBar.hidden = stages.length === 0;
      const stage = stages.find(({ name }) => name === pass);
      passes.value = stage?.name ?? "";
      for (const each of index.querySelectorAll<HTMLElement>("[data-key]")) {
        set(each, { "aria-pressed": each.dataset.key === listing?.key });
      }
      const all = stage?.lines() ?? listing?.lines ?? [];
      const place = selection.initial ? undefined : selectedPlace(recording, selection);
      chooser.update(trace);
      none.hidden = listing !== undefined;
      source.show(rows, rowAt(rows, place));
      // By node where one was picked: another call of the same helper has the same lines.
      const belongs = (origin: Origin) =>
        selection.node === undefined
          ? place && samePlace(origin, place)
          : origin.node === selection.node;
      lines.relate(({ origins }) => origins.some(belongs));
      const selected = selectedLine(selection, all);
      lines.show(all, selected);
      fill(strip, nodesOf(all[selected], selection.node));
      strip.hidden = !strip.hasChildNodes();
      const pressed = strip.querySelector<HTMLElement>("[aria-pressed=true]");
      const row = pressed?.parentElement;
      if (row) row.scrollLeft = pressed.offsetLeft - (row.clientWidth - pressed.clientWidth) / 2;
      fill(remark, listing?.remark);
      fill(facts, listing && kernelFacts(listing));
    },
  };
}
