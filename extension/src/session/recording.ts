/** A loaded session, addressed by session steps. */
import type { Code, Instruction, Line, Place, SessionDocument, Trace, Views } from "./document";
import { bisect, History, type LiveFrame } from "./history";
import { WatchedCall } from "./values";

/** Everything about one step that needs no history. */
export interface Position extends Place {
  trace: number;
  /** The step's number within its trace. */
  local: number;
  frame: number;
  depth: number;
  code: Code;
  instruction: Instruction;
}

export type Direction = 1 | -1;
export type StepTest = (position: Position) => boolean;

export const samePlace = (a: Place, b: Place) => a.line === b.line && a.file === b.file;
export const isHelper = ({ user }: Code) => !user;
export const isDynamo = (trace?: Trace) => trace?.options.compiler === "dynamo";
export const placeKey = ({ file, line }: Place) => `${line}:${file}`;

export class Recording {
  readonly views: Views;
  readonly traces: Trace[];
  readonly length: number;
  /** The real frames of the exception that escaped, as a recording of one step. */
  readonly real?: Recording;
  /** The calls whose values were watched. */
  readonly calls: WatchedCall[];
  private readonly histories = new Map<number, History>();
  private readonly labels: Map<number, string>[];
  private readonly lines: Map<string, Line>;
  private readonly widestFirst: Code[];
  /** Whether the session was merged from those of several processes. */
  private readonly merged: boolean;

  constructor(readonly document: SessionDocument) {
    this.views = document.views;
    this.traces = document.traces;
    const last = this.traces.at(-1);
    this.length = last ? last.first_step + last.steps.frame.length : 0;
    this.labels = this.traces.map(({ labels }) => new Map(labels));
    this.lines = new Map(this.views.lines.map((line) => [placeKey(line), line]));
    this.widestFirst = document.codes.toSorted((a, b) => b.source.length - a.source.length);
    this.merged = this.traces.some(({ process }) => process !== last?.process);
    const calls = document.watches.map((watch) => new WatchedCall(this, watch));
    this.calls = calls.filter(({ series }) => series.length > 0);
    const { failure } = this.views;
    const frames = document.failure?.scene?.frames;
    if (failure && !failure.internal && frames?.steps.frame.length) {
      const views = { ...this.views, failure: { ...failure, trace: 0, step: 0 } };
      this.real = new Recording({
        ...document,
        traces: [frames],
        failure: null,
        watches: [],
        views,
      });
    }
  }

  history(trace: number): History {
    if (!this.histories.has(trace)) this.histories.set(trace, new History(this.traces[trace]));
    return this.histories.get(trace)!;
  }

  has(step: number): boolean {
    return step >= 0 && step < this.length;
  }

  traceAt(step: number): number {
    return bisect(this.traces, (trace) => trace.first_step <= step) - 1;
  }

  /** The session step of a trace's own step, or -1 where that was not recorded. */
  sessionStep(trace: number, local: number): number {
    const { first_step, steps } = this.traces[trace];
    return local >= 0 && local < steps.frame.length ? first_step + local : -1;
  }

  codeOf(trace: number, frame: number): Code {
    return this.document.codes[this.traces[trace].frames.code[frame]];
  }

  /** A module's path, or else the name of the function. */
  frameName(trace: number, frame: number): string {
    return this.labels[trace].get(frame) ?? this.codeOf(trace, frame).name;
  }

  /** Whether `torch.compile` made all the traces. */
  get isDynamo(): boolean {
    return this.traces.length > 0 && this.traces.every(isDynamo);
  }

  at(step: number): Position {
    const trace = this.traceAt(step);
    const { steps, first_step } = this.traces[trace];
    const local = step - first_step;
    const frame = steps.frame[local];
    const code = this.codeOf(trace, frame);
    const instruction = code.instructions[steps.instruction[local]];
    const depth = steps.depth[local];
    return { trace, local, frame, depth, code, instruction, file: code.file, line: instruction[3] };
  }

  /** The innermost frame of the user's own code at a step. */
  usersFrame(step: number): LiveFrame {
    const { trace, local } = this.at(step);
    const chain = this.history(trace).chain(local);
    return chain.findLast(({ frame }) => this.codeOf(trace, frame).user) ?? chain.at(-1)!;
  }

  /** The nearest step beyond `from` that passes the test, or -1. */
  seek(from: number, direction: Direction, test: StepTest): number {
    for (let step = from + direction; this.has(step); step += direction) {
      if (test(this.at(step))) return step;
    }
    return -1;
  }

  /** Like `seek`, but goes on from the other end. */
  cycle(from: number, direction: Direction, test: StepTest): number {
    const step = this.seek(from, direction, test);
    return step >= 0 ? step : this.seek(direction > 0 ? -1 : this.length, direction, test);
  }

  /** A step of a line in the trace of step `from`: in that very call if it has one, else the first. */
  stepOfLine(place: Place, trace: number, from: number): number {
    const history = this.history(trace);
    const { first_step } = this.traces[trace];
    for (const { frame } of history.chain(from - first_step).reverse()) {
      const own = history.steps(frame).find((step) => samePlace(this.at(first_step + step), place));
      if (own !== undefined) return first_step + own;
    }
    const step = this.seek(first_step - 1, 1, (at) => at.trace !== trace || samePlace(at, place));
    return this.traceAt(step) === trace ? step : -1;
  }

  verdictAt(place: Place): Line | undefined {
    return this.lines.get(placeKey(place));
  }

  textAt(place: Place): string {
    const code = this.document.codes.find((candidate) => covers(candidate, place));
    return this.verdictAt(place)?.text ?? code?.source[place.line - code.first_line] ?? "";
  }

  /** The outermost recorded function whose text holds this one's, which gives a closure context. */
  enclosing(code: Code): Code {
    const start = { file: code.file, line: code.first_line };
    const encloses = (outer: Code) =>
      covers(outer, start) && outer.source[start.line - outer.first_line] === code.source[0];
    return this.widestFirst.find(encloses) ?? code;
  }

  /** The widest recorded function whose text holds a line. */
  outermost(line: Line): Code | undefined {
    return this.widestFirst.find(
      (code) => covers(code, line) && code.source[line.line - code.first_line] === line.text,
    );
  }

  traceLabel(index: number): string {
    const trace = this.traces[index];
    const remarks = [trace.resumes && "resumed", this.merged && trace.process].filter(Boolean);
    const id = trace.options.compile_id ? ` [${trace.options.compile_id}]` : "";
    const label = `#${index} ${shortName(trace.function)}${id}`;
    return remarks.length ? `${label} (${remarks.join(", ")})` : label;
  }
}

function covers(code: Code, { file, line }: Place): boolean {
  return (
    code.file === file && line >= code.first_line && line < code.first_line + code.source.length
  );
}

/** A qualified name without the functions around it. */
export function shortName(qualname: string): string {
  return qualname.split(".<locals>.").at(-1)!;
}
