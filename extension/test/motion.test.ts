import assert from "node:assert/strict";
import { describe, it } from "node:test";
import * as motions from "../src/session/motion";
import type { Direction } from "../src/session/recording";
import { example } from "./example";

const recording = example();

/** Every step that a motion stops at, repeated until it is stuck. */
function stops(motion: motions.Motion, from: number, direction: Direction): number[] {
  const next = motion(recording, from, direction);
  return next < 0 ? [] : [next, ...stops(motion, next, direction)];
}

describe("motions", () => {
  it("instruction and end stop at both ends", () => {
    assert.deepEqual(stops(motions.instruction, 12, 1), [13, 14]);
    assert.deepEqual(stops(motions.instruction, 1, -1), [0]);
    assert.deepEqual([stops(motions.end, 5, 1), stops(motions.end, 5, -1)], [[14], [0]]);
  });

  it("over takes each line of the frame, and goes on in the trace that resumes it", () => {
    assert.deepEqual(stops(motions.over, 0, 1), [2, 8, 10, 13]);
  });

  it("over, backward, stops at the start of a line, before the calls in it", () => {
    assert.deepEqual(stops(motions.over, 14, -1), [10, 8, 2, 0]);
  });

  it("into enters the user's functions, and passes over the standard library's", () => {
    assert.deepEqual(stops(motions.into, 0, 1), [2, 3, 6, 8, 10, 13]);
    assert.equal(motions.into(recording, 11, 1), 12);
  });

  it("out goes to the caller, either way", () => {
    assert.deepEqual([stops(motions.out, 4, 1), stops(motions.out, 4, -1)], [[6], [2]]);
  });

  it("graphBreak finds only breaks beyond the step", () => {
    assert.deepEqual(stops(motions.graphBreak, 0, 1), [9]);
    assert.deepEqual(stops(motions.graphBreak, 14, -1), [9]);
    assert.deepEqual(stops(motions.graphBreak, 10, 1), []);
  });
});
