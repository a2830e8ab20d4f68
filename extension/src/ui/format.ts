import type { Place } from "../session/document";

export const number = (value: number) => value.toLocaleString("en-US");

export function count(amount: number, noun: string): string {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function duration(seconds: number): string {
  const [scale, unit] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

/** A notebook cell's file has a made-up name that means nothing to its author. */
export function fileName(file: string): string {
  return /ipykernel_\d+[\\/]|^<ipython-input|^<cell/.test(file)
    ? "cell"
    : file.split(/[\\/]/).at(-1)!;
}

export const placeName = ({ file, line }: Place) => fileName(file) + (line ? `:${line}` : "");

const HUES = 6;

/** One of the `data-hue` values that theme.css has a colour for. */
export const hueOf = (index: number) => index % HUES;
