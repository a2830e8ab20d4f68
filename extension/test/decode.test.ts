import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { gzipSync } from "node:zlib";
import { decode, fromBase64, toBase64 } from "../src/session/decode";
import type { SessionDocument } from "../src/session/document";
import { Recording } from "../src/session/recording";
import { exampleDocument } from "./example";

const bytes = (content: string | Uint8Array) => new Uint8Array(Buffer.from(content));
const text = JSON.stringify(exampleDocument());

function edited(edit: (document: SessionDocument) => unknown): string {
  const document = exampleDocument();
  edit(document);
  return JSON.stringify(document);
}

describe("decode", () => {
  it("reads a file gzipped or not, with or without a byte-order mark", async () => {
    for (const file of [text, `\ufeff${text}`, gzipSync(text), gzipSync(`\ufeff${text}`)]) {
      assert.deepEqual((await decode(bytes(file))).traces, exampleDocument().traces);
    }
  });

  it("does not take brackets in strings for nesting", async () => {
    const name = `\\"${"[".repeat(100)}\\`;
    assert.equal((await decode(bytes(edited((each) => (each.name = name))))).name, name);
  });

  it("reads what Python wrote in format 1", async () => {
    const file = readFileSync("../tests/timeline/format1/predict.tracelab");
    const recording = new Recording(await decode(bytes(file)));
    const { trace, local } = recording.at(recording.views.failure!.step);
    const history = recording.history(trace);
    const { frame } = history.chain(local).at(-1)!;
    const params = history.cellsOf(frame, local).find(({ name }) => name === "params")!;
    assert.equal(history.cell(params.cell, local).value?.text, "{'biases': 0.1}");
  });

  const refused: [what: string, file: string | Uint8Array, cause: RegExp][] = [
    ["white space", " \n", /is empty/],
    ["cut-off JSON", text.slice(0, 300), /cut off/],
    ["cut-off gzip", gzipSync(text).subarray(0, 200), /cut off/],
    ["a table", "a,b\n1,2\n", /not JSON/],
    ["a notebook", '{"cells": []}', /not a tracelab session/],
    ["deep nesting", "[".repeat(100_000), /nested more than 32/],
    ["a later format", edited((each) => (each.version = 99)), /version 99, newer/],
    ["a stack that is a ring", edited((d) => (d.traces[0].stacks.below[0] = 0)), /points nowhere/],
    ["a step past its code", edited((d) => (d.traces[0].steps.instruction[3] = 3)), /nowhere/],
    ["uneven columns", edited((d) => d.traces[0].events.key.pop()), /differ in length/],
    ["a gap between traces", edited((d) => d.traces[1].first_step++), /not numbered in order/],
    ["no views", edited((d) => Reflect.deleteProperty(d, "views")), /"lines" is not a list/],
  ];
  for (const [what, file, message] of refused) {
    it(`refuses ${what}, naming the cause`, () =>
      assert.rejects(decode(bytes(file)), { name: "SessionFormatError", message }));
  }

  it("turns more bytes than a call takes into base64 and back", () => {
    const file = Uint8Array.from({ length: 300_001 }, (_, at) => at * 7);
    assert.equal(toBase64(file), Buffer.from(file).toString("base64"));
    assert.deepEqual(fromBase64(toBase64(file)), file);
  });
});
