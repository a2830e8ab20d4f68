/** Checks the tables that the explorer walks, so that a damaged file cannot send it in circles. */
import type { SessionDocument, Trace, Watch } from "./document";

export class SessionFormatError extends Error {
  override name = "SessionFormatError";
}

function expect(condition: boolean, what: string): void {
  if (!condition) throw new SessionFormatError(`the file is damaged: ${what}`);
}

function expectLists<Owner>(owner: Owner, fields: (keyof Owner & string)[]): void {
  for (const field of fields) expect(Array.isArray(owner?.[field]), `"${field}" is not a list`);
}

function rowCount<Table>(table: Table, fields: (keyof Table & string)[]): number {
  expectLists(table, fields);
  const lengths = fields.map((field) => (table[field] as unknown[]).length);
  expect(new Set(lengths).size === 1, `the columns ${fields.join(", ")} differ in length`);
  return lengths[0];
}

function expectIndexes(column: number[], least: number, end: (row: number) => number): void {
  expect(
    column.every((index, row) => Number.isInteger(index) && index >= least && index < end(row)),
    "an index points nowhere",
  );
}

function checkTrace(trace: Trace, { codes }: SessionDocument): number {
  expectLists(trace, ["names", "guards", "breaks", "notes", "nodes", "kernels", "probes"]);
  const steps = rowCount(trace.steps, ["frame", "instruction", "depth", "stack"]);
  const stacks = rowCount(trace.stacks, ["below", "value"]);
  const values = rowCount(trace.values, ["kind", "type", "text", "source", "node", "name"]);
  const frames = rowCount(trace.frames, ["code", "parent", "depth"]);
  const cells = rowCount(trace.cells, ["name", "scope"]);
  rowCount(trace.events, ["step", "kind", "frame", "key", "value"]);
  rowCount(trace.bindings, ["step", "until", "frame", "name", "cell", "role"]);
  expectIndexes(trace.frames.code, 0, () => codes.length);
  expectIndexes(trace.frames.parent, -1, () => frames);
  expectIndexes(trace.stacks.below, -1, (row) => row);
  expectIndexes(trace.stacks.value, -1, () => values);
  expectIndexes(trace.bindings.cell, 0, () => cells);
  expectIndexes(trace.bindings.frame, 0, () => frames);
  expectIndexes(trace.steps.stack, -1, () => stacks);
  expectIndexes(trace.steps.frame, 0, () => frames);
  expectIndexes(
    trace.steps.instruction,
    0,
    (step) => codes[trace.frames.code[trace.steps.frame[step]]].instructions.length,
  );
  return steps;
}

function checkWatch(watch: Watch, { traces, views }: SessionDocument): void {
  expectLists(watch, ["traces"]);
  const own = watch.traces.map((id) => traces.findIndex((trace) => trace.id === id));
  expectIndexes(own, 0, () => traces.length);
  const { samples, onset } = watch;
  const count = rowCount(samples, [
    ...(["trace", "probe", "trip", "dtype", "shape", "min", "max"] as const),
    ...(["nans", "infs", "text", "grid", "preview"] as const),
  ]);
  expectIndexes(samples.trace, 0, () => own.length);
  expectIndexes(samples.probe, 0, (row) => {
    const trace = own[samples.trace[row]];
    return Math.min(traces[trace].probes.length, views.probes[trace]?.length ?? 0);
  });
  if (onset) expectIndexes([onset.sample], 0, () => count);
}

export function checkStructure(document: SessionDocument): void {
  expect(Number.isInteger(document.version), "it has no version");
  expectLists(document, ["codes", "traces", "watches", "cell_numbers"]);
  for (const code of document.codes) expectLists(code, ["source", "instructions", "columns"]);
  let steps = 0;
  for (const trace of document.traces) {
    expect(trace?.first_step === steps, "its steps are not numbered in order");
    steps += checkTrace(trace, document);
  }
  const { views } = document;
  expectLists(views, ["lines", "blockers", "breaks", "recompiles", "graphs", "probes", "flags"]);
  expectLists(views.summary, ["notices"]);
  rowCount(views.spans, ["frame", "trace", "depth", "first", "last"]);
  expectIndexes(views.spans.trace, 0, () => document.traces.length);
  for (const watch of document.watches) checkWatch(watch, document);
  const scene = document.failure?.scene;
  if (scene && checkTrace(scene.frames, document) > 0) {
    expectIndexes([scene.blamed], 0, () => scene.frames.frames.code.length);
  }
}
