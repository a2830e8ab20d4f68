/** Colours Python source, one line at a time. */
import { type Child, h } from "./dom";

const KEYWORDS = new Set(
  `and as assert async await break class continue def del elif else except finally for from global
  if import in is lambda nonlocal not or pass raise return try while with yield True False
  None`.split(/\s+/),
);
const LONGEST_LINE = 2000;
const TOKEN = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>[rbfuRBFU]{0,2}(?:""".*?(?:"""|$)|'''.*?(?:'''|$)|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?))/,
    /(?<number>\d[\w.]*(?:(?<=e)[+-]\d+)?)/,
    /(?<word>[\p{L}_][\p{L}\p{N}_]*)/u,
  ]
    .map((part) => part.source)
    .join("|"),
  "gu",
);

function classOf(token: RegExpExecArray, line: string): string | undefined {
  const kind = Object.keys(token.groups!).find((name) => token.groups![name] !== undefined);
  if (kind !== "word") return kind;
  if (KEYWORDS.has(token[0])) return "keyword";
  return line[token.index + token[0].length] === "(" ? "call" : undefined;
}

export function highlight(source: string): Child[] {
  const line = source.length > LONGEST_LINE ? `${source.slice(0, LONGEST_LINE)}…` : source;
  const parts: Child[] = [];
  let done = 0;
  for (const token of line.matchAll(TOKEN)) {
    const kind = classOf(token, line);
    if (!kind) continue;
    parts.push(line.slice(done, token.index), h("span", kind, token[0]));
    done = token.index + token[0].length;
  }
  return [...parts, line.slice(done)];
}

/** For each line, whether it begins inside a triple-quoted string. */
export function insideStrings(lines: string[]): boolean[] {
  let open = "";
  return lines.map((line) => {
    const inside = open !== "";
    for (const [quotes] of line.matchAll(/"""|'''/g)) {
      open = open === quotes ? "" : open || quotes;
    }
    return inside;
  });
}

/** The lines without the indentation that they share. */
export function dedent(lines: string[]): string[] {
  const indent = lines
    .filter((line) => line.trim())
    .reduce((least, line) => Math.min(least, line.search(/\S/)), Infinity);
  return lines.map((line) => line.slice(indent));
}
