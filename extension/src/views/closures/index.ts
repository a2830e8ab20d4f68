/** Frames as nested scopes, the cells beside them, and an arrow for each use of a cell. */
import type { Context, Selection, View } from "../../context";
import type { Binding, Value } from "../../session/document";
import { type Access, append, type History } from "../../session/history";
import { shortName } from "../../session/recording";
import { button, type Child, fill, h, onResize, set, svg } from "../../ui/dom";
import { count, hueOf } from "../../ui/format";
import { paged, ROW_HEIGHT } from "../../ui/list";
import { badge, empty, scroller, stepLink, valueText } from "../../ui/parts";

const MOST_SCOPES = 40;
const BEND = 6;
const ROLES = { owns: "owns", uses: "uses", passes: "only passes on" };

interface Scope {
  frame: number;
  /** How many calls of the same function, from the same caller, it stands for. */
  calls: number;
  status: "running" | "calling" | "not called yet" | "returned";
  bindings: Binding[];
  children: Scope[];
}

/** Each frame's callees, for the frames that have cells or lead to one that does. */
function framesWithCells(history: History): Map<number, number[]> {
  const { parent } = history.trace.frames;
  const kept = new Set<number>();
  for (let frame of history.bindings.keys()) {
    for (; frame >= 0 && !kept.has(frame); frame = parent[frame]) kept.add(frame);
  }
  const callees = new Map<number, number[]>();
  for (const frame of [...kept].sort((a, b) => a - b)) append(callees, parent[frame], frame);
  return callees;
}

/** The scopes to draw at a step. Repeated calls show as one: the latest that has begun. */
function scopesAt(history: History, callees: Map<number, number[]>, step: number): Scope[] {
  const live = history.chain(step).map(({ frame }) => frame);
  const begun = (frame: number) => live.includes(frame) || history.latestStep(frame, step) >= 0;
  const statusOf = (frame: number): Scope["status"] => {
    if (live.includes(frame)) return frame === live.at(-1) ? "running" : "calling";
    return begun(frame) ? "returned" : "not called yet";
  };
  let room = MOST_SCOPES;
  const within = (parent: number): Scope[] => {
    const byCode = new Map<number, number[]>();
    for (const frame of callees.get(parent) ?? [])
      append(byCode, history.trace.frames.code[frame], frame);
    return [...byCode.values()].flatMap((calls) => {
      const frame = calls.find((each) => live.includes(each)) ?? calls.findLast(begun) ?? calls[0];
      if (room-- <= 0 && !live.includes(frame)) return [];
      const bound = history.cellsOf(frame, step);
      const bindings = bound.length ? bound : history.cellsOf(frame, Infinity);
      return {
        frame,
        calls: calls.length,
        status: statusOf(frame),
        bindings,
        children: within(frame),
      };
    });
  };
  return within(-1);
}

function contentKind(history: History, value: Value | undefined): string {
  if (!value) return "empty";
  const node = history.nodeOf(value);
  if (node?.kind === "input") return "graph input";
  if (node || value.kind === "array" || value.kind === "number") return "graph value";
  return value.kind === "unread" ? "not read yet" : value.kind;
}

function usage(accesses: Access[]): string {
  const writes = accesses.filter(({ write }) => write).length;
  const reads = accesses.length - writes;
  return [reads && count(reads, "read"), writes && count(writes, "write")]
    .filter(Boolean)
    .join(", ");
}

/** One drawing of the scopes and cells. Its arrows can be drawn only once it has been laid out. */
class Diagram {
  readonly element: HTMLElement;
  private readonly history: History;
  private readonly arrows = svg("svg", { class: "tl-arrows", "aria-hidden": true });
  private readonly uses: { binding: Binding; row: HTMLElement }[] = [];
  private readonly cards = new Map<number, HTMLElement>();

