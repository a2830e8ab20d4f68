/** Small pieces that several views show. */
import type { Context } from "../context";
import type { Advice, Kernel, Value, Verdict } from "../session/document";
import { button, type Child, clamp, h, set } from "./dom";
import { duration } from "./format";
import { highlight } from "./highlight";

export const VERDICTS: Record<Verdict, { name: string; meaning: string }> = {
  native: { name: "native", meaning: "Runs as machine code" },
  library: { name: "library", meaning: "Captured, and run by NumPy or another library" },
  folded: { name: "folded", meaning: "Worked out while compiling, so it costs nothing now" },
  python: { name: "Python", meaning: "Runs as plain Python" },
};

const IN_GRAPH = { name: "graph", meaning: "Captured in an FX graph, which the back end runs" };

export const verdictWords = ({ recording }: Context, verdict: Verdict) =>
  verdict === "library" && recording.isDynamo ? IN_GRAPH : VERDICTS[verdict];

/** A shape as well as a colour for each verdict. */
export function verdictMark(verdict: Verdict | undefined): HTMLElement {
  if (!verdict) return h("span", "mark");
  return set(h("span", `mark ${verdict}`), { role: "img", "aria-label": VERDICTS[verdict].name });
}

export function pane(title: string, classes: string, tools: Child, ...body: Child[]): HTMLElement {
  const head = h("div", "pane-head", h("span", "pane-title", title), tools);
  return set(h("section", `pane ${classes}`, head, body), { "aria-label": title });
}

export function section(title: string, ...body: Child[]): HTMLElement {
  const heading = set(h("div", "heading", title), { role: "heading", "aria-level": 3 });
  return set(h("div", "section", heading, body), { role: "group", "aria-label": title });
}

export function scroller(classes: string, ...children: Child[]): HTMLElement {
  return set(h("div", `scroll ${classes}`, children), { tabindex: 0 });
}

export function empty(title: string, ...explanation: Child[]): HTMLElement {
  return h("div", "empty", h("strong", "", title), h("div", "", explanation));
}

export const badge = (text: string, tone = "") => h("span", `badge ${tone}`, text);

/** A sentence in which `backticks` set off code. */
export function prose(text: string): Child[] {
  return text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", "", part) : part));
}

export function codeBlock(source: string): HTMLElement {
  const lines = source.replace(/^\n+/, "").trimEnd().split("\n");
  return h(
    "div",
    "block",
    lines.map((line) => [highlight(line), "\n"]),
  );
}

export function facts(...rows: ([term: string, ...description: Child[]] | false | "")[]) {
  const pair = ([term, ...description]: [string, ...Child[]]) => [
    h("dt", "", term),
    h("dd", "", description),
  ];
  return h(
    "dl",
    "facts",
    rows.map((row) => row && pair(row)),
  );
}

/** Goes to a step in the Steps view. Plain text where the step was not recorded. */
export function stepLink(context: Context, step: number, ...label: Child[]): HTMLElement {
  if (!context.recording.has(step)) return h("span", "", label);
  // What torch does on a line's behalf is shown at that line.
  const { recording } = context;
  const frame = () => (recording.isDynamo ? recording.usersFrame(step).frame : undefined);
  return button("link", () => context.select({ step, frame: frame() }, "steps"), label);
}

export function valueText({ kind, type, text, source }: Value, heldIn = ""): HTMLElement {
  const path = source && source !== heldIn && `${source}: `;
  if (kind === "module") return h("span", "value", path, h("span", "type", type));
  if (kind === "untracked") return h("span", "value dim", type);
  // A constant's text gives its type away.
  const typed = !(text && (kind === "constant" || text === type));
  return h(
    "span",
    "value",
    typed && h("span", "type", type),
    typed && text && " ",
    highlight(text),
  );
}

export function rewrite({ before, after }: Advice): Child {
  const side = (caption: string, tone: string, source: string) =>
    h("div", `side ${tone}`, h("div", "caption", caption), codeBlock(source));
  return (
    before &&
    after &&
    h(
      "div",
      "rewrite",
      side("− For example, instead of", "before", before),
      side("+ write", "after", after),
    )
  );
}

export interface Bar {
  label: Child;
  title?: string;
  seconds: number;
  tone: string;
}

export function bars(rows: Bar[]): HTMLElement {
  const longest = Math.max(...rows.map(({ seconds }) => seconds)) || 1;
  const row = ({ label, title, seconds, tone }: Bar) => {
    const bar = h("span", `bar ${tone}`);
    bar.style.width = `${clamp((seconds / longest) * 100, 0, 100)}%`;
    const name = set(h("span", "clip", label), { title });
    return [name, h("span", "", bar), h("span", "figure", duration(seconds))];
  };
  return h("div", "bars", rows.map(row));
}

export function kernelStatus({ native, cached, compile_s }: Kernel): Child[] {
  if (!native) return [badge("runs in NumPy", "library")];
  const status = cached ? badge("cache hit", "native") : badge("cache miss");
  return [status, h("span", "dim", ` ${cached ? "loaded" : "compiled"} in ${duration(compile_s)}`)];
}

export function autotuning({ timings, chosen }: Kernel): Child {
  const row = ([variant, seconds]: Kernel["timings"][number]) =>
    variant === chosen
      ? { label: h("strong", "", `${variant} ✓ chosen`), seconds, tone: "native" }
      : { label: variant, seconds, tone: "folded" };
  return timings.length > 0 && [h("div", "caption", "Autotuning"), bars(timings.map(row))];
}

/** Chooses among traces. Call the result's `update` with the selected one. */
export function traceChooser(context: Context, label: string, traces: number[]) {
  const { recording } = context;
  const options = traces.map((trace) => new Option(recording.traceLabel(trace), String(trace)));
  const element = set(h("select", "select", options), { "aria-label": label });
  element.addEventListener("change", () => {
    const trace = Number(element.value);
    // Its last step, where all of its graph and guards exist.
    const step = recording.sessionStep(trace, recording.traces[trace].steps.frame.length - 1);
    context.select({ trace, step });
  });
  return { element, update: (trace: number) => void (element.value = String(trace)) };
}
