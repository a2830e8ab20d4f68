import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { EventKind, type Kernel } from "../src/session/document";
import { History } from "../src/session/history";
import { bindings, events, example, node, trace } from "./example";

describe("History", () => {
  const history = example().history(0);
  const names = (step: number) => [...history.locals(0, step).keys()];

  it("gives each local from the step after its store until it is unbound", () => {
    assert.deepEqual([6, 7, 9].map(names), [["x"], ["x", "y"], ["y"]]);
    assert.equal(history.locals(0, 9).get("y")?.since, 7);
  });

  it("goes back through what a cell held", () => {
    const held = history.cell(0, 9);
    assert.deepEqual([held.value?.text, held.since, held.earlier().value], ["2", 2, undefined]);
  });

  it("leaves a caller at its call, with the stack that an event gave it", () => {
    assert.deepEqual(history.chain(5), [
      { frame: 0, step: 2, instruction: 2, stack: 1 },
      { frame: 1, step: 5, instruction: 2, stack: 2 },
    ]);
    assert.deepEqual(history.chain(6), [{ frame: 0, step: 6, instruction: 3, stack: 3 }]);
  });

  it("reads a stack from the bottom, and knows which step pushed each value", () => {
    const live = history.frameAt(1, 5);
    assert.deepEqual(history.stack(live.stack), [1, 0]);
    assert.deepEqual([history.pushedAt(live, 0), history.pushedAt(live, 1)], [3, 4]);
  });

  it("dates a read by the step that made it", () => {
    assert.deepEqual(history.accesses.get(0), [{ step: 4, frame: 1, write: false }]);
  });

  it("finds the node that made a value, or the input that it is", () => {
    const ids = [0, 1, 2].map((value) => history.nodeOf(history.value(value)!)?.id);
    assert.deepEqual(ids, [undefined, -2, 0]);
  });

  const three = { code: [0, 0, 0], parent: [-1, 0, 0], depth: [0, 1, 1] };
  const inLastFrame = [0, 1].map((instruction) => [2, instruction, 1, -1]);
  const callers = (each: History, step: number) => each.chain(step).map(({ frame }) => frame);

  it("follows a generator to the frame that resumed it", () => {
    const moved = events([[1, EventKind.parent, 2, -1, 1]]);
    const generator = new History(trace(inLastFrame, { frames: three, events: moved }));
    assert.deepEqual(callers(generator, 0), [0, 2]);
    assert.deepEqual(callers(generator, 1), [0, 1, 2]);
  });

  it("ends a chain whose frames are each other's caller", () => {
    const ring = events([[0, EventKind.parent, 0, -1, 2]]);
    const damaged = new History(trace(inLastFrame, { frames: three, events: ring }));
    assert.deepEqual(callers(damaged, 1), [0, 2]);
  });

  it("binds a name to a cell only between its two steps", () => {
    const rows = [
      [1, 3, 0, "i", 0, "owns"],
      [5, -1, 0, "i", 1, "owns"],
    ];
    const twice = new History(trace([], { bindings: bindings(rows) }));
    const cells = [0, 1, 3, 5].map((step) => twice.cellsOf(0, step).map(({ cell }) => cell));
    assert.deepEqual(cells, [[], [0], [], [1]]);
  });

  it("puts a native loop's body in its kernel, but for calls of Python", () => {
    const nodes = [
      node(0, { kind: "control", op: "for" }),
      node(1, { parent: 0 }),
      node(2, { parent: 0, kind: "library" }),
    ];
    const kernels = [{ name: "kernel0", nodes: [0], native: true } as Kernel];
    assert.deepEqual([...new History(trace([], { nodes, kernels })).kernels.keys()], [0, 1]);
  });
});