  constructor(
    private readonly context: Context,
    private readonly selection: Selection,
    scopes: Scope[],
  ) {
    this.history = context.recording.history(selection.trace);
    const frames = h(
      "div",
      "scopes",
      scopes.map((scope) => this.scope(scope)),
    );
    const byScope = new Map<string, number[]>();
    for (const cell of new Set(this.uses.map(({ binding }) => binding.cell))) {
      append(byScope, this.history.trace.cells.scope[cell], cell);
    }
    const cells = [...byScope].map(([scope, own]) => [
      h("div", "caption", "made by ", h("strong", "", shortName(scope))),
      own.map((cell) => this.card(cell)),
    ]);
    this.element = h("div", "diagram", frames, h("div", "cells", cells), this.arrows);
  }

  private scope({ frame, calls, status, bindings, children }: Scope): HTMLElement {
    const { recording } = this.context;
    const { trace, step } = this.selection;
    const { name } = recording.codeOf(trace, frame);
    const live = status === "running" || status === "calling";
    const first = recording.sessionStep(trace, this.history.steps(frame)[0] ?? -1);
    const head = button(
      "scope-head",
      () => this.context.select({ step: live ? step : first, frame }),
      h("strong", "mono", name),
      h("span", "dim", status, calls > 1 && ` · one of ${count(calls, "call")}`),
    );
    const box = h(
      "div",
      live ? `scope ${status}` : "scope idle",
      head,
      bindings.map((binding) => this.use(binding)),
      children.map((child) => this.scope(child)),
    );
    return set(box, { role: "group", "aria-label": `Frame ${name}` });
  }

  private use(binding: Binding): HTMLElement {
    const { cell, frame, name, role } = binding;
    const accesses = (this.history.accesses.get(cell) ?? []).filter((each) => each.frame === frame);
    const row = button(
      "binding",
      () => this.pick(cell, frame),
      h("span", `role ${role}`, ROLES[role]),
      " ",
      h("span", "mono grow name", name),
      " ",
      h("span", "dim wide", usage(accesses)),
    );
    this.uses.push({ binding, row });
    return set(row, { "aria-pressed": cell === this.selection.cell, "data-hue": hueOf(cell) });
  }

  private card(cell: number): HTMLElement {
    const { value } = this.history.cell(cell, this.selection.step - this.history.trace.first_step);
    const name = this.history.trace.cells.name[cell];
    const card = button(
      "cell",
      () => this.pick(cell),
      h("span", "flow", h("strong", "mono grow", name), badge(contentKind(this.history, value))),
      value && h("span", "mono clip", valueText(value)),
    );
    this.cards.set(cell, card);
    return set(card, {
      "aria-pressed": cell === this.selection.cell,
      "data-hue": hueOf(cell),
      title: value?.text || undefined,
    });
  }

  /** Stays at this step if a live frame has the cell; else goes to a frame that does. */
  private pick(cell: number, wanted?: number): void {
    const { trace, step } = this.selection;
    const live = this.history.chain(step - this.history.trace.first_step).map(({ frame }) => frame);
    const holders = this.uses
      .filter(({ binding }) => binding.cell === cell)
      .map(({ binding }) => binding.frame);
    const frame = wanted ?? holders.findLast((each) => live.includes(each)) ?? holders[0];
    const access = this.history.accesses.get(cell)?.find((each) => each.frame === frame);
    const local = access?.step ?? this.history.steps(frame)[0] ?? -1;
    const target = live.includes(frame) ? step : this.context.recording.sessionStep(trace, local);
    this.context.select({ step: target, frame, cell });
  }

