/** The generated code of a trace, each line tied to the node or guard that it came from. */
import type { Break, GraphNode, Kernel, Place, Trace } from "../../session/document";
import { append, type History } from "../../session/history";
import { isDynamo } from "../../session/recording";

export interface Origin extends Place {
  /** The trace's own step. */
  step: number;
  node?: number;
  guard?: number;
}

export interface CodeLine {
  text: string;
  /** The first is where a click leads. */
  origins: Origin[];
}

export interface Listing {
  /** What `Selection.listing` calls it. */
  key: string;
  title: string;
  remark: string;
  lines: CodeLine[];
  kernel?: Kernel;
  /** For a kernel: its listing after each pass of the loop optimiser. */
  stages?: Stage[];
}

export interface Stage {
  name: string;
  changed: boolean;
  lines: () => CodeLine[];
}

const split = (source: string) => (source ? source.trimEnd().split("\n") : []);
const originOf = ({ file, line, step, id }: GraphNode): Origin => ({ file, line, step, node: id });

/** What a statement does, in a form that a line of source and the text of its node share. */
function statementKey(text: string): string | undefined {
  const statement = text.trim();
  const keyword = /^(for \w+|while|if|return|break)\b/.exec(statement);
  if (/^(exit \d|return leave\()/.test(statement)) return "exit";
  if (keyword) return keyword[1];
  const called = /^[\w.]+\(/.exec(statement);
  if (called) return called[0];
  const assigned = /^(\w+)(, \w+)*(: [^=]*)? = /.exec(statement);
  return assigned?.[1] ?? (/^[\w.]+(\[.*\])? \S{0,2}= /.test(statement) ? "store" : undefined);
}

/** Statements come in the order of their nodes, and hold the unprinted nodes before them. */
function nodesOfLines(lines: string[], nodes: GraphNode[]): GraphNode[][] {
  const waiting = new Map<string | undefined, GraphNode[]>();
  for (const node of nodes.toReversed()) append(waiting, statementKey(node.text), node);
  waiting.delete(undefined);
  const heads = lines.map((text) => waiting.get(statementKey(text))?.pop());
  const held = new Map(heads.flatMap((head) => (head ? [[head, [head]]] : [])));
  let nested: GraphNode[] = [];
  for (const node of nodes) {
    if (held.has(node)) {
      held.set(node, [node, ...nested]);
      nested = [];
    } else if (node.kind === "op" || node.kind === "library") nested.push(node);
  }
  return heads.map((head) => (head ? held.get(head)! : []));
}

function graphLines(trace: Trace): CodeLine[] {
  const lines = split(trace.graph_source);
  const printed = nodesOfLines(lines, trace.nodes);
  return lines.map((text, at) => ({
    text,
    origins: printed[at].filter(({ line }) => line > 0).map(originOf),
  }));
}

/** The numbers in "3-5, 9". */
function numbersIn(text: string, most: number): number[] {
  return text.split(", ").flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return Array.from({ length: Math.min(last - first + 1, most) }, (_, at) => first + at);
  });
}

/**
 * A comment names the nodes of the statements that follow it in its block: "# line 7, 12; nodes 3-5".
 * In format 1 it names only lines, each of which stands for all of its nodes.
 */
function kernelLines(
  { trace, kernels, nodes }: History,
  kernel: Kernel,
  source: string,
): CodeLine[] {
  const own = trace.nodes.filter(({ id, line }) => kernels.get(id) === kernel && line > 0);
  const peers = new Map(kernel.peers?.map(([node, ...alike]) => [node, alike]));
  const lines: CodeLine[] = [];
  const blocks: { indent: number; origins: Origin[] }[] = [];
  const placed = new Set<GraphNode>();
  for (const text of split(source)) {
    const indent = text.search(/\S/);
    while (blocks.length && blocks.at(-1)!.indent > indent) blocks.pop();
    const comment = /^\s*# lines? ([\d, ]+)(?:; nodes? ([\d, -]+))?$/.exec(text);
    if (!comment) {
      lines.push({ text, origins: blocks.at(-1)?.origins ?? [] });
      continue;
    }
    const numbers = numbersIn(comment[2] ?? comment[1], trace.nodes.length);
    const named = comment[2]
      ? numbers.flatMap((id) => peers.get(id) ?? id).flatMap((id) => nodes.get(id) ?? [])
      : own.filter(({ line }) => numbers.includes(line));
    named.forEach((node) => placed.add(node));
    blocks.push({ indent, origins: named.toReversed().map(originOf) });
  }
  // The header stands for the nodes that left no statement.
  const idle = own.filter((node) => !placed.has(node)).map(originOf);
  if (lines.length) lines[0].origins = idle;
  return lines;
}

