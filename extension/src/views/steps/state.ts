/** The stack, locals and cells of one frame: what changed, and where each value came from. */
import { type Context, type Selection, selectGuard, selectNode, watchedCall } from "../../context";
import type { Value } from "../../session/document";
import type { Held, History, LiveFrame, PathChange } from "../../session/history";
import { shortName } from "../../session/recording";
import type { Seen } from "../../session/values";
import { button, type Child, fill, h, set } from "../../ui/dom";
import { paged } from "../../ui/list";
import { badge, scroller, section, stepLink, valueText } from "../../ui/parts";
import { realValue } from "../values/parts";

/** What a traced value, held under a name, really was on the chosen trip. */
export type Really = (value: Value, name: string) => Seen | undefined;

export function realValues(context: Context, trace: number, step: number): Really {
  const call = watchedCall(context, trace);
  return (value, name) => call?.ofValue(trace, step, value, name, context.selection().trips);
}

const UNTRACKED = "No later instruction reads it, so the compiler let go of it.";

interface Entry {
  /** Stays the same from step to step, so that an opened entry stays open. */
  key: string;
  name: string;
  value: Value | undefined;
  /** What it held one step of this frame earlier, if that differs; null: nothing. */
  was?: Value | null;
  remark?: string;
  /** The trace's step that put it here, or -1. */
  placed(): number;
  held?: Held;
  cell?: number;
}

function change(history: History, now: number, before: number | undefined): Entry["was"] {
  return now === before ? undefined : (history.value(before ?? -1) ?? null);
}

/** The entries of the three tables. `earlier` is the frame's previous step, or -1. */
function entries(history: History, live: LiveFrame, step: number, earlier: number) {
  const since = earlier < 0 ? step : earlier;
  const oldStack = history.stack(earlier < 0 ? live.stack : history.trace.steps.stack[earlier]);
  const oldLocals = history.locals(live.frame, since);
  const stack = history.stack(live.stack).map((id, position, { length }): Entry => ({
    key: `stack ${position}`,
    name: position === length - 1 ? "top" : String(length - 1 - position),
    value: history.value(id),
    was: id === oldStack[position] ? undefined : null,
    placed: () => history.pushedAt(live, position),
  }));
  const locals = [...history.locals(live.frame, step)].map(([name, held]): Entry => ({
    key: `local ${name}`,
    name,
    value: held.value,
    was: change(history, held.id, oldLocals.get(name)?.id),
    placed: () => held.since - 1,
    held,
  }));
  const cells = history.cellsOf(live.frame, step).map(({ name, cell, role }): Entry => {
    const held = history.cell(cell, step);
    const scope = shortName(history.trace.cells.scope[cell]);
    return {
      key: `cell ${name}`,
      name,
      cell,
      value: held.value,
      was: change(history, held.id, history.cell(cell, since).id),
      remark: role === "owns" ? "own" : `${role === "passes" ? "passed on " : ""}from ${scope}`,
      placed: () => held.since - 1,
      held,
    };
  });
  return { stack: stack.reverse(), locals, cells };
}

