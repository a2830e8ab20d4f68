import type { Place } from "../session/document";

export const number = (value: number) => value.toLocaleString("en-US");

export function count(amount: number, noun: string): string {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function duration(seconds: number): string {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

/** A number of the user's, to a few digits. */
export function figure(value: number, digits = 4): string {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e9) return String(value);
  return size < 1e-3 || size >= 1e6
    ? value.toExponential(digits - 1).replace(/\.?0+e/, "e")
    : String(Number(value.toPrecision(digits)));
}

/** By file. Each kernel makes up names of its own, so all sessions on a page can share this. */
export const cellNumbers = new Map<string, number>();

/** A notebook cell's file has a made-up name that means nothing to its author. */
export function fileName(file: string): string {
  if (cellNumbers.has(file)) return `cell [${cellNumbers.get(file)}]`;
  return /ipykernel_\d+[\\/]|^<ipython-input|^<cell/.test(file)
    ? "cell"
    : file.split(/[\\/]/).at(-1)!;
}

export const placeName = ({ file, line }: Place) => fileName(file) + (line ? `:${line}` : "");

const HUES = 6;

/** One of the `data-hue` values that theme.css has a colour for. */
export const hueOf = (index: number) => index % HUES;
