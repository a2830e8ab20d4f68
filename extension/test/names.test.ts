import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Names } from "../src/session/names";
import { exampleDocument, node } from "./example";

describe("Names", () => {
  const [trace] = exampleDocument().traces;
  const names = new Names(trace);

  it("calls a result by the first variable that held it", () => {
    assert.equal(names.caption(trace.nodes[1]), "y = multiply");
    assert.equal(names.caption(node(5, { label: "add", text: "v9 = v1 + 1" })), "add");
  });

  it("shows an index in the user's names", () => {
    const view = node(5, { op: "view", label: "view", text: "v7 = v0[2:, v8]" });
    const store = node(6, { op: "store", label: "store", text: "v1[1:-1] = v7", type: "" });
    assert.deepEqual([names.caption(view), names.caption(store)], ["x[2:, ·]", "store y[1:-1]"]);
  });

  it("says where an exit leads", () => {
    assert.equal(names.caption(node(5, { op: "exit", label: "exit" })), "to Python");
  });
});
