/** Was compiling worth it, what should change first, and what happened to each line. */
import { type Context, selectedPlace, type View } from "../context";
import type { Benchmark, Blocker, Line, Verdict } from "../session/document";
import { samePlace, shortName } from "../session/recording";
import { button, type Child, fill, h, set } from "../ui/dom";
import { count, duration, fileName, number, placeName } from "../ui/format";
import { dedent, highlight } from "../ui/highlight";
import { paged, VirtualList } from "../ui/list";
import * as parts from "../ui/parts";
import { badge, prose, section, stepLink, VERDICTS, verdictMark } from "../ui/parts";
import { failureBanner } from "./failure";

const MOST_PARTS = 8;

function payoff({ plain_s, compiled_s, compile_s, break_even_calls }: Benchmark): Child[] {
  const gain = plain_s / compiled_s;
  const factor = number(Number(Math.max(gain, 1 / gain).toPrecision(3)));
  const repaid =
    break_even_calls === null
      ? "is never repaid"
      : `is repaid after ${count(Math.ceil(break_even_calls), "call")}`;
  return [
    h("div", "", h("span", "big", `${factor}× ${gain >= 1 ? "faster" : "slower"}`)),
    h("p", "", `Compiling took ${duration(compile_s)}, which ${repaid}.`),
    parts.bars([
      { label: "plain", seconds: plain_s, tone: "folded" },
      { label: "compiled", seconds: compiled_s, tone: gain >= 1 ? "native" : "python" },
    ]),
  ];
}

function timeSpent({ parts: all }: Benchmark): Child {
  const rows = all
    .toSorted((a, b) => b.seconds - a.seconds)
    .slice(0, MOST_PARTS)
    .map((part) => {
      const tone = part.kind === "kernel" ? "native" : part.kind;
      const place = h("span", "dim", ` ${placeName(part)}`);
      return { label: [verdictMark(tone), part.name, place], seconds: part.seconds, tone };
    });
  return rows.length > 0 && [h("div", "caption", "Where a compiled call goes"), parts.bars(rows)];
}

function worth({ recording }: Context): HTMLElement {
  const { benchmark } = recording.document;
  const how =
    "Not measured. `%%jit --bench` or `tracelab.benchmark(fn, *args)` times it both ways.";
  return section(
    "Was compiling worth it?",
    benchmark ? [payoff(benchmark), timeSpent(benchmark)] : h("p", "dim", prose(how)),
  );
}

function blockerCard(context: Context, blocker: Blocker, rank: number): HTMLElement {
  const { step, kind } = blocker;
  const cost = [blocker.seconds > 0 && duration(blocker.seconds), `${number(blocker.count)}×`];
  const view = kind === "break" ? "breaks" : kind === "recompile" ? "guards" : undefined;
  const why = () => context.select({ step, place: blocker }, view);
  const card = h(
    "details",
    "card",
    h(
      "summary",
      "",
      h("span", "rank", rank + 1),
      h("strong", "grow", prose(blocker.title)),
      blocker.code && badge(blocker.code, "python"),
      h("span", "figure dim", cost.filter(Boolean).join(" · ")),
    ),
    h("p", "", prose(blocker.reason)),
    blocker.hint && h("p", "hint", prose(blocker.hint)),
    parts.rewrite(blocker),
    h(
      "div",
      "flow",
      stepLink(context, step, `${shortName(blocker.function)}, ${placeName(blocker)}`),
      view && button("link", why, kind === "break" ? "Why it broke" : "Why it recompiled"),
    ),
  );
  card.open = rank === 0;
  return card;
}

function advice(context: Context): HTMLElement {
  const { blockers, summary, failure } = context.recording.views;
  const whole = summary.graphs > 0 && !failure && summary.notices.length === 0;
  return section(
    "What to change first",
    paged(blockers, (blocker, rank) => blockerCard(context, blocker, rank), 20),
    blockers.length === 0 &&
      h(
        "p",
        "dim",
        whole ? "Nothing: no break, fallback or recompile." : "No advice was recorded.",
      ),
  );
}

function kernels(context: Context): Child {
  const { traces, views } = context.recording;
  const all = traces.flatMap((trace, index) =>
    trace.kernels.map((kernel) => ({ kernel, trace: index })),
  );
  const entry = ({ kernel, trace }: (typeof all)[number]) => {
    const step = context.recording.sessionStep(trace, 0);
    const open = () => context.select({ trace, step, listing: `kernel ${kernel.name}` }, "code");
    return h(
      "div",
      "entry",
      h(
        "div",
        "flow",
        button("link mono", open, kernel.name),
        h("span", "", parts.kernelStatus(kernel)),
      ),
      kernel.reason && h("div", "dim", prose(kernel.reason)),
      parts.autotuning(kernel),
    );
  };
  const { cache_hits, cache_misses } = views.summary;
  const cache = `Disk cache: ${count(cache_hits, "hit")}, ${number(cache_misses)} missed.`;
  return all.length > 0 && section("Kernels", h("p", "dim", cache), paged(all, entry, 5));
}

