/** What runs: the graph as NumPy source, kernels, the guard function and resume bytecode. */
import { type Context, selectedPlace, type Selection, type View } from "../../context";
import { samePlace } from "../../session/recording";
import { type Child, fill, h, set } from "../../ui/dom";
import { placeName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { VirtualList } from "../../ui/list";
import {
  autotuning,
  empty,
  kernelStatus,
  pane,
  prose,
  stepLink,
  traceChooser,
} from "../../ui/parts";
import { type CodeLine, type Listing, listingsOf, type Origin } from "./listings";

function kernelFacts({ kernel }: Listing): Child {
  return (
    kernel && [h("div", "", kernelStatus(kernel), " ", prose(kernel.reason)), autotuning(kernel)]
  );
}

function sourceOf(context: Context, trace: number, origin: Origin | undefined): Child {
  if (!origin?.line) return h("span", "dim", "The numbers on the right are lines of your source.");
  return [
    stepLink(context, context.recording.sessionStep(trace, origin.step), placeName(origin)),
    h("span", "mono clip grow", highlight(context.recording.textAt(origin).trim())),
  ];
}

export function code(context: Context): View {
  const { recording } = context;
  let trace = -1;
  let listings: Listing[] = [];
  let listing: Listing | undefined;
  /** Many lines share an origin, so the selection alone cannot tell which one was clicked. */
  let clicked: CodeLine | undefined;

  const pickLine = ({ origin }: CodeLine, view?: "steps") => {
    const step = origin && recording.sessionStep(trace, origin.step);
    context.select({ trace, step, node: origin?.node, guard: origin?.guard, place: origin }, view);
  };
  const index = new VirtualList<Listing>({
    label: "Listings",
    rowHeight: 42,
    row: ({ title, remark }) =>
      h("div", "two-lines", h("strong", "clip", title), h("span", "dim clip", remark)),
    pick: ({ key }) => context.select({ ...context.selection(), listing: key }),
  });
  const lines = new VirtualList<CodeLine>({
    label: "Generated code",
    classes: "mono wide-rows",
    row: ({ text, origin }, at) =>
      h(
        "div",
        "line",
        h("span", "lineno", at + 1),
        h("span", "grow", highlight(text)),
        origin?.line ? h("span", "from", `line ${origin.line}`) : null,
      ),
    pick(line) {
      clicked = line;
      pickLine(line);
    },
    open: (line) => pickLine(line, "steps"),
  });
  const chooser = traceChooser(context, "Trace", [...recording.traces.keys()]);
  const facts = h("div", "kernel");
  const strip = set(h("div", "strip flow"), { role: "group", "aria-label": "Source line" });
  const none = empty("No generated code", "This trace ended before any was made.");

  function selectedLine(selection: Selection, all: CodeLine[]): number {
    if (selection.initial) return -1;
    const place = selectedPlace(recording, selection);
    const tests: ((line: CodeLine) => unknown)[] = [
      (line) => line === clicked && line.origin === selection.place,
      ({ origin }) => selection.node !== undefined && origin?.node === selection.node,
      ({ origin }) => origin && recording.sessionStep(trace, origin.step) === selection.step,
      ({ origin }) => origin && place && samePlace(origin, place),
    ];
    return tests.map((test) => all.findIndex(test)).find((at) => at >= 0) ?? -1;
  }

  return {
    element: h(
      "div",
      "split master narrow-master",
      pane("Trace", "", chooser.element, index.element),
      h("div", "column", none, facts, lines.element, strip),
    ),
    update(selection) {
      if (selection.trace !== trace) listings = listingsOf(recording.history(selection.trace));
      trace = selection.trace;
      const wanted = selection.listing ?? listing?.key;
      listing = listings.find(({ key }) => key === wanted) ?? listings.at(0);
      const all = listing?.lines ?? [];
      const line = selectedLine(selection, all);
      chooser.update(trace);
      none.hidden = listing !== undefined;
      index.show(listings, listing ? listings.indexOf(listing) : -1);
      lines.show(all, line);
      fill(facts, listing && kernelFacts(listing));
      fill(strip, sourceOf(context, trace, all[line]?.origin));
    },
  };
}