function provenance(context: Context, trace: number, entry: Entry): HTMLElement {
  const { recording } = context;
  const { value, was, cell } = entry;
  const node = value && recording.history(trace).nodeOf(value);
  const guard = recording.traces[trace].guards.findLastIndex(
    ({ source }) => source === value?.source,
  );
  const placed = recording.sessionStep(trace, entry.placed());
  const at = (step: number) =>
    step >= 0 && stepLink(context, step, `line ${recording.at(step).line}, step ${step}`);
  const line = (...children: Child[]) => h("div", "flow", children);
  const showCell =
    cell !== undefined &&
    line(button("link", () => context.select({ cell }, "closures"), "Show in Closures"));
  if (value?.kind === "untracked") {
    const former = entry.held?.earlier().value;
    const last =
      former && line(h("span", "", "Last traced as ", h("span", "mono", valueText(former))));
    return h("div", "origin", line(UNTRACKED), last, showCell);
  }
  if (context.traced) return h("div", "origin", line("What the real frame held."), showCell);
  const arrival = entry.held?.merged
    ? h("span", "", "Merged from several paths at ", at(placed + 1))
    : placed >= 0
      ? h("span", "", "Put here at ", at(placed))
      : "Here since tracing began";
  return h(
    "div",
    "origin",
    was && line(h("span", "", "Was ", h("span", "mono", valueText(was)))),
    value?.source &&
      line(
        h("span", "", "Read from ", h("code", "", value.source)),
        guard >= 0 &&
          button("link", () => selectGuard(context, trace, guard, "guards"), "Its guard"),
      ),
    node &&
      line(
        node.kind === "input"
          ? "An input of the graph"
          : h(
              "span",
              "",
              "Made by ",
              h("code", "", node.label),
              " at ",
              at(recording.sessionStep(trace, node.step)),
            ),
        button("link", () => selectNode(context, trace, node.id, "graph"), "Show in graph"),
      ),
    (placed < 0 || placed !== recording.sessionStep(trace, node?.step ?? -1)) && line(arrival),
    showCell,
  );
}

function pathNote(context: Context, trace: number, change: PathChange | undefined): Child {
  const from = context.recording.sessionStep(trace, change?.from ?? -1);
  if (!change) return null;
  const text =
    from < 0
      ? "Paths meet here: the arms of a branch, or the trips of a loop. A value stands for that of any of them."
      : [
          "The tracer went back to ",
          stepLink(context, from, `line ${context.recording.at(from).line}`),
          " to follow another path. The steps in between did not happen on this one.",
        ];
  return set(h("div", "path", text), { role: "note" });
}

export function statePane(context: Context) {
  const element = scroller("state");
  let opened = "";

  function row(trace: number, entry: Entry, really: Really): HTMLElement {
    const { key, name, value, was } = entry;
    const origin = h("div", "", opened === key && provenance(context, trace, entry));
    const toggle = () => {
      opened = origin.hasChildNodes() ? "" : key;
      fill(origin, opened && provenance(context, trace, entry));
      set(head, { "aria-expanded": opened === key });
    };
    const isSaid = value?.kind === "module" || [name, value?.text].includes(value?.source);
    const remark = entry.remark ?? (isSaid ? "" : value?.source);
    const isInGraph = value && value.name !== "" && value.name !== name && value.kind !== "choice";
    const head = button(
      was === undefined ? "variable" : "variable changed",
      toggle,
      h("span", "name", name),
      value ? valueText(value, name) : h("span", "value dim", "empty"),
      !remark && isInGraph && h("span", "chip", value.name),
      remark && h("span", "remark", remark),
      was !== undefined && badge(was ? "changed" : "new", "fresh"),
    );
    set(head, { "aria-expanded": opened === key, title: "Where did this value come from?" });
    const seen = value && really(value, name);
    const real = seen && h("div", "really", h("span", "dim", "real "), realValue(seen));
    return h("div", "", set(head, { "data-focus": key }), real, origin);
  }

  function update({ trace, step, from }: Selection, live: LiveFrame): void {
    const history = context.recording.history(trace);
    const local = step - history.trace.first_step;
    // After Step over, all that the line did counts as changed, and not only its last instruction.
    const strode = (from ?? -1) - history.trace.first_step;
    const start = strode >= 0 && strode < local ? strode : undefined;
    const change = history.pathChange(start ?? local - 1, local);
    const before = change && change.from >= 0 ? change.from : (start ?? live.step - 1);
    const earlier = history.latestStep(live.frame, before);
    const really = realValues(context, trace, local);
    const { stack, locals, cells } = entries(history, live, local, earlier);
    const table = (title: string, rows: Entry[]) =>
      section(
        title,
        rows.length ? paged(rows, (entry) => row(trace, entry, really)) : h("div", "none", "none"),
      );
    // The stack comes last: its height changes at every step, and would shake the rest.
    fill(
      element,
      pathNote(context, trace, change),
      table("Locals", locals),
      cells.length > 0 && table("Cells", cells),
      !context.traced && table("Stack", stack),
    );
  }

  return { element, update };
}
