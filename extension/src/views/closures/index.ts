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
/** Up to so many calls of one function are drawn apart if their cells differ. */
const MOST_APART = 4;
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

/** The scopes to draw at a step. Calls with the same cells show as one: the latest that has begun. */
function scopesAt(history: History, callees: Map<number, number[]>, step: number): Scope[] {
  const live = history.chain(step).map(({ frame }) => frame);
  const begun = (frame: number) => live.includes(frame) || history.latestStep(frame, step) >= 0;
  const statusOf = (frame: number): Scope["status"] => {
    if (live.includes(frame)) return frame === live.at(-1) ? "running" : "calling";
    return begun(frame) ? "returned" : "not called yet";
  };
  const cellsOf = (frame: number) => history.cellsOf(frame, Infinity).map(({ cell }) => cell);
  const owners = new Set(live.flatMap(cellsOf).map((cell) => history.owner(cell)?.frame));
  const apart = (calls: number[]): number[][] => {
    const byCells = new Map<string, number[]>();
    for (const frame of calls) append(byCells, String(cellsOf(frame)), frame);
    if (byCells.size <= MOST_APART) return [...byCells.values()];
    // Of many, only those stand alone whose cells a live frame has.
    const rest = calls.filter((frame) => !owners.has(frame));
    const alone = calls.filter((frame) => owners.has(frame)).map((frame) => [frame]);
    return rest.length ? [...alone, rest] : alone;
  };
  let room = MOST_SCOPES;
  const within = (parent: number): Scope[] => {
    const byCode = new Map<number, number[]>();
    for (const frame of callees.get(parent) ?? [])
      append(byCode, history.trace.frames.code[frame], frame);
    return [...byCode.values()].flatMap(apart).flatMap((calls) => {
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
  if (value.kind === "untracked") return value.type;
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
    const cells = this.byMaker().map(({ scope, own }, index, all) => {
      const alike = all.filter((other) => other.scope === scope);
      const which = alike.length > 1 && ` (${alike.indexOf(all[index]) + 1} of ${alike.length})`;
      const maker = scope.split(" or ").map(shortName).join(" or ");
      return [
        h("div", "caption", "made by ", h("strong", "", maker), which),
        own.map((cell) => this.card(cell)),
      ];
    });
    this.element = h("div", "diagram", frames, h("div", "cells", cells), this.arrows);
  }

  /** The cells, by the call that made them. Of calls outside the trace, only the name is known. */
  private byMaker(): { scope: string; own: number[] }[] {
    const { name: names, scope: scopes } = this.history.trace.cells;
    const groups: { scope: string; owner?: number; own: number[] }[] = [];
    for (const cell of new Set(this.uses.map(({ binding }) => binding.cell))) {
      const [scope, owner] = [scopes[cell], this.history.owner(cell)?.frame];
      const group = groups.findLast((each) => each.scope === scope && each.owner === owner);
      const isAnother = owner === undefined && group?.own.some((own) => names[own] === names[cell]);
      if (group && !isAnother) group.own.push(cell);
      else groups.push({ scope, owner, own: [cell] });
    }
    return groups;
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
      h(
        "span",
        "dim",
        this.context.traced && status === "running" ? "raised" : status,
        calls > 1 && ` · one of ${count(calls, "call")}`,
      ),
    );
    const box = h(
      "div",
      live ? `scope ${status}` : "scope idle",
      set(head, { "data-focus": `frame ${frame}` }),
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
    return set(row, {
      "aria-pressed": cell === this.selection.cell,
      "data-hue": hueOf(cell),
      "data-focus": `binding ${frame} ${name}`,
    });
  }

  private card(cell: number): HTMLElement {
    const step = this.selection.step - this.history.trace.first_step;
    const { value } = this.history.cell(cell, step);
    const isMade = (this.history.owner(cell)?.step ?? 0) <= step;
    const kind = !isMade
      ? "not made yet"
      : this.context.traced && value?.kind !== "untracked" && value
        ? "real"
        : contentKind(this.history, value);
    const name = this.history.trace.cells.name[cell];
    const card = button(
      "cell",
      () => this.pick(cell),
      h("span", "flow", h("strong", "mono grow", name), badge(kind)),
      value && value.kind !== "untracked" && h("span", "mono clip", valueText(value)),
    );
    this.cards.set(cell, card);
    return set(card, {
      "aria-pressed": cell === this.selection.cell,
      "data-hue": hueOf(cell),
      "data-focus": `cell ${cell}`,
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

/** Real frames have no history, so the accesses are those of the same cell at the traced step. */
function tracedAccessList(real: Context, traced: Context, selection: Selection): Child {
  if (selection.cell === undefined) return accessList(real, selection);
  const { recording } = traced;
  const { step } = recording.views.failure!;
  if (!recording.has(step)) return h("span", "dim", "Its reads and writes were not traced.");
  const { trace, local } = recording.at(step);
  const history = recording.history(trace);
  const { name, scope } = real.recording.traces[0].cells;
  const isSame = ({ cell }: Binding) =>
    history.trace.cells.name[cell] === name[selection.cell!] &&
    history.trace.cells.scope[cell] === scope[selection.cell!];
  const alike = history.chain(local).flatMap(({ frame }) => history.cellsOf(frame, local));
  const cells = new Set(alike.filter(isSame).map(({ cell }) => cell));
  return cells.size === 1
    ? [h("span", "dim", "As traced"), accessList(traced, { step, trace, cell: [...cells][0] })]
    : h("span", "dim", "Show the traced step to see its reads and writes.");
}

function withoutCells(context: Context): HTMLElement {
  if (context.traced)
    return empty("No cells", "None of the failing frames is a closure or has one.");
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
      const { traced } = context;
      fill(
        strip,
        traced ? tracedAccessList(context, traced, selection) : accessList(context, selection),
      );
      strip.hidden = !diagram;
      diagram?.drawArrows();
      revealRunning(canvas);
    },
  };
}
