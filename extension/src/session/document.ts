/** The session document, as docs/session-format.md specifies it. */

export interface SessionDocument {
  format: string;
  version: number;
  name: string;
  values: boolean;
  environment: Record<string, string>;
  codes: Code[];
  traces: Trace[];
  error: { type: string; message: string } | null;
  failure: { type: string; message: string; scene: Scene | null } | null;
  watches: Watch[];
  cell_numbers: [file: string, number: number][];
  benchmark: Benchmark | null;
  views: Views;
}

/** The real frames of an exception, as a trace of one step. */
export interface Scene {
  frames: Trace;
  /** The innermost frame of the user's own code. */
  blamed: number;
}

export interface Loop extends Place {
  function: string;
  site: number[];
}

export interface Probe {
  node: number;
  value: string;
  role: "result" | "written" | "held";
  since: number;
  loops: Loop[];
}

export interface Sample {
  trace: number;
  probe: number;
  trip: number[];
  dtype: string;
  shape: number[];
  min: number | null;
  max: number | null;
  nans: number;
  infs: number;
  text: string;
  grid: number[];
  preview: string;
}

export interface Onset {
  sample: number;
  position: number[];
  element: string;
  operands: { value: string; element: string; sample: Sample }[];
}

export interface Watch {
  function: string;
  call: number;
  traces: string[];
  samples: Columns<Sample>;
  onset: Onset | null;
  is_whole: boolean;
}

export interface Place {
  file: string;
  line: number;
}

export type Instruction = [offset: number, opname: string, argrepr: string, line: number];

export interface Code {
  name: string;
  qualname: string;
  file: string;
  first_line: number;
  source: string[];
  instructions: Instruction[];
  /** False for a helper from the standard library. */
  user: boolean;
  columns: [line: number, column: number, endLine: number, endColumn: number][];
}

export interface Benchmark {
  plain_s: number;
  compiled_s: number;
  compile_s: number;
  break_even_calls: number | null;
  parts: (Place & { kind: "kernel" | "library" | "python"; name: string; seconds: number })[];
}

export type Columns<Row> = { [Field in keyof Row]: Row[Field][] };

export interface Value {
  kind: string;
  type: string;
  text: string;
  source: string;
  node: number;
  name: string;
}

export type Role = "owns" | "uses" | "passes";

export interface Binding {
  step: number;
  /** The step from which the name no longer holds this cell, or -1. */
  until: number;
  frame: number;
  name: string;
  cell: number;
  role: Role;
}

export const EventKind = {
  local: 0,
  cell: 1,
  stack: 2,
  parent: 3,
  read: 4,
  write: 5,
  path: 6,
} as const;

export interface Trace extends Place {
  id: string;
  function: string;
  process: string;
  options: Record<string, string>;
  first_step: number;
  resumes: { trace: number; break: number } | null;
  entry: boolean;
  calls: number;
  steps: Columns<{ frame: number; instruction: number; depth: number; stack: number }>;
  stacks: Columns<{ below: number; value: number }>;
  events: Columns<{ step: number; kind: number; frame: number; key: number; value: number }>;
  names: string[];
  values: Columns<Value>;
  frames: Columns<{ code: number; parent: number; depth: number }>;
  cells: Columns<{ name: string; scope: string }>;
  bindings: Columns<Binding>;
  guards: Guard[];
  breaks: Break[];
  notes: Note[];
  /** For frames that have a better name than their code's. */
  labels?: [frame: number, label: string][];
  listings?: { title: string; remark: string; text: string }[];
  phases?: [name: string, seconds: number][];
  nodes: GraphNode[];
  probes: Probe[];
  kernels: Kernel[];
  graph_source: string;
  guard_source: string;
  reproducer: string;
}

export interface Guard extends Place {
  source: string;
  check: string;
  step: number;
  routine: boolean;
}

export interface Note extends Place {
  kind: string;
  text: string;
  count: number;
}

export interface Advice extends Place {
  code: string;
  title: string;
  reason: string;
  hint: string;
  before: string;
  after: string;
  function: string;
  step: number;
}

export interface Break extends Advice {
  stack: [name: string, file: string, line: number][];
  value: string;
  resume_code: string;
}

export interface GraphNode extends Place {
  id: number;
  kind: "input" | "op" | "library" | "control" | "exit";
  op: string;
  label: string;
  text: string;
  type: string;
  inputs: number[];
  parent: number;
  step: number;
  frame: number;
}

export interface Kernel {
  name: string;
  nodes: number[];
  source: string;
  compile_s: number;
  cached: boolean;
  native: boolean;
  reason: string;
  timings: [variant: string, seconds: number][];
  chosen: string;
  /** The listing after each pass, which is empty if that changed nothing. */
  passes?: [name: string, listing: string][];
  /** A node that the listing names, and then those of other trips that it stands for. */
  peers?: number[][];
}

/** Seconds of each kind. */
export interface Shares {
  native: number;
  library: number;
  python: number;
}

export interface LineTime extends Place, Shares {
  text: string;
}

export interface Times extends Shares {
  compile: number;
  /** Costliest first. */
  lines: LineTime[];
  /** The same, with the time of lines that were not traced at the line that caused it. */
  beside: LineTime[];
  gains: (Place & { unit: string; before_s: number; after_s: number; text: string })[];
}

export interface Views {
  summary: {
    title: string;
    headline: string;
    /** The part of the headline that gives the shares of the time. */
    timing?: string;
    steps: number;
    graphs: number;
    recompiles: number;
    ops: number;
    native_ops: number;
    compile_s: number;
    cache_hits: number;
    cache_misses: number;
    notices: string[];
  };
  failure: Failure | null;
  lines: Line[];
  blockers: Blocker[];
  /** Those that cost too little to be advice. */
  minor_blockers?: Blocker[];
  all_clear?: string;
  times?: Times | null;
  breaks: BreakGroup[];
  recompiles: Recompile[];
  spans: Columns<{ frame: number; trace: number; depth: number; first: number; last: number }>;
  graphs: Graph[];
  /** For each trace, the name of each probe. */
  probes: string[][];
  /** Where an operation raised the invalid or the overflow flag. */
  flags: (Place & { text: string })[];
  markdown: string;
}

export interface Failure {
  trace: number;
  step: number;
  type: string;
  message: string;
  internal: boolean;
  details: Record<string, string>;
  traceback: string;
}

export type Verdict = "native" | "library" | "folded" | "python";

export interface Line extends Place {
  function: string;
  text: string;
  step: number;
  verdict: Verdict;
  reason: string;
  code: string;
}

export interface Blocker extends Advice {
  kind: "break" | "plain" | "fallback" | "recompile" | "library";
  count: number;
  seconds: number;
}

export interface BreakGroup extends Break {
  hits: number;
  seconds: number;
  occurrences: { trace: number; index: number; step: number }[];
  resumed: (Place & { trace: number; step: number; function: string }) | null;
}

export interface Recompile {
  trace: number;
  entry: number;
  function: string;
  step: number;
  entry_step: number;
  failed: { source: string; check: string; expected: string; actual: string; step: number }[];
}

export interface Cluster {
  id: string;
  kind: "frame" | "loop" | "branch" | "kernel" | "group";
  label: string;
  parent: string;
  nodes: number[];
}

export interface Graph {
  graph: number;
  trace: number;
  function: string;
  ops: number;
  native_ops: number;
  clusters: Cluster[];
  dot: string;
}
