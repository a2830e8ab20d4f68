/** Why it broke here, a rewrite that works, and where tracing resumed. */
import { type Context, selectedPlace, type Selection, type View } from "../context";
import type { BreakGroup } from "../session/document";
import { isDynamo, samePlace, shortName } from "../session/recording";
import { columns } from "../ui/columns";
import { button, type Child, fill, h, set } from "../ui/dom";
import { count, duration, number, placeName } from "../ui/format";
import { highlight } from "../ui/highlight";
import { paged, VirtualList } from "../ui/list";
import {
  badge,
  empty,
  facts,
  pane,
  prose,
  rewrite,
  scroller,
  section,
  stepLink,
} from "../ui/parts";

function groupRow(group: BreakGroup): HTMLElement {
  const where = `${shortName(group.function)}, ${placeName(group)}`;
  return h(
    "div",
    "stacked",
    h("div", "", badge(group.code, "python"), h("strong", "clip", prose(group.title))),
    h("div", "dim", h("span", "clip", group.reason.split("\n")[0].replaceAll("`", ""))),
    h("div", "dim", h("span", "clip grow", where), h("span", "figure", `${number(group.hits)}×`)),
  );
}

function callStack(context: Context, group: BreakGroup): HTMLElement {
  const { recording } = context;
  const position = recording.has(group.step) ? recording.at(group.step) : undefined;
  const chain = position ? recording.history(position.trace).chain(position.local) : [];
  const entry = ([name, file, line]: BreakGroup["stack"][number], depth: number) => {
    const place = { file, line };
    const open = () =>
      context.select({ step: group.step, frame: chain[depth]?.frame, place }, "steps");
    return button(
      "frame",
      open,
      h("span", "", h("strong", "", shortName(name)), h("span", "dim", ` ${placeName(place)}`)),
      h("span", "mono clip", highlight(recording.textAt(place).trim())),
    );
  };
  return section("Call stack", h("div", "frames", paged(group.stack, entry)));
}

function detail(context: Context, group: BreakGroup): Child[] {
  const { resumed, occurrences, step } = group;
  const { trace, index } = occurrences[0];
  const byDynamo = isDynamo(context.recording.traces[trace]);
  const hints = group.hint.split("\n").map((hint) => h("p", "hint", prose(hint)));
  const showResumeCode = () => context.select({ trace, step, listing: `resume ${index}` }, "code");
  const occurrence = (each: (typeof occurrences)[number]) =>
    stepLink(context, each.step, `step ${each.step}`);
  return [
    h("div", "flow", badge(group.code, "python"), h("strong", "title", prose(group.title))),
    h("p", "lines", prose(group.reason)),
    facts(
      ["Where", stepLink(context, step, `${shortName(group.function)}, ${placeName(group)}`)],
      group.value && [byDynamo ? "Context" : "Value to blame", h("code", "", group.value)],
      [
        "Resumed",
        h(
          "span",
          "flow",
          resumed
            ? stepLink(
                context,
                resumed.step,
                `${shortName(resumed.function)}, ${placeName(resumed)}`,
              )
            : "Nothing was traced after it",
          group.resume_code && button("link", showResumeCode, "Resume bytecode"),
        ),
      ],
      !byDynamo && [
        "Ran",
        count(group.hits, "time"),
        group.seconds > 0 && `, for ${duration(group.seconds)}`,
      ],
      occurrences.length > 1 && ["Traced at", h("span", "flow", paged(occurrences, occurrence, 8))],
    ),
    callStack(context, group),
    group.hint && section("What to do", hints, rewrite(group)),
  ];
}

/** The frames that Dynamo left to Python. */
function skippedFrames(context: Context): Child {
  const { traces } = context.recording;
  const entries = traces.flatMap((trace, index) =>
    (isDynamo(trace) && !trace.entry ? trace.notes : [])
      .filter(({ kind }) => kind === "plain" || kind === "limit")
      .map((note) => ({ index, note })),
  );
  const entry = ({ index, note }: (typeof entries)[number]) => {
    const step = context.recording.sessionStep(index, 0);
    const name = `${shortName(traces[index].function)}, ${placeName(note)}`;
    return h("div", "entry", stepLink(context, step, name), h("div", "dim", prose(note.text)));
  };
  return entries.length > 0 && section("Skipped frames", paged(entries, entry, 6));
}

function withoutBreaks({ recording }: Context): HTMLElement {
  const { summary, failure, blockers } = recording.views;
  const uncompiled = blockers.filter(({ kind }) => kind === "plain").map(({ reason }) => reason);
  const caveats = [...new Set([...summary.notices, ...uncompiled])];
  if (caveats.length) {
    const lines = paged(caveats, (text) => h("div", "", prose(text)), 5);
    return empty("No break was recorded, but not everything was traced", lines);
  }
  return failure
    ? empty("No graph breaks before the failure")
    : empty("No graph breaks", "Everything that ran was captured.");
}

export function breaks(context: Context): View {
  const { recording } = context;
  const groups = recording.views.breaks;
  const skipped = skippedFrames(context);
  if (!groups.length) {
    return { element: skipped ? scroller("padded", skipped) : withoutBreaks(context), update() {} };
  }
  const list = new VirtualList<BreakGroup>({
    label: "Breaks",
    rowHeight: 64,
    row: groupRow,
    pick: ({ step }, group) => context.select({ step, group }),
    open: ({ step }) => context.select({ step }, "steps"),
  });
  const details = set(scroller("padded"), { role: "group", "aria-label": "Break" });
  let shown = -1;

  function selected(selection: Selection): number {
    const place = selectedPlace(recording, selection);
    const candidates = [
      selection.group ?? -1,
      groups.findIndex(({ occurrences }) =>
        occurrences.some(({ step }) => step === selection.step),
      ),
      groups.findIndex((group) => place && samePlace(group, place)),
      shown,
    ];
    return candidates.find((index) => index in groups) ?? 0;
  }

  return {
    element: columns(
      "master",
      pane(count(groups.length, "cause"), "", null, list.element),
      details,
    ),
    update(selection) {
      const index = selected(selection);
      list.show(groups, index);
      if (index !== shown) fill(details, detail(context, groups[index]), skipped);
      shown = index;
    },
  };
}
