/** How long `torch.compile` took over each frame, costliest first. */
import type { Context } from "../../context";
import { type Child, h } from "../../ui/dom";
import { duration } from "../../ui/format";
import { bars, section, stepLink } from "../../ui/parts";

const MOST_FRAMES = 8;

const total = (seconds: number[]) => seconds.reduce((sum, each) => sum + each, 0);

export function compileTimes(context: Context): Child {
  const { recording } = context;
  const frames = recording.traces
    .map(({ phases = [] }, trace) => ({ trace, phases, seconds: total(phases.map(([, s]) => s)) }))
    .filter(({ phases }) => phases.length)
    .sort((a, b) => b.seconds - a.seconds);
  if (!frames.length) return null;
  const split = (phases: [string, number][]) =>
    [...new Set(phases.map(([name]) => name))]
      .map(
        (name) => [name, total(phases.filter(([own]) => own === name).map(([, s]) => s))] as const,
      )
      .map(([name, seconds]) => `${name} ${duration(seconds)}`)
      .join(" · ");
  const rows = frames.slice(0, MOST_FRAMES).map(({ trace, phases, seconds }) => ({
    label: stepLink(context, recording.sessionStep(trace, 0), recording.traceLabel(trace)),
    title: `${recording.traceLabel(trace)}: ${split(phases)}`,
    seconds,
    tone: recording.traces[trace].entry ? "library" : "python",
  }));
  const rest = frames.slice(MOST_FRAMES).map(({ seconds }) => seconds);
  const others = { label: `${rest.length} more`, seconds: total(rest), tone: "folded" };
  return section(
    "Compile time by frame",
    bars(rest.length ? [...rows, others] : rows),
    h("div", "dim", split(frames.flatMap(({ phases }) => phases))),
  );
}
