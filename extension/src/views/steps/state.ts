/** The stack, locals and cells of one frame: what changed, and where each value came from. */
import { type Context, type Selection, selectGuard, selectNode } from "../../context";
import type { Value } from "../../session/document";
import type { History, LiveFrame } from "../../session/history";
import { shortName } from "../../session/recording";
import { button, type Child, fill, h, set } from "../../ui/dom";
import { paged } from "../../ui/list";
import { badge, scroller, section, stepLink, valueText } from "../../ui/parts";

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
    (placed < 0 || placed !== recording.sessionStep(trace, node?.step ?? -1)) &&
      line(placed >= 0 ? h("span", "", "Put here at ", at(placed)) : "Here since tracing began"),
    cell !== undefined &&
      line(button("link", () => context.select({ cell }, "closures"), "Show in Closures")),
  );
}

export function statePane(context: Context) {
  const element = scroller("state");
  let opened = "";

  function row(trace: number, entry: Entry): HTMLElement {
    const { key, name, value, was } = entry;
    const origin = h("div", "", opened === key && provenance(context, trace, entry));
    const toggle = () => {
      opened = origin.hasChildNodes() ? "" : key;
      fill(origin, opened && provenance(context, trace, entry));
      set(head, { "aria-expanded": opened === key });
    };
    const remark =
      entry.remark ?? ([name, value?.text].includes(value?.source) ? "" : value?.source);
    const head = button(
      was === undefined ? "variable" : "variable changed",
      toggle,
      h("span", "name", name),
      value ? valueText(value) : h("span", "value dim", "empty"),
      !remark && value?.name && value.name !== name && h("span", "chip", value.name),
      remark && h("span", "remark", remark),
      was !== undefined && badge(was ? "changed" : "new", "fresh"),
    );
    set(head, { "aria-expanded": opened === key, title: "Where did this value come from?" });
    return h("div", "", head, origin);
  }

  function update({ trace, step }: Selection, live: LiveFrame): void {
    const history = context.recording.history(trace);
    const local = step - history.trace.first_step;
    const earlier = history.latestStep(live.frame, live.step - 1);
    const { stack, locals, cells } = entries(history, live, local, earlier);
    const table = (title: string, rows: Entry[]) =>
      section(
        title,
        rows.length ? paged(rows, (entry) => row(trace, entry)) : h("div", "none", "none"),
      );
    // The stack comes last: its height changes at every step, and would shake the rest.
    fill(
      element,
      table("Locals", locals),
      cells.length > 0 && table("Cells", cells),
      table("Stack", stack),
    );
  }

  return { element, update };
}
