/** The user's source, function by function, with the verdict on each line. */
import type { Code, Line, Place } from "../session/document";
import { append } from "../session/history";
import { type Recording, samePlace, shortName } from "../session/recording";
import { type Child, h, set } from "../ui/dom";
import { count, fileName } from "../ui/format";
import { dedent, highlight, insideStrings } from "../ui/highlight";
import { verdictMark } from "../ui/parts";

/** A longer stretch that no trace reached, such as a docstring, is left out. */
const LONGEST_GAP = 3;

export type SourceRow =
  | { kind: "heading"; name: string; file: string }
  | { kind: "gap"; lines: number }
  | { kind: "line"; number: number; text: string; quoted: boolean; line?: Line };

function rowsOf(lines: Line[], code: Code | undefined): SourceRow[] {
  const reached = new Map(lines.map((line) => [line.line, line]));
  const source = code?.source ?? lines.map(({ text }) => text);
  const quoted = insideStrings(source);
  const rows: SourceRow[] = [
    { kind: "heading", name: shortName(code?.qualname ?? lines[0].function), file: lines[0].file },
  ];
  let gap: SourceRow[] = [];
  const closeGap = () => {
    rows.push(...(gap.length > LONGEST_GAP ? [{ kind: "gap" as const, lines: gap.length }] : gap));
    gap = [];
  };
  dedent(source).forEach((text, at) => {
    const number = code ? code.first_line + at : lines[at].line;
    const line = reached.get(number);
    if (line) closeGap();
    if (line || text.trim()) {
      (line ? rows : gap).push({ kind: "line", number, text, quoted: quoted[at], line });
    }
  });
  closeGap();
  return rows;
}

/** Functions come in the order in which they were reached, a closure inside its owner. */
export function sourceRows(recording: Recording, lines: Line[]): SourceRow[] {
  const groups = new Map<Code | string, Line[]>();
  for (const line of lines) {
    append(groups, recording.outermost(line) ?? `${line.file} ${line.function}`, line);
  }
  const firstStep = (own: Line[]) =>
    own.reduce((first, { step }) => (step < 0 ? first : Math.min(first, step)), recording.length);
  return [...groups]
    .map(([home, own]) => ({ home, own, step: firstStep(own) }))
    .sort((a, b) => a.step - b.step)
    .flatMap(({ home, own }) => rowsOf(own, typeof home === "string" ? undefined : home));
}

export const lineOf = (row: SourceRow | undefined) => (row?.kind === "line" ? row.line : undefined);

export function rowAt(rows: SourceRow[], place: Place | undefined): number {
  return place ? rows.findIndex((row) => samePlace(lineOf(row) ?? NOWHERE, place)) : -1;
}

const NOWHERE = { file: "", line: -1 };

/** `remark` goes at the end of a line that has a verdict. */
export function sourceRow(row: SourceRow, remark?: (line: Line) => Child): HTMLElement {
  if (row.kind === "heading") {
    return h("div", "group", h("strong", "", row.name), h("span", "dim", fileName(row.file)));
  }
  if (row.kind === "gap") {
    return h("div", "line gap dim", `⋯ ${count(row.lines, "line")} not traced`);
  }
  const { line, number, text, quoted } = row;
  const element = h(
    "div",
    `line ${line?.verdict ?? "unreached"}`,
    verdictMark(line?.verdict),
    h("span", "lineno", number),
    h("span", "clip grow", quoted ? h("span", "string", text) : highlight(text)),
    line && remark?.(line),
  );
  return set(element, { title: line ? `${text.trim()}\n${line.reason}` : "Not traced" });
}
