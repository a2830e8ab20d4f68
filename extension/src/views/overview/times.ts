/** Where the measured time went: by kind, and by line. */
import type { Context } from "../../context";
import type { LineTime, Shares, Times } from "../../session/document";
import { button, type Child, h, set } from "../../ui/dom";
import { duration, placeName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { bars, section, verdictMark } from "../../ui/parts";

const KINDS = ["native", "library", "python"] as const;
const MOST_LINES = 5;
/** A line with less of the running time than this gets no figure. */
const LEAST_SHARE = 0.005;

const total = (shares: Shares) => shares.native + shares.library + shares.python;

/** A bar of the three kinds, which is full at `whole` seconds. */
export function shareBar(shares: Shares, whole = total(shares)): HTMLElement {
  const part = (kind: (typeof KINDS)[number]) => {
    const element = h("span", kind);
    element.style.width = `${(100 * shares[kind]) / (whole || 1)}%`;
    return element;
  };
  return set(h("span", "shares", KINDS.map(part)), { "aria-hidden": true });
}

function inWords(shares: Shares): string {
  const spent = KINDS.filter((kind) => shares[kind] > 0);
  return spent.map((kind) => `${duration(shares[kind])} ${kind}`).join(", ");
}

/** The column beside the source. */
export function lineTimes(times: Times): (place: { file: string; line: number }) => Child {
  const key = ({ file, line }: { file: string; line: number }) => `${line} ${file}`;
  const byLine = new Map(times.beside.map((line) => [key(line), line]));
  const whole = total(times);
  return (place) => {
    const line = byLine.get(key(place));
    if (!line || total(line) < LEAST_SHARE * whole) return h("span", "line-time");
    const figure = h("span", "figure", duration(total(line)));
    return set(h("span", "line-time", figure, shareBar(line, whole)), { title: inWords(line) });
  };
}

/** It also has the lines that were never traced, such as a cell's plots. */
export function costliestLines(context: Context, times: Times): Child {
  const row = (line: LineTime) => {
    const tone = KINDS.reduce((most, kind) => (line[kind] > line[most] ? kind : most));
    const step = context.recording.verdictAt(line)?.step;
    const name = placeName(line);
    const pick = () => context.select({ step, place: line });
    const where = step === undefined ? h("span", "dim", name) : button("link", pick, name);
    const label = [verdictMark(tone), where, " ", h("span", "mono", highlight(line.text.trim()))];
    return { label, title: `${line.text.trim()}\n${inWords(line)}`, seconds: total(line), tone };
  };
  const lines = times.lines.filter((line) => total(line) >= 4 * LEAST_SHARE * total(times));
  const waited = `The program also waited ${duration(times.compile)} for the compiler.`;
  return (
    lines.length > 0 &&
    section(
      "Where the time went",
      bars(lines.slice(0, MOST_LINES).map(row)),
      times.compile > 0 && h("div", "dim", waited),
    )
  );
}

/** Code that began in NumPy and moved to its kernel has been timed both ways. */
export function estimates({ gains }: Times): Child {
  const entry = ({ before_s, after_s, unit, text, ...place }: Times["gains"][number]) => {
    const tone = before_s >= after_s ? "native" : "python";
    const subject = `The ${unit === "trip" ? "loop" : "code"} at ${placeName(place)} is `;
    const rates = `A ${unit} took ${duration(before_s)} in NumPy, and then ${duration(after_s)}.`;
    return h(
      "div",
      "entry",
      h("div", "", subject, h("strong", `gain ${tone}`, text)),
      h("div", "dim", rates),
    );
  };
  return gains.slice(0, 3).map(entry);
}