  /** Each cell has a lane of its own in the gap, so that arrows cross only at right angles. */
  drawArrows(): void {
    const origin = this.element.getBoundingClientRect();
    const middle = ({ top, height }: DOMRect) => Math.round(top + height / 2 - origin.top) + 0.5;
    const gap = this.element.firstElementChild!.getBoundingClientRect().right - origin.left;
    const cells = [...this.cards.keys()];
    const arrows = this.uses.map(({ binding: { cell, role }, row }) => {
      const from = row.getBoundingClientRect();
      const to = this.cards.get(cell)!.getBoundingClientRect();
      const [x1, y1, x2, y2] = [
        from.right - origin.left,
        middle(from),
        to.left - origin.left - 1,
        middle(to),
      ];
      const lane = gap + ((x2 - 8 - gap) * (cells.indexOf(cell) + 1)) / (cells.length + 1);
      const bend = Math.min(BEND, Math.abs(y2 - y1) / 2);
      const drop = Math.sign(y2 - y1) * bend;
      const branch = `M${x1} ${y1}H${lane - bend}q${bend} 0 ${bend} ${drop}`;
      const trunk = `M${lane} ${y1 + drop}V${y2 - drop}q0 ${drop} ${bend} ${drop}H${x2 - 6}`;
      return svg(
        "g",
        { class: cell === this.selection.cell ? "tl-picked" : "", "data-hue": hueOf(cell) },
        svg("path", { d: branch, class: `tl-${role}` }),
        svg("path", { d: trunk }),
        svg("polygon", { points: `${x2},${y2} ${x2 - 7},${y2 - 3.5} ${x2 - 7},${y2 + 3.5}` }),
      );
    });
    fill(this.arrows, arrows);
  }
}

function accessList(context: Context, { trace, cell }: Selection): Child {
  if (cell === undefined) return h("span", "dim", "Pick a cell to see who reads and writes it.");
  const { recording } = context;
  const history = recording.history(trace);
  const accesses = history.accesses.get(cell) ?? [];
  const link = ({ step, frame, write }: Access) => {
    const at = recording.sessionStep(trace, step);
    const line = at >= 0 ? `:${recording.at(at).line}` : "";
    return stepLink(
      context,
      at,
      `${write ? "written" : "read"} by ${recording.codeOf(trace, frame).name}${line}`,
    );
  };
  const name = h("strong", "mono", history.trace.cells.name[cell]);
  return [name, accesses.length ? paged(accesses, link, 6) : "is neither read nor written here"];
}

function withoutCells(context: Context): HTMLElement {
  const { recording } = context;
  const others = [...recording.traces.keys()].filter(
    (trace) => recording.traces[trace].bindings.cell.length,
  );
  const link = (trace: number) =>
    button(
      "link",
      () => context.select({ trace, step: recording.sessionStep(trace, 0) }),
      recording.traceLabel(trace),
    );
  return others.length
    ? empty("No cells in this trace", h("div", "flow", "These have some:", paged(others, link, 6)))
    : empty("No closures", "No traced function shares a variable with another.");
}

/** Scrolls only the canvas: `scrollIntoView` would move the notebook too. */
function revealRunning(canvas: HTMLElement): void {
  if (canvas.contains(document.activeElement)) return; // The user is clicking in it.
  const box = canvas.querySelector(".tl-running")?.getBoundingClientRect();
  const { top, bottom } = canvas.getBoundingClientRect();
  if (box && (box.top < top || box.top + ROW_HEIGHT > bottom))
    canvas.scrollTop += box.top - top - ROW_HEIGHT;
}

export function closures(context: Context): View {
  const { recording } = context;
  const canvas = scroller("padded");
  const strip = set(h("div", "strip flow"), { role: "group", "aria-label": "Reads and writes" });
  const callees = new Map<number, Map<number, number[]>>();
  let diagram: Diagram | undefined;
  onResize(canvas, () => diagram?.drawArrows());
  return {
    element: h("div", "column", canvas, strip),
    update(selection) {
      const { trace, local } = recording.at(selection.step);
      const history = recording.history(trace);
      if (!callees.has(trace)) callees.set(trace, framesWithCells(history));
      const scopes = scopesAt(history, callees.get(trace)!, local);
      diagram = scopes.length ? new Diagram(context, { ...selection, trace }, scopes) : undefined;
      fill(canvas, diagram?.element ?? withoutCells(context));
      fill(strip, accessList(context, selection));
      strip.hidden = !diagram;
      diagram?.drawArrows();
      revealRunning(canvas);
    },
  };
}
