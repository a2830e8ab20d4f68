/**
 * A session small enough to check by eye: a trace that ends at a break, and one that resumes it.
 *
 *     step  trace 0                          step  trace 1
 *     0-1   outer:2  k = 2                   10    outer:4  (resumed)
 *     2     outer:3  y = inner(x)            11-12   copy, from the standard library
 *     3-5     inner:8  return x * k          13-14 outer:5  return y
 *     6-7   outer:3
 *     8-9   outer:4  print(y), a break
 */
import {
  type BreakGroup,
  type Code,
  type Columns,
  EventKind,
  type GraphNode,
  type Instruction,
  type Line,
  type SessionDocument,
  type Trace,
} from "../src/session/document";
import { Recording } from "../src/session/recording";

export const FILE = "model.py";
const SOURCE = [
  "def outer(x):",
  "    k = 2",
  "    y = inner(x)",
  "    print(y)",
  "    return y",
  "",
  "    def inner(x):",
  "        return x * k",
];

export function columns<Row>(fields: (keyof Row)[], rows: unknown[][]): Columns<Row> {
  const pairs = fields.map((field, at) => [field, rows.map((row) => row[at])]);
  return Object.fromEntries(pairs);
}

function code(qualname: string, first: number, last: number, rows: [string, number][]): Code {
  const instructions = rows.map(([text, line], at): Instruction => {
    const [opname, ...argument] = text.split(" ");
    return [2 * at, opname, argument.join(" "), line];
  });
  return {
    name: qualname.split(".").at(-1)!,
    qualname,
    file: FILE,
    first_line: first,
    source: SOURCE.slice(first - 1, last),
    instructions,
    user: true,
    columns: [],
  };
}

export function node(id: number, fields: Partial<GraphNode>): GraphNode {
  const blank = { op: "ufunc", label: "", text: "", type: "float64[3]", inputs: [] };
  return {
    ...blank,
    id,
    kind: "op",
    parent: -1,
    step: -1,
    frame: 0,
    file: FILE,
    line: 0,
    ...fields,
  };
}

/** Each step is a frame, an instruction, a depth and a row of `stacks`. */
export function trace(steps: number[][], fields: Partial<Trace> = {}): Trace {
  return {
    id: "",
    function: "outer",
    file: FILE,
    line: 1,
    process: "pid 1",
    options: {},
    first_step: 0,
    resumes: null,
    entry: true,
    calls: 1,
    steps: columns(["frame", "instruction", "depth", "stack"], steps),
    stacks: { below: [], value: [] },
    events: events([]),
    names: [],
    values: values([]),
    frames: { code: [0], parent: [-1], depth: [0] },
    cells: { name: [], scope: [] },
    bindings: bindings([]),
    guards: [],
    breaks: [],
    notes: [],
    nodes: [],
    probes: [],
    kernels: [],
    graph_source: "",
    guard_source: "",
    reproducer: "",
    ...fields,
  };
}

export const events = (rows: number[][]): Trace["events"] =>
  columns(["step", "kind", "frame", "key", "value"], rows);
export const values = (rows: unknown[][]): Trace["values"] =>
  columns(["kind", "type", "text", "source", "node", "name"], rows);
export const bindings = (rows: unknown[][]): Trace["bindings"] =>
  columns(["step", "until", "frame", "name", "cell", "role"], rows);

function untilTheBreak(): Trace {
  const { local, cell, stack, read } = EventKind;
  // prettier-ignore
  const steps = [
    [0, 0, 0, -1], [0, 1, 0, 0], [0, 2, 0, -1],
    [1, 0, 1, -1], [1, 1, 1, 1], [1, 2, 1, 2],
    [0, 3, 0, 3], [0, 4, 0, -1], [0, 5, 0, -1], [0, 6, 0, 3],
  ];
  return trace(steps, {
    id: "first",
    names: ["x", "y"],
    values: values([
      ["constant", "int", "2", "", -1, ""],
      ["array", "float64[3]", "", "x", -1, "v0"],
      ["array", "float64[3]", "", "", 0, "v1"],
    ]),
    stacks: { below: [-1, -1, 1, -1], value: [0, 1, 0, 2] },
    events: events([
      [0, local, 0, 0, 1],
      [2, cell, -1, 0, 0],
      [3, stack, 0, -1, 1],
      [3, local, 1, 0, 1],
      [5, read, 1, 0, -1],
      [7, local, 0, 1, 2],
      [9, local, 0, 0, -1],
    ]),
    frames: { code: [0, 1], parent: [-1, 0], depth: [0, 1] },
    cells: { name: ["k"], scope: ["outer"] },
    bindings: bindings([
      [0, -1, 0, "k", 0, "owns"],
      [3, -1, 1, "k", 0, "uses"],
    ]),
    nodes: [
      node(-2, { kind: "input", op: "input", label: "x", text: "v0" }),
      node(0, { label: "multiply", text: "v1 = v0 * 2", inputs: [-2], step: 5, line: 8 }),
    ],
  });
}

function afterTheBreak(): Trace {
  // prettier-ignore
  const steps = [[0, 7, 0, -1], [1, 0, 1, -1], [1, 1, 1, -1], [0, 8, 0, -1], [0, 9, 0, -1]];
  const frames = { code: [0, 2], parent: [-1, 0], depth: [0, 1] };
  return trace(steps, { id: "second", first_step: 10, resumes: { trace: 0, break: 0 }, frames });
}

export function exampleDocument(): SessionDocument {
  const line = (number: number, step: number): Line => ({
    ...{ file: FILE, line: number, function: "outer", text: SOURCE[number - 1], step },
    ...{ verdict: "folded", reason: "", code: "" },
  });
  // prettier-ignore
  const codes = [
    code("outer", 1, 8, [
      ["LOAD_CONST 2", 2], ["STORE_DEREF k", 2],
      ["CALL", 3], ["STORE_FAST y", 3], ["NOP", 3],
      ["LOAD_GLOBAL print + NULL", 4], ["CALL", 4], ["POP_TOP", 4],
      ["LOAD_FAST y", 5], ["RETURN_VALUE", 5],
    ]),
    code("outer.<locals>.inner", 7, 8, [
      ["LOAD_FAST x", 8], ["LOAD_DEREF k", 8], ["BINARY_OP *", 8],
    ]),
    { ...code("copy", 1, 0, [["NOP", 1], ["NOP", 2]]), file: "copy.py", user: false },
  ];
  const counts = { steps: 15, graphs: 1, recompiles: 0, ops: 1, native_ops: 1 };
  const costs = { compile_s: 0, cache_hits: 0, cache_misses: 0 };
  const breaks = [{ occurrences: [{ trace: 0, index: 0, step: 9 }] } as BreakGroup];
  return {
    format: "tracelab-session",
    version: 2,
    name: "outer",
    values: true,
    environment: {},
    codes,
    traces: [untilTheBreak(), afterTheBreak()],
    error: null,
    failure: null,
    watches: [],
    cell_numbers: [],
    benchmark: null,
    views: {
      summary: { title: "outer", headline: "", notices: [], ...counts, ...costs },
      failure: null,
      lines: [line(2, 0), line(3, 2), line(4, 8), line(5, 13), line(8, 3)],
      blockers: [],
      breaks,
      recompiles: [],
      spans: { frame: [0], trace: [0], depth: [0], first: [0], last: [9] },
      graphs: [],
      probes: [],
      flags: [],
      markdown: "",
    },
  };
}

export const example = () => new Recording(exampleDocument());