function stagesOf(history: History, kernel: Kernel): Stage[] {
  let latest = "";
  return (kernel.passes ?? []).map(([name, listing]) => {
    const source = (latest = listing || latest);
    let lines: CodeLine[] | undefined;
    const made = () => (lines ??= kernelLines(history, kernel, source));
    return { name, changed: listing !== "", lines: made };
  });
}

/** A load names its source in a comment, and a test begins with the name that was loaded. */
function guardLines({ guard_source, guards }: Trace): CodeLine[] {
  const bySource = new Map<string, Origin>();
  guards.forEach(({ source, file, line, step }, guard) => {
    if (!bySource.has(source)) bySource.set(source, { file, line, step, guard });
  });
  const byName = new Map(bySource);
  return split(guard_source).map((text) => {
    const load = /^\s*(\w+) = .*? {2}# (.*)$/.exec(text);
    const loaded = load && bySource.get(load[2]);
    if (loaded) byName.set(load[1], loaded);
    const names = load ? [load[1]] : (text.match(/\w+/g) ?? []);
    return { text, origins: names.flatMap((name) => byName.get(name) ?? []).slice(0, 1) };
  });
}

function resumeLines({ resume_code, file, line, step }: Break): CodeLine[] {
  return split(resume_code).map((text) => ({ text, origins: [{ file, line, step }] }));
}

/** Inductor names the nodes that a call is made of, and a disassembly numbers its lines. */
function generatedLines({ nodes, file }: Trace, source: string): CodeLine[] {
  const byName = new Map(nodes.map((node) => [node.text.split(" = ")[0], node]));
  let origins: Origin[] = [];
  return split(source).map((text) => {
    const names = /Source Nodes: \[(.*?)\]/.exec(text)?.[1].split(", ");
    const line = /^ {0,3}(\d+) +(?:>> +|L\d+: +)?(?:\d+ +)?[A-Z_]{3}/.exec(text)?.[1];
    if (names) origins = names.flatMap((name) => byName.get(name) ?? []).map(originOf);
    else if (line) origins = [{ file, line: Number(line), step: -1 }];
    const own = origins;
    // The comment is about the one statement after it.
    if (!names && origins[0]?.node !== undefined) origins = [];
    return { text, origins: own };
  });
}

function dynamoListings(trace: Trace): Listing[] {
  const generated = (trace.listings ?? []).map(({ title, remark, text }, index) => ({
    key: `listing ${index}`,
    title,
    remark,
    lines: generatedLines(trace, text),
  }));
  const tree = split(trace.guard_source).map((text) => ({ text, origins: [] }));
  return [
    { key: "graph", title: "FX graph", remark: "as the back end got it", lines: graphLines(trace) },
    ...generated,
    { key: "guards", title: "Guard tree", remark: "checked before each call", lines: tree },
  ].filter(({ lines }) => lines.length);
}

export function listingsOf(history: History): Listing[] {
  const { trace } = history;
  if (isDynamo(trace)) return dynamoListings(trace);
  const built = trace.kernels.filter(({ source, timings }) => source || timings.length);
  const kernels = built.map((kernel) => ({
    key: `kernel ${kernel.name}`,
    title: kernel.name,
    remark: kernel.native ? "a fused native kernel" : "a kernel that NumPy runs instead",
    lines: kernelLines(history, kernel, kernel.source),
    stages: stagesOf(history, kernel),
    kernel,
  }));
  const resumes = trace.breaks.map((record, index) => ({
    key: `resume ${index}`,
    title: "Resume bytecode",
    remark: `how Python goes on at ${record.code}, line ${record.line}`,
    lines: resumeLines(record),
  }));
  const reproducer = split(trace.reproducer).map((text) => ({ text, origins: [] }));
  const listings: Listing[] = [
    {
      key: "graph",
      title: "Graph",
      remark: "the graph as NumPy source",
      lines: graphLines(trace),
    },
    ...kernels,
    {
      key: "guards",
      title: "Guard function",
      remark: "the guards, checked before each call",
      lines: guardLines(trace),
    },
    ...resumes,
    { key: "reproducer", title: "Reproducer", remark: "a standalone script", lines: reproducer },
  ];
  return listings.filter(({ lines, kernel }) => lines.length || kernel);
}
