/** The generated code of a trace, each line tied to the node or guard that it came from. */
import type { Break, GraphNode, Kernel, Place, Trace } from "../../session/document";
import { append, type History } from "../../session/history";

export interface Origin extends Place {
  /** The trace's own step. */
  step: number;
  node?: number;
  guard?: number;
}

export interface CodeLine {
  text: string;
  origin?: Origin;
}

export interface Listing {
  /** What `Selection.listing` calls it. */
  key: string;
  title: string;
  remark: string;
  lines: CodeLine[];
  kernel?: Kernel;
}

const split = (source: string) => (source ? source.trimEnd().split("\n") : []);
const originOf = ({ file, line, step, id }: GraphNode): Origin => ({ file, line, step, node: id });

/** What a statement does, in a form that a line of source and the text of its node share. */
function statementKey(text: string): string | undefined {
  const statement = text.trim();
  const keyword = /^(for \w+|while|if|return|break)\b/.exec(statement);
  if (keyword) return keyword[1];
  const assigned = /^(\w+)(, \w+)* = /.exec(statement);
  return assigned?.[1] ?? (/^[\w.]+(\[.*\])? \S{0,2}= /.test(statement) ? "store" : undefined);
}

/** Statements come in the order of their nodes, though short expressions are nested in others. */
function graphLines({ graph_source, nodes }: Trace): CodeLine[] {
  const waiting = new Map<string | undefined, GraphNode[]>();
  for (const node of nodes.toReversed()) {
    if (node.line > 0) append(waiting, statementKey(node.text), node);
  }
  waiting.delete(undefined);
  return split(graph_source).map((text) => {
    const node = waiting.get(statementKey(text))?.pop();
    return { text, origin: node && originOf(node) };
  });
}

/** A kernel names the line that each part comes from in a comment: "# line 12". */
function kernelLines({ trace, kernels }: History, kernel: Kernel): CodeLine[] {
  const placed = trace.nodes.filter(({ id, line }) => kernels.get(id) === kernel && line > 0);
  const byLine = new Map(placed.map((node) => [node.line, node]));
  let node = placed.at(0);
  return split(kernel.source).map((text) => {
    node = byLine.get(Number(/#.*\bline (\d+)/.exec(text)?.[1])) ?? node;
    return { text, origin: node && text.trim() ? originOf(node) : undefined };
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
    return { text, origin: names.map((name) => byName.get(name)).find(Boolean) };
  });
}

function resumeLines({ resume_code, file, line, step }: Break): CodeLine[] {
  return split(resume_code).map((text) => ({ text, origin: { file, line, step } }));
}

export function listingsOf(history: History): Listing[] {
  const { trace } = history;
  const kernels = trace.kernels.map((kernel) => ({
    key: `kernel ${kernel.name}`,
    title: `Kernel ${kernel.name}`,
    remark: !kernel.native ? "runs in NumPy" : kernel.cached ? "native, from the cache" : "native",
    lines: kernelLines(history, kernel),
    kernel,
  }));
  const resumes = trace.breaks.map((record, index) => ({
    key: `resume ${index}`,
    title: "Resume bytecode",
    remark: `at ${record.code}, line ${record.line}`,
    lines: resumeLines(record),
  }));
  const reproducer = split(trace.reproducer).map((text) => ({ text }));
  const listings: Listing[] = [
    { key: "graph", title: "Graph", remark: "as NumPy source", lines: graphLines(trace) },
    ...kernels,
    {
      key: "guards",
      title: "Guard function",
      remark: "runs before each call",
      lines: guardLines(trace),
    },
    ...resumes,
    { key: "reproducer", title: "Reproducer", remark: "a standalone script", lines: reproducer },
  ];
  return listings.filter(({ lines, kernel }) => lines.length || kernel);
}
