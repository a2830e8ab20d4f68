/** What compiling gained and cost: the benchmark, the kernels and the disk cache. */
import type { Context } from "../../context";
import type { Benchmark, Kernel } from "../../session/document";
import { append } from "../../session/history";
import { button, type Child, h } from "../../ui/dom";
import { count, duration, number, placeName } from "../../ui/format";
import { paged } from "../../ui/list";
import { autotuning, bars, kernelStatus, prose, section, verdictMark } from "../../ui/parts";
import { estimates } from "./times";

const MOST_PARTS = 6;

function payoff({ plain_s, compiled_s, compile_s, break_even_calls }: Benchmark): Child {
  const gain = plain_s / compiled_s;
  const factor = number(Number(Math.max(gain, 1 / gain).toPrecision(3)));
  const tone = gain >= 1 ? "native" : "python";
  const repaid =
    break_even_calls === null
      ? "is never repaid"
      : `is repaid after ${count(Math.ceil(break_even_calls), "call")}`;
  return [
    h(
      "div",
      "payoff",
      h("span", `big ${tone}`, `${factor}× ${gain >= 1 ? "faster" : "slower"}`),
      bars([
        { label: "plain", seconds: plain_s, tone: "folded" },
        { label: "compiled", seconds: compiled_s, tone },
      ]),
    ),
    h("div", "dim", `Compiling took ${duration(compile_s)}, which ${repaid}.`),
  ];
}

export function worth({ recording }: Context): HTMLElement {
  const { benchmark } = recording.document;
  const { times } = recording.views;
  const how = "`%%jit --bench` or `tracelab.benchmark(fn, *args)` times it both ways.";
  const guess = times?.gains.length
    ? [estimates(times), h("div", "dim", prose(how))]
    : h("div", "dim", prose(`Not measured. ${how}`));
  return section("Was compiling worth it?", benchmark ? payoff(benchmark) : guess);
}

export function timeSpent(context: Context): Child {
  const all = context.recording.document.benchmark?.parts.toSorted((a, b) => b.seconds - a.seconds);
  if (!all?.length) return null;
  const rows = all.slice(0, MOST_PARTS).map((part) => {
    const tone = part.kind === "kernel" ? "native" : part.kind;
    const pick = () =>
      context.select({ step: context.recording.verdictAt(part)?.step, place: part });
    const place = part.line > 0 && [button("link", pick, `line ${part.line}`), " "];
    const label: Child = [verdictMark(tone), place, part.name];
    return { label, title: `${part.name}, ${placeName(part)}`, seconds: part.seconds, tone };
  });
  const rest = all.slice(MOST_PARTS).reduce((sum, { seconds }) => sum + seconds, 0);
  const label = [verdictMark(undefined), `${all.length - MOST_PARTS} more`];
  const others = all.length > MOST_PARTS ? [{ label, seconds: rest, tone: "folded" }] : [];
  return section("Where a compiled call goes", bars([...rows, ...others]));
}

interface Placed {
  kernel: Kernel;
  trace: number;
}

function kernelEntry(context: Context, { kernel, trace }: Placed): HTMLElement {
  const { recording } = context;
  const { nodes } = recording.history(trace);
  const first = kernel.nodes.map((id) => nodes.get(id)).find((node) => node?.line);
  const step = recording.sessionStep(trace, first?.step ?? 0);
  const open = () => context.select({ trace, step, listing: `kernel ${kernel.name}` }, "code");
  const where = [recording.traces.length > 1 && `#${trace}`, first && `line ${first.line}`];
  return h(
    "div",
    "entry",
    h(
      "div",
      "flow",
      button("link mono", open, kernel.name),
      h("span", "dim grow", where.filter(Boolean).join(" · ")),
      h("span", "", kernelStatus(kernel)),
    ),
    kernel.reason && h("div", "dim", prose(kernel.reason)),
    autotuning(kernel),
  );
}

export function kernels(context: Context): Child {
  const byProcess = new Map<string, Placed[]>();
  context.recording.traces.forEach(({ kernels, process }, trace) => {
    for (const kernel of kernels) {
      // Stretches that were left to NumPy have their reason on their line.
      if (kernel.native || kernel.timings.length) append(byProcess, process, { kernel, trace });
    }
  });
  const group = ([process, all]: [string, Placed[]]) => {
    const native = all.filter(({ kernel }) => kernel.native);
    const hits = native.filter(({ kernel }) => kernel.cached).length;
    const cache = `Disk cache: ${count(hits, "hit")}, ${number(native.length - hits)} missed`;
    return [
      h("div", "caption", byProcess.size > 1 && [h("strong", "", process), " · "], cache),
      paged(all, (each) => kernelEntry(context, each), 5),
    ];
  };
  return byProcess.size > 0 && section("Kernels", paged([...byProcess], group, 8));
}
