/** Was compiling worth it, what should change first, and what happened to each line. */
import { type Context, selectedPlace, type View } from "../../context";
import type { Blocker, Line, Verdict } from "../../session/document";
import { shortName } from "../../session/recording";
import { columns } from "../../ui/columns";
import { button, type Child, fill, h, set } from "../../ui/dom";
import { count, duration, number, placeName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { icon } from "../../ui/icons";
import { paged, VirtualList } from "../../ui/list";
import * as parts from "../../ui/parts";
import { badge, prose, section, stepLink, verdictMark, verdictWords } from "../../ui/parts";
import { failureBanner } from "../failure";
import { lineOf, rowAt, type SourceRow, sourceRow, sourceRows } from "../source";
import { onsetBanner } from "../values/parts";
import { compileTimes } from "./compiles";
import { kernels, timeSpent, worth } from "./costs";
import { costliestLines, lineTimes } from "./times";

function blockerCard(context: Context, blocker: Blocker, rank: number): HTMLElement {
  const { step, kind } = blocker;
  const { times } = context.recording.views;
  const running = times && kind !== "recompile" ? times.native + times.library + times.python : 0;
  const cost = [
    blocker.count > 1 && `${number(blocker.count)}×`,
    blocker.seconds > 0 && duration(blocker.seconds),
    running > 0 && `${Math.round((100 * blocker.seconds) / running)}%`,
  ];
  const view = kind === "break" ? "breaks" : kind === "recompile" ? "guards" : undefined;
  const show = (where?: typeof view) => context.select({ step, place: blocker }, where);
  const text = context.recording.textAt(blocker).trim();
  const summary = h(
    "summary",
    "",
    h("span", "rank", rank + 1),
    h("strong", "", prose(blocker.title)),
    h("span", "figure dim", cost.filter(Boolean).join(" · ")),
    h(
      "span",
      "excerpt",
      text && h("span", "mono clip grow", h("span", "lineno", blocker.line), highlight(text)),
      blocker.code && badge(blocker.code, "python"),
    ),
  );
  summary.addEventListener("click", () => show());
  const example = parts.rewrite(blocker);
  const card = h(
    "details",
    "card",
    summary,
    h("p", "lines", prose(blocker.reason)),
    blocker.hint && h("p", "hint lines", prose(blocker.hint)),
    // Folded where it would push the other blockers out of sight.
    example && context.recording.views.blockers.length > 1
      ? h("details", "example", h("summary", "", "A rewrite that works"), example)
      : example,
    h(
      "div",
      "flow",
      stepLink(context, step, `${shortName(blocker.function)}, ${placeName(blocker)}`),
      view &&
        button("link", () => show(view), kind === "break" ? "Why it broke" : "Why it recompiled"),
    ),
  );
  card.open = rank === 0;
  return card;
}

function advice(context: Context): HTMLElement {
  const { document, views } = context.recording;
  const { blockers, minor_blockers = [], summary, failure, times, all_clear } = views;
  const failed = failure ?? (document.version === 1 ? document.error : null);
  const whole = !failed && (times || (summary.graphs > 0 && summary.notices.length === 0));
  const verdict = whole
    ? h("div", "all-clear native", icon("check"), all_clear ?? "Nothing worth changing.")
    : h("div", "dim", failed ? "The failure above." : "No advice was recorded.");
  const entry = (each: Blocker) =>
    h("div", "entry", stepLink(context, each.step, placeName(each)), " ", prose(each.reason));
  const minor = h(
    "details",
    "example dim",
    h("summary", "", `${count(minor_blockers.length, "thing")} that cost under 2%, or 1 ms`),
    paged(minor_blockers, entry, 6),
  );
  return section(
    "What to change first",
    blockers.length
      ? paged(blockers, (each, rank) => blockerCard(context, each, rank), 6)
      : verdict,
    minor_blockers.length > 0 && minor,
  );
}

function notes({ recording }: Context): Child {
  const told = recording.traces
    .flatMap((trace) => trace.notes)
    .filter(({ kind }) => ["background", "callback", "loop", "objects", "restart"].includes(kind));
  const distinct = [...new Map(told.map((note) => [placeName(note) + note.text, note])).values()];
  const entry = (note: (typeof told)[number]) =>
    h("div", "entry", h("span", "dim", `${placeName(note)} · `), prose(note.text));
  return (
    distinct.length > 0 &&
    section("Loops, callbacks, moves and restarts", paged(distinct, entry, 5))
  );
}

/** Without `watch`, the processor's flags tell that a NaN was made, but not where. */
function flagNotice({ recording }: Context): Child {
  const { flags } = recording.views;
  const how =
    "To find the line, the trip and the operands, run it again with `%%jit --watch` or `watch=True`.";
  const told = flags.slice(0, 3).map((flag) => [prose(flag.text), ` (${placeName(flag)}). `]);
  const notice = h("div", "notices", told, prose(how));
  return flags.length > 0 && set(notice, { role: "group", "aria-label": "Floating-point flags" });
}

function legend(context: Context, lines: Line[]): HTMLElement {
  const entry = (verdict: Verdict) => {
    const amount = lines.filter((line) => line.verdict === verdict).length;
    const { name, meaning } = verdictWords(context, verdict);
    const mark = set(verdictMark(verdict), { "aria-hidden": true });
    return amount > 0 && set(h("span", "", mark, `${number(amount)} ${name}`), { title: meaning });
  };
  return h("span", "legend", (["native", "python", "library", "folded"] as const).map(entry));
}

function verdictLabel(context: Context, { code, verdict }: Line): Child {
  return code ? badge(code, "python") : h("span", "verdict", verdictWords(context, verdict).name);
}

function explanation(context: Context, line: Line | undefined): Child {
  if (!line) return h("span", "dim", "Pick a line to see why.");
  const { name, meaning } = verdictWords(context, line.verdict);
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
  const { lines, summary, times } = recording.views;
  const timeOf = times && lineTimes(times);
  const rows = sourceRows(recording, lines);
  const pick = (row: SourceRow, view?: "steps") => {
    const line = lineOf(row);
    if (line) context.select({ step: line.step, place: line }, view);
  };
  const list = new VirtualList<SourceRow>({
    label: "Lines",
    classes: "mono",
    row: (row) => sourceRow(row, (line) => [verdictLabel(context, line), timeOf?.(line)]),
    pick: (row) => pick(row),
    open: (row) => pick(row, "steps"),
  });
  const why = set(h("div", "strip flow"), { role: "group", "aria-label": "Why" });
  const element = h(
    "div",
    "overview",
    failureBanner(context),
    onsetBanner(context) ?? flagNotice(context),
    summary.notices.length > 0 &&
      h(
        "div",
        "notices",
        paged(summary.notices, (text) => h("div", "", prose(text)), 3),
      ),
    columns(
      "",
      parts.pane("What happened to each line", "", legend(context, lines), list.element, why),
      parts.scroller(
        "padded",
        recording.document.benchmark || times?.gains.length
          ? [worth(context), advice(context)]
          : [advice(context), !recording.isDynamo && worth(context)],
        times && costliestLines(context, times),
        compileTimes(context),
        !times && timeSpent(context),
        kernels(context),
        notes(context),
      ),
    ),
  );
  return {
    element,
    update(selection) {
      const place = selection.initial ? undefined : selectedPlace(recording, selection);
      const index = rowAt(rows, place);
      list.show(rows, index);
      fill(why, explanation(context, lineOf(rows[index])));
    },
  };
}
