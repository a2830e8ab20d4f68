/** The state of one trace at any step. Steps, frames and cells here are the trace's own. */
import {
  type Binding,
  EventKind,
  type GraphNode,
  type Kernel,
  type Trace,
  type Value,
} from "./document";

/** What a variable or cell holds, and the step from which it does. */
export interface Held {
  value: Value | undefined;
  id: number;
  since: number;
  /** It stands for what several paths put there. */
  merged: boolean;
  /** What it held before that. */
  earlier(): Held;
}

/** A step that does not go on from the one before it. */
export interface PathChange {
  step: number;
  /** The step that it goes on from, in another arm of a branch; -1 where paths meet. */
  from: number;
}

export interface Access {
  step: number;
  frame: number;
  write: boolean;
}

/** A frame of the live chain: where it stands, or -1, and the top row of its stack. */
export interface LiveFrame {
  frame: number;
  step: number;
  instruction: number;
  stack: number;
}

/** How many of the leading items pass a test that holds for a prefix of them. */
export function bisect<Item>(items: Item[], passes: (item: Item) => boolean): number {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function append<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

/** Where each node runs. A native loop takes its body with it, but for calls of Python. */
function kernelsByNode({ kernels, nodes }: Trace): Map<number, Kernel> {
  const ranked = kernels.toSorted((a, b) => Number(a.native) - Number(b.native));
  const homes = new Map(ranked.flatMap((kernel) => kernel.nodes.map((id) => [id, kernel])));
  for (const { id, parent, kind } of nodes) {
    const outer = homes.get(parent);
    if (outer && (outer.native ? kind !== "library" : !homes.has(id))) homes.set(id, outer);
  }
  return homes;
}

export class History {
  readonly kernels: Map<number, Kernel>;
  readonly nodes: Map<number, GraphNode>;
  readonly bindings = new Map<number, Binding[]>();
  readonly accesses = new Map<number, Access[]>();
  private readonly pathChanges: PathChange[] = [];
  private readonly owners = new Map<number, Binding>();
  private readonly stepsOfFrame = new Map<number, number[]>();
  // Rows of `trace.events`, by what they change.
  private readonly localEvents = new Map<number, Map<number, number[]>>();
  private readonly cellEvents = new Map<number, number[]>();
  private readonly stackEvents = new Map<number, number[]>();
  private readonly parentEvents = new Map<number, number[]>();

  constructor(readonly trace: Trace) {
    this.kernels = kernelsByNode(trace);
    this.nodes = new Map(trace.nodes.map((node) => [node.id, node]));
    trace.steps.frame.forEach((frame, step) => append(this.stepsOfFrame, frame, step));
    trace.events.kind.forEach((kind, row) => this.indexEvent(kind, row));
    const { step, until, frame, name, cell, role } = trace.bindings;
    frame.forEach((owner, row) => {
      const binding = { step: step[row], name: name[row], cell: cell[row], role: role[row] };
      const whole = { ...binding, until: until[row], frame: owner };
      append(this.bindings, owner, whole);
      if (whole.role === "owns" && !this.owners.has(whole.cell)) this.owners.set(whole.cell, whole);
    });
  }

  private indexEvent(kind: number, row: number): void {
    const { events } = this.trace;
    const [frame, key] = [events.frame[row], events.key[row]];
    switch (kind) {
      case EventKind.local:
        if (!this.localEvents.has(frame)) this.localEvents.set(frame, new Map());
        return append(this.localEvents.get(frame)!, key, row);
      case EventKind.cell:
        return append(this.cellEvents, key, row);
      case EventKind.stack:
        return append(this.stackEvents, frame, row);
      case EventKind.parent:
        return append(this.parentEvents, frame, row);
      case EventKind.path: {
        const [step, distance] = [events.step[row], events.value[row]];
        return void this.pathChanges.push({ step, from: distance > 0 ? step - distance : -1 });
      }
      case EventKind.read:
      case EventKind.write: {
        const step = Math.max(0, events.step[row] - 1);
        return append(this.accesses, key, { step, frame, write: kind === EventKind.write });
      }
    }
  }

  private inForce(rows: number[] | undefined, step: number): number | undefined {
    return rows?.[bisect(rows, (row) => this.trace.events.step[row] <= step) - 1];
  }

  private held(rows: number[] | undefined, step: number): Held {
    const row = this.inForce(rows, step);
    const id = row === undefined ? -1 : this.trace.events.value[row];
    let since = row === undefined ? 0 : this.trace.events.step[row];
    const change = this.pathChange(since - 1, since);
    if (change && change.from >= 0) {
      // Going back to a branch restores a value, and does not assign it.
      const restored = this.held(rows, change.from);
      if (restored.id === id) return restored;
      since = change.from + 1;
    }
    const merged = change !== undefined && change.from < 0;
    return { id, value: this.value(id), since, merged, earlier: () => this.held(rows, since - 1) };
  }

  /** The latest change of path after one step, and up to another. */
  pathChange(after: number, upTo: number): PathChange | undefined {
    const change = this.pathChanges[bisect(this.pathChanges, ({ step }) => step <= upTo) - 1];
    return change?.step > after ? change : undefined;
  }

  value(id: number): Value | undefined {
    const { kind, type, text, source, node, name } = this.trace.values;
    if (kind[id] === undefined) return undefined;
    const description = { kind: kind[id], type: type[id], text: text[id] };
    return { ...description, source: source[id], node: node[id], name: name[id] };
  }

  /** The node that made a value, or the input that it is. */
  nodeOf({ node, source }: Value): GraphNode | undefined {
    const isInput = ({ kind, label }: GraphNode) => kind === "input" && label === source;
    return this.nodes.get(node) ?? (source ? this.trace.nodes.find(isInput) : undefined);
  }

  steps(frame: number): number[] {
    return this.stepsOfFrame.get(frame) ?? [];
  }

  /** The frame's latest step up to `step`, or -1. */
  latestStep(frame: number, step: number): number {
    const steps = this.steps(frame);
    return steps[bisect(steps, (own) => own <= step) - 1] ?? -1;
  }

  parent(frame: number, step: number): number {
    const row = this.inForce(this.parentEvents.get(frame), step);
    return row === undefined ? this.trace.frames.parent[frame] : this.trace.events.value[row];
  }

  /** The live frames, outermost first. */
  chain(step: number): LiveFrame[] {
    const frames = new Set<number>();
    let frame = this.trace.steps.frame[step] ?? -1;
    for (; frame >= 0 && !frames.has(frame); frame = this.parent(frame, step)) frames.add(frame);
    return [...frames].reverse().map((live) => this.frameAt(live, step));
  }

  frameAt(frame: number, now: number): LiveFrame {
    const { steps, events } = this.trace;
    const step = this.latestStep(frame, now);
    const instruction = steps.instruction[step] ?? -1;
    const row = this.inForce(this.stackEvents.get(frame), now);
    if (row === undefined || events.step[row] <= step) {
      return { frame, step, instruction, stack: steps.stack[step] ?? -1 };
    }
    const moved = events.key[row] >= 0 ? events.key[row] : instruction;
    return { frame, step, instruction: moved, stack: events.value[row] };
  }

  /** The ids of the values on a stack, bottom first. */
  stack(top: number): number[] {
    const { below, value } = this.trace.stacks;
    const ids = [];
    for (let row = top; row >= 0; row = below[row]) ids.push(value[row]);
    return ids.reverse();
  }

  /** The step that pushed the value which lies at `position` in the frame's stack, or -1. */
  pushedAt(live: LiveFrame, position: number): number {
    const id = this.stack(live.stack)[position];
    const steps = this.steps(live.frame);
    let index = bisect(steps, (step) => step <= live.step) - 1;
    while (index >= 0 && this.stack(this.trace.steps.stack[steps[index]])[position] === id) index--;
    return steps[index] ?? -1;
  }

  locals(frame: number, step: number): Map<string, Held> {
    const locals = new Map<string, Held>();
    for (const [key, rows] of this.localEvents.get(frame) ?? []) {
      const held = this.held(rows, step);
      if (held.value) locals.set(this.trace.names[key], held);
    }
    return locals;
  }

  cell(cell: number, step: number): Held {
    const rows = this.cellEvents.get(cell);
    const first = rows ? this.trace.events.step[rows[0]] : 0;
    // A cell from outside is recorded when a frame first gets it, and held the same before.
    if (step >= first || this.owner(cell) !== undefined) return this.held(rows, step);
    return { ...this.held(rows, first), since: 0 };
  }

  /** The binding by which a frame of this trace made the cell, if one did. */
  owner(cell: number): Binding | undefined {
    return this.owners.get(cell);
  }

  cellsOf(frame: number, step: number): Binding[] {
    const bound = (this.bindings.get(frame) ?? []).filter(
      ({ step: from, until }) => from <= step && (until < 0 || step < until),
    );
    return [...new Map(bound.map((binding) => [binding.name, binding])).values()];
  }
}
