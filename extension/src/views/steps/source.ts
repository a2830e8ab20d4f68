/** The source of the shown frame, with the step's expression marked and values beside their lines. */
import type { Code, Place, Value } from "../../session/document";
import { append, type Held, type History, type LiveFrame } from "../../session/history";
import type { Recording } from "../../session/recording";
import { type Child, h, set } from "../../ui/dom";
import { dedent, highlight, insideStrings } from "../../ui/highlight";
import { badge, verdictMark } from "../../ui/parts";
import { sampleText } from "../values/parts";
import type { Really } from "./state";

const MOST_VALUES = 4;
const LONGEST_VALUE = 24;

export interface SourceLine extends Place {
  text: string;
  /** How many characters of indentation `text` has lost. */
  indent: number;
  quoted: boolean;
}

/** What the current step adds to the text. */
export interface Annotations {
  span?: [line: number, column: number, endLine: number, endColumn: number];
  values: Map<number, string[]>;
}

export function sourceLines({ file, first_line, source }: Code): SourceLine[] {
  const quoted = insideStrings(source);
  return dedent(source).map((text, at) => ({
    file,
    line: first_line + at,
    text,
    indent: source[at].length - text.length,
    quoted: quoted[at],
  }));
}

function brief({ kind, type, text }: Value): string {
  const letters = [...(kind === "array" || !text ? type : text)];
  return letters.slice(0, LONGEST_VALUE).join("") + (letters.length > LONGEST_VALUE ? "…" : "");
}

/** The line that last assigned a variable. A value also changes its description when it is read. */
function assignedAt({ trace }: History, code: Code, frame: number, latest: Held): number {
  for (let held = latest; held.value; held = held.earlier()) {
    if (held.merged || trace.steps.frame[held.since - 1] !== frame) continue;
    const [, opname, , line] = code.instructions[trace.steps.instruction[held.since - 1]];
    if (opname.startsWith("STORE_") && line) return line;
  }
  return code.first_line;
}

export function annotations(
  history: History,
  code: Code,
  live: LiveFrame,
  now: number,
  really: Really,
) {
  const cells = history
    .cellsOf(live.frame, now)
    .map(({ name, cell }): [string, Held] => [name, history.cell(cell, now)]);
  const values = new Map<number, string[]>();
  for (const [name, held] of [...history.locals(live.frame, now), ...cells]) {
    const { value } = held;
    if (!value || ["function", "untracked"].includes(value.kind) || name.startsWith(".")) continue;
    const seen = really(value, name);
    const text = brief(seen ? { ...value, kind: "", text: sampleText(seen.sample) } : value);
    append(values, assignedAt(history, code, live.frame, held), `${name}: ${text}`);
  }
  return { span: code.columns[live.instruction], values } satisfies Annotations;
}

/** CPython counts columns in bytes of UTF-8. */
function offset({ text, indent }: SourceLine, column: number): number {
  const bytes = new TextEncoder().encode(text).subarray(0, Math.max(0, column - indent));
  return new TextDecoder().decode(bytes).length;
}

function marked(line: SourceLine, span: Annotations["span"]): Child {
  const { text } = line;
  if (line.quoted) return h("span", "string", text);
  // A statement that has a body spans all of it, which points at nothing.
  if (!span || span[0] !== line.line || span[2] !== line.line) return highlight(text);
  const [from, to] = [offset(line, span[1]), offset(line, span[3])];
  if (from >= to) return highlight(text);
  const expression = h("span", "expression", highlight(text.slice(from, to)));
  return [highlight(text.slice(0, from)), expression, highlight(text.slice(to))];
}

export function sourceRow(recording: Recording, line: SourceLine, { span, values }: Annotations) {
  const verdict = recording.verdictAt(line);
  const here = values.get(line.line) ?? [];
  const shown = [...here.slice(0, MOST_VALUES), ...(here.length > MOST_VALUES ? ["…"] : [])];
  const row = h(
    "div",
    "line",
    h("span", "gutter", verdictMark(verdict?.verdict), h("span", "lineno", line.line)),
    h("span", "", marked(line, span)),
    verdict?.code && badge(verdict.code, "python"),
    here.length > 0 && h("span", "inline", h("span", "", shown.join("   "))),
  );
  return set(row, { title: verdict?.reason || undefined });
}
