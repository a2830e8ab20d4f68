/** What was assumed and by which line, and which assumptions failed. */
import { type Context, selectedPlace, type Selection, selectGuard, type View } from "../context";
import type { Guard, Recompile } from "../session/document";
import { append } from "../session/history";
import { samePlace, shortName } from "../session/recording";
import { button, type Child, fill, h, set } from "../ui/dom";
import { count, placeName } from "../ui/format";
import { highlight } from "../ui/highlight";
import { paged, VirtualList } from "../ui/list";
import { empty, pane, scroller, stepLink, traceChooser } from "../ui/parts";

const STEPS_BEFORE = 3;
const STEPS_COMPARED = 14;

/** A trace's steps around the one at which it parts from the other, with the top of the stack. */
function excerpt(context: Context, trace: number, parting: number): HTMLElement {
  const { recording } = context;
  const history = recording.history(trace);
  const { first_step, steps } = history.trace;
  const first = Math.max(first_step, parting - STEPS_BEFORE);
  const end = Math.min(first_step + steps.frame.length, first + STEPS_COMPARED);
  const rows = Array.from({ length: Math.max(0, end - first) }, (_, offset) => {
    const step = first + offset;
    const [, opname, argrepr, line] = recording.at(step).instruction;
    return button(
      step < parting ? "line dim" : step === parting ? "line parting" : "line",
      () => context.select({ step }, "steps"),
      h("span", "lineno", step === parting && "▸ ", line),
      h("span", "clip", h("span", "opname", opname), " ", argrepr),
    );
  });
  const text = recording.has(parting) ? recording.textAt(recording.at(parting)).trim() : "";
  return h(
    "div",
    "side",
    h("div", "caption", recording.traceLabel(trace)),
    h("div", "mono clip quote", highlight(text)),
    h("div", "mono", rows),
  );
}

function comparison(context: Context, recompile: Recompile): HTMLElement {
  const { trace, entry, step, entry_step, failed } = recompile;
  const { traces } = context.recording;
  const parted = step >= 0 && entry_step >= 0;
  // With the same steps, the place to look is where the failed assumption was made.
  const older = parted ? entry_step : Math.max(failed[0]?.step ?? 0, traces[entry].first_step);
  const newer = parted ? step : older - traces[entry].first_step + traces[trace].first_step;
  const details = h("details", "compare", h("summary", "", "Compare the two traces"));
  const story = parted
    ? "They part at the marked step."
    : "They take the same steps; only what they assume at the marked step differs.";
  const expand = () =>
    details.append(
      h("p", "dim", story),
      h("div", "rewrite", excerpt(context, entry, older), excerpt(context, trace, newer)),
    );
  details.addEventListener("toggle", expand, { once: true });
  return details;
}

function failedGuard(context: Context, entry: number, failed: Recompile["failed"][number]): Child {
  const { recording } = context;
  const guards = recording.traces[entry]?.guards ?? [];
  const sameSource = ({ source }: Guard) => source === failed.source;
  const exact = guards.findIndex((guard) => sameSource(guard) && guard.check === failed.check);
  const guard = exact >= 0 ? exact : guards.findIndex(sameSource);
  const pick = () => guard >= 0 && selectGuard(context, entry, guard);
  return h(
    "div",
    "flow",
    button(
      "delta mono",
      pick,
      h("strong", "", failed.source),
      ": ",
      h("span", "old", failed.expected),
      " → ",
      h("span", "fresh", failed.actual),
    ),
    recording.has(failed.step) &&
      stepLink(context, failed.step, `assumed at ${placeName(recording.at(failed.step))}`),
  );
}

function recompileCard(context: Context, misses: Recompile[]): HTMLElement {
  const { traces } = context.recording;
  const miss = (recompile: Recompile) => {
    const { entry, failed } = recompile;
    const older = entry in traces ? `entry #${entry}` : "an entry from before this session";
    return h(
      "div",
      "entry",
      h("div", "caption", `${count(failed.length, "guard")} of ${older} failed`),
      paged(failed, (guard) => failedGuard(context, entry, guard), 10),
      entry in traces && comparison(context, recompile),
    );
  };
  const [{ trace, function: name }] = misses;
  const title = h("div", "", h("strong", "", shortName(name)), ` was compiled again, as #${trace}`);
  return set(h("div", "card", title, paged(misses.toReversed(), miss, 3)), { "data-trace": trace });
}

function recompiles(context: Context): HTMLElement | null {
  const byTrace = new Map<number, Recompile[]>();
  for (const each of context.recording.views.recompiles) append(byTrace, each.trace, each);
  if (!byTrace.size) return null;
  const cards = paged([...byTrace.values()], (misses) => recompileCard(context, misses), 20);
  return pane("Why it recompiled", "", null, scroller("padded", cards));
}

export function guards(context: Context): View {
  const { recording } = context;
  let trace = -1;
  let failedSources = new Set<string>();
  const list = new VirtualList<Guard>({
    label: "Guards",
    classes: "mono",
    row(guard) {
      const failed = failedSources.has(guard.source);
      const row = h(
        "div",
        "guard",
        h(
          "span",
          "missed",
          failed && set(h("span", "", "✗"), { role: "img", "aria-label": "failed" }),
        ),
        h("strong", "clip", guard.source),
        h("span", "clip", highlight(guard.check)),
        h("span", "dim", guard.line > 0 && placeName(guard)),
      );
      return set(row, { title: `${guard.source}: ${guard.check}` });
    },
    pick: (_, index) => selectGuard(context, trace, index),
    open: (guard) =>
      selectGuard(context, trace, recording.traces[trace].guards.indexOf(guard), "steps"),
  });
  const chooser = traceChooser(context, "Entry", [...recording.traces.keys()]);
  const none = empty("No guards", "This trace assumed nothing, or did not become a cache entry.");
  const why = h("div", "strip flow");
  const causes = recompiles(context);

  function selected(selection: Selection, all: Guard[]): number {
    if (selection.initial) return -1;
    const place = selectedPlace(recording, selection);
    const exact = all.findIndex(
      ({ step }) => recording.sessionStep(trace, step) === selection.step,
    );
    return (
      selection.guard ??
      (exact >= 0 ? exact : all.findIndex((each) => place && samePlace(each, place)))
    );
  }

  function explain(guard: Guard | undefined): Child {
    const { guards: all, calls, entry } = recording.traces[trace];
    const served = entry
      ? `It served ${count(calls, "call")}.`
      : "It did not become a cache entry.";
    if (!guard) return h("span", "dim", `${count(all.length, "guard")}. ${served}`);
    return [
      h("span", "grow mono", h("strong", "", guard.source), " ", highlight(guard.check)),
      stepLink(context, recording.sessionStep(trace, guard.step), `Assumed at ${placeName(guard)}`),
      h("span", "mono clip whole dim", recording.textAt(guard).trim()),
    ];
  }

  return {
    element: h(
      "div",
      "split even",
      causes,
      pane("What was assumed", "", chooser.element, none, list.element, why),
    ),
    update(selection) {
      trace = selection.trace;
      const all = recording.traces[trace].guards;
      const misses = recording.views.recompiles.filter(({ entry }) => entry === trace);
      failedSources = new Set(misses.flatMap(({ failed }) => failed.map(({ source }) => source)));
      const index = selected(selection, all);
      chooser.update(trace);
      none.hidden = all.length > 0;
      list.show(all, index);
      fill(why, explain(all[index]));
      for (const card of causes?.querySelectorAll<HTMLElement>("[data-trace]") ?? []) {
        set(card, { "aria-current": card.dataset.trace === String(trace) });
      }
    },
  };
}