function notes({ recording }: Context): Child {
  const told = recording.traces
    .flatMap((trace) => trace.notes)
    .filter(({ kind }) => kind === "loop" || kind === "restart");
  const distinct = [...new Map(told.map((note) => [placeName(note) + note.text, note])).values()];
  const entry = (note: (typeof told)[number]) =>
    h("div", "entry", h("span", "dim", `${placeName(note)} `), prose(note.text));
  return distinct.length > 0 && section("Loops and restarts", paged(distinct, entry, 5));
}

function legend(lines: Line[]): HTMLElement {
  const entry = (verdict: Verdict) => {
    const amount = lines.filter((line) => line.verdict === verdict).length;
    const { name, meaning } = VERDICTS[verdict];
    const mark = set(verdictMark(verdict), { "aria-hidden": true });
    return amount > 0 && set(h("span", "", mark, `${number(amount)} ${name}`), { title: meaning });
  };
  return h("span", "legend", (Object.keys(VERDICTS) as Verdict[]).map(entry));
}

type Row = { line: Line; heading: boolean; text: string };

/** Lines under the names of their functions, each run of them without its common indentation. */
function rowsOf(lines: Line[]): Row[] {
  const runs: Line[][] = [];
  for (const line of lines) {
    const last = runs.at(-1)?.[0];
    if (last?.function === line.function && last.file === line.file) runs.at(-1)!.push(line);
    else runs.push([line]);
  }
  return runs.flatMap((run) => [
    { line: run[0], heading: true, text: "" },
    ...dedent(run.map(({ text }) => text)).map((text, at) => ({
      line: run[at],
      heading: false,
      text,
    })),
  ]);
}

function lineRow({ line, heading, text }: Row): HTMLElement {
  if (heading) {
    const file = h("span", "dim", fileName(line.file));
    return h("div", "group", h("strong", "", shortName(line.function)), file);
  }
  return h(
    "div",
    `line ${line.verdict}`,
    verdictMark(line.verdict),
    h("span", "lineno", line.line),
    h("span", "clip grow", highlight(text)),
    line.code ? badge(line.code, "python") : h("span", "verdict", VERDICTS[line.verdict].name),
  );
}

function explanation(context: Context, line: Line | undefined): Child {
  if (!line) return h("span", "dim", "Pick a line to see why.");
  const { name, meaning } = VERDICTS[line.verdict];
  const target = { step: line.step, place: line };
  const captured = line.verdict === "native" || line.verdict === "library";
  return [
    h(
      "span",
      "grow",
      h("strong", "", `Line ${line.line}, ${name}. `),
      prose(line.reason || meaning),
    ),
    line.code && button("link", () => context.select(target, "breaks"), "Why it broke"),
    captured && button("link", () => context.select(target, "code"), "What runs"),
    context.recording.has(line.step) && stepLink(context, line.step, "Step here"),
  ];
}

export function overview(context: Context): View {
  const { recording } = context;
  const { lines, summary } = recording.views;
  const rows = rowsOf(lines);
  const list = new VirtualList<Row>({
    label: "Lines",
    classes: "mono",
    row: lineRow,
    pick: ({ line }) => context.select({ step: line.step, place: line }),
    open: ({ line }) => context.select({ step: line.step, place: line }, "steps"),
  });
  const why = set(h("div", "strip flow"), { role: "group", "aria-label": "Why" });
  const element = h(
    "div",
    "overview",
    failureBanner(context),
    summary.notices.length > 0 &&
      h(
        "div",
        "notices",
        paged(summary.notices, (text) => h("div", "", prose(text)), 3),
      ),
    h(
      "div",
      "split",
      parts.pane("What happened to each line", "", legend(lines), list.element, why),
      parts.scroller(
        "padded",
        recording.document.benchmark
          ? [worth(context), advice(context)]
          : [advice(context), worth(context)],
        kernels(context),
        notes(context),
      ),
    ),
  );
  return {
    element,
    update(selection) {
      const place = selection.initial ? undefined : selectedPlace(recording, selection);
      const index = place
        ? rows.findIndex((row) => !row.heading && samePlace(row.line, place))
        : -1;
      list.show(rows, index);
      fill(why, explanation(context, rows[index]?.line));
    },
  };
}
