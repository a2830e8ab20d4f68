import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Recording } from "../src/session/recording";
import { example, exampleDocument, FILE, trace } from "./example";

describe("Recording", () => {
  const recording = example();

  it("numbers steps across traces, both ways", () => {
    const { trace, local, line } = recording.at(13);
    assert.deepEqual([trace, local, line], [1, 3, 5]);
    const steps = [-1, 0, 4, 5].map((own) => recording.sessionStep(1, own));
    assert.deepEqual(steps, [-1, 10, 14, -1]);
  });

  it("gives no step to a trace that has none", () => {
    const document = exampleDocument();
    document.traces.splice(1, 0, trace([], { first_step: 10 }));
    const gapped = new Recording(document);
    assert.deepEqual([gapped.traceAt(9), gapped.traceAt(10), gapped.length], [0, 2, 15]);
  });

  it("seeks to the end, and cycles past it", () => {
    const isInner = ({ line }: { line: number }) => line === 8;
    assert.equal(recording.seek(5, 1, isInner), -1);
    assert.deepEqual([recording.cycle(5, 1, isInner), recording.cycle(3, -1, isInner)], [3, 5]);
  });

  it("has the text of a line that no trace reached", () => {
    assert.equal(recording.textAt({ file: FILE, line: 7 }), "    def inner(x):");
    assert.equal(recording.textAt({ file: "other.py", line: 7 }), "");
  });

  it("shows a closure inside its owner, unless the owner's text is of another version", () => {
    const [outer, inner] = recording.document.codes;
    assert.equal(recording.enclosing(inner), outer);
    const edited = { ...inner, source: ["    def inner(x, y):"] };
    assert.equal(recording.enclosing(edited), edited);
  });

  it("names a trace's process only in a merged session", () => {
    assert.equal(recording.traceLabel(1), "#1 outer (resumed)");
    const document = exampleDocument();
    document.traces[0].process = "pid 2";
    assert.equal(new Recording(document).traceLabel(1), "#1 outer (resumed, pid 1)");
  });
});
