import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { search, searchable } from "../src/session/search";
import { example } from "./example";

describe("search", () => {
  const recording = example();
  const candidates = searchable(recording);
  const labels = (query: string) => search(candidates, query).map(({ label }) => label);
  const stepsOf = (query: string) => {
    const [{ test }] = search(candidates, query);
    return [...Array(recording.length).keys()].filter((step) => test(recording.at(step)));
  };

  it("ranks whole words, then beginnings, then the rest, in any case", () => {
    assert.equal(labels("y")[0], "y");
    assert.deepEqual(labels(" PRINT "), ["print", "4 print(y)"]);
    assert.deepEqual(labels("ret"), ["RETURN_VALUE", "5 return y", "8 return x * k"]);
  });

  it("finds nothing for nothing, nor CPython's NULL marker", () => {
    assert.deepEqual([labels(" "), labels("NULL")], [[], []]);
  });

  it("leads to each use of a variable, in every frame", () => {
    assert.deepEqual(stepsOf("k"), [1, 4]);
    assert.deepEqual(stepsOf("y"), [6, 13]);
  });

  it("leads to the step that made a node, the start of a call and each entry into a line", () => {
    assert.deepEqual([stepsOf("multiply"), stepsOf("inner"), stepsOf("3")], [[5], [3], [2, 6]]);
  });
});
