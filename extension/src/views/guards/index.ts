/** What was assumed and by which line, and which assumptions failed. */
import { type Context, selectedPlace, type Selection, selectGuard, type View } from "../../context";
import type { Guard, Recompile } from "../../session/document";
import { append } from "../../session/history";
import { isDynamo, samePlace, shortName } from "../../session/recording";
import { columns } from "../../ui/columns";
import { button, type Child, fill, h, set } from "../../ui/dom";
import { count, placeName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { paged, VirtualList } from "../../ui/list";
import { empty, pane, scroller, stepLink, traceChooser } from "../../ui/parts";
import { comparison } from "./compare";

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
      stepLink(
        context,
        failed.step,
        `assumed at ${placeName(guards[guard] ?? recording.at(failed.step))}`,
      ),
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
  const fate =
    traces[trace].steps.frame.length || traces[trace].entry
      ? `was compiled again, as #${trace}`
      : "matched no entry, and was not compiled again";
  const title = h("div", "", h("strong", "", shortName(name)), ` ${fate}`);
  return set(h("div", "card", title, paged(misses.toReversed(), miss, 3)), { "data-trace": trace });
}

function recompiles(context: Context): HTMLElement | null {
  const byTrace = new Map<number, Recompile[]>();
  for (const each of context.recording.views.recompiles) append(byTrace, each.trace, each);
  if (!byTrace.size) return null;
  const cards = paged([...byTrace.values()], (misses) => recompileCard(context, misses), 20);
  return pane("Why it recompiled", "", null, scroller("padded", cards));
}

/** All that one trace assumes about one value. */
interface Assumption {
  source: string;
  /** Indexes of the trace's guards. */
  guards: number[];
  failed: boolean;
  routine: boolean;
}

function assumptions({ recording }: Context, trace: number): Assumption[] {
  const all = recording.traces[trace].guards;
  const misses = recording.views.recompiles.filter(({ entry }) => entry === trace);
  const failed = new Set(misses.flatMap((miss) => miss.failed.map(({ source }) => source)));
  const bySource = new Map<string, number[]>();
  all.forEach(({ source }, index) => append(bySource, source, index));
  return [...bySource].map(([source, guards]) => ({
    source,
    guards,
    failed: failed.has(source),
    routine: !failed.has(source) && guards.every((index) => all[index].routine),
  }));
}

function assumptionRow({ source, guards, failed, routine }: Assumption, all: Guard[]): HTMLElement {
  const own = guards.map((index) => all[index]);
  const telling = own.filter((guard) => !guard.routine);
  const checks = (telling.length ? telling : own).map(({ check }) => check);
  const last = own.at(-1)!;
  const cross = failed && set(h("span", "", "✗"), { role: "img", "aria-label": "failed" });
  const row = h(
    "div",
    "guard",
    h("span", "missed", cross),
    h(routine ? "span" : "strong", "clip", source),
    h("span", "clip", highlight(checks.join(", "))),
    h("span", "dim", last.line > 0 && `line ${last.line}`),
  );
  return set(row, { title: `${source}: ${own.map(({ check }) => check).join(", ")}` });
}

function selectedGuard({ recording }: Context, selection: Selection): number {
  if (selection.initial || selection.guard !== undefined) return selection.guard ?? -1;
  const all = recording.traces[selection.trace].guards;
  const place = selectedPlace(recording, selection);
  const tests = [
    ({ step }: Guard) => recording.sessionStep(selection.trace, step) === selection.step,
    (guard: Guard) => place && samePlace(guard, place),
  ];
  const found = tests.map((test) => all.findIndex((guard) => !guard.routine && test(guard)));
  return found.find((index) => index >= 0) ?? -1;
}

function explanation(context: Context, trace: number, row: Assumption | undefined): Child {
  const { recording } = context;
  const { guards: all, calls, entry } = recording.traces[trace];
  const counted = isDynamo(recording.traces[trace]) ? "" : `It served ${count(calls, "call")}.`;
  const served = entry ? counted : "It did not become a cache entry.";
  if (!row) return h("span", "dim", `${count(all.length, "guard")}. ${served}`);
  const own = row.guards.map((index) => all[index]);
  const last = own.at(-1)!;
  const checks = highlight(own.map(({ check }) => check).join(", "));
  return [
    h("span", "grow mono", h("strong", "", row.source), " ", checks),
    stepLink(context, recording.sessionStep(trace, last.step), `Assumed at ${placeName(last)}`),
    h("span", "mono clip whole dim", recording.textAt(last).trim()),
  ];
}

export function guards(context: Context): View {
  const { recording } = context;
  let trace = -1;
  let every: Assumption[] = [];
  let notable: Assumption[] = [];
  const list = new VirtualList<Assumption>({
    label: "Guards",
    classes: "mono",
    row: (row) => assumptionRow(row, recording.traces[trace].guards),
    pick: (row) => selectGuard(context, trace, row.guards.at(-1)!),
    open: (row) => selectGuard(context, trace, row.guards.at(-1)!, "steps"),
  });
  const chooser = traceChooser(context, "Entry", [...recording.traces.keys()]);
  const none = empty("No guards", "This trace assumed nothing, or did not become a cache entry.");
  const showAll = set(h("input"), { type: "checkbox" });
  const folded = h("span");
  const switcher = h("label", "check strip dim", showAll, folded);
  const why = h("div", "strip flow");
  const causes = recompiles(context);

  function update(selection: Selection): void {
    if (selection.trace !== trace) {
      trace = selection.trace;
      every = assumptions(context, trace);
      notable = every.filter(({ routine }) => !routine);
    }
    const guard = selectedGuard(context, selection);
    const row = every.find(({ guards }) => guards.includes(guard));
    if (row?.routine) showAll.checked = true;
    const rows = showAll.checked ? every : notable;
    chooser.update(trace);
    none.hidden = every.length > 0;
    switcher.hidden = every.length === notable.length;
    fill(folded, `Show ${every.length - notable.length} more, on functions, classes and modules`);
    list.show(rows, row ? rows.indexOf(row) : -1);
    fill(why, explanation(context, trace, row));
    for (const card of causes?.querySelectorAll<HTMLElement>("[data-trace]") ?? []) {
      set(card, { "aria-current": card.dataset.trace === String(trace) });
    }
  }

  showAll.addEventListener("change", () =>
    context.select({ ...context.selection(), guard: undefined }),
  );
  const assumed = pane("What was assumed", "", chooser.element, none, list.element, switcher, why);
  return { element: columns(causes ? "even" : "single", causes, assumed), update };
}
