/** The debugger: source, bytecode and state of one frame of the live chain. */
import type { Context, Selection, View } from "../../context";
import type { Code, Instruction, Place } from "../../session/document";
import type { LiveFrame } from "../../session/history";
import { isHelper, samePlace, type StepTest } from "../../session/recording";
import { columns } from "../../ui/columns";
import { button, fill, h, set } from "../../ui/dom";
import { fileName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { ROW_HEIGHT, VirtualList } from "../../ui/list";
import { empty, pane } from "../../ui/parts";
import { failureBanner } from "../failure";
import { type Annotations, annotations, type SourceLine, sourceLines, sourceRow } from "./source";
import { realValues, statePane } from "./state";

const MOST_CRUMBS = 12;
const ENOUGH_TO_SEE = 48;

/** Goes to the first step that passes the test: in the shown frame if it has one, else the next. */
function goTo(shown: Context, frame: number, test: StepTest, place?: Place): void {
  const context = shown.traced ?? shown; // The real frames have no other step to go to.
  const { recording } = context;
  if (!recording.length) return;
  const { trace, step } = context.selection();
  const own = shown.traced ? [] : recording.history(trace).steps(frame);
  const target =
    own.map((local) => recording.sessionStep(trace, local)).find((at) => test(recording.at(at))) ??
    recording.cycle(step, 1, test);
  if (target >= 0) context.select({ step: target, place });
}

function crumbs(
  context: Context,
  { trace, step }: Selection,
  chain: LiveFrame[],
  shown: LiveFrame,
) {
  const crumb = ({ frame, instruction }: LiveFrame) => {
    const code = context.recording.codeOf(trace, frame);
    const line = code.instructions[instruction]?.[3];
    const pick = () =>
      context.select({ step, frame, place: line ? { file: code.file, line } : undefined });
    const element = button(
      isHelper(code) ? "crumb dim" : "crumb",
      pick,
      context.recording.frameName(trace, frame),
      line ? h("span", "dim", `:${line}`) : "",
    );
    return set(element, { "aria-current": frame === shown.frame, title: code.qualname });
  };
  // Of a run of a library's frames only the innermost is shown, until one of them is chosen.
  const inLibrary = (live?: LiveFrame) =>
    live && isHelper(context.recording.codeOf(trace, live.frame));
  const isOpen = inLibrary(shown) && shown !== chain.at(-1);
  const kept = chain.filter((live, at) => isOpen || !inLibrary(live) || !inLibrary(chain[at + 1]));
  const folded = (live: LiveFrame) => {
    const first = chain.indexOf(kept[kept.indexOf(live) - 1]) + 1;
    const hidden = chain.indexOf(live) - first;
    const unfold = () => context.select({ step, frame: chain[first].frame });
    return hidden > 0 && button("crumb dim", unfold, `${hidden} folded`);
  };
  // A deep recursion shows the frames around the chosen one.
  const end = Math.min(kept.length, Math.max(MOST_CRUMBS, kept.indexOf(shown) + 2));
  const start = Math.max(0, end - MOST_CRUMBS);
  const more = (frames: number) => frames > 0 && h("span", "crumb dim", `${frames} more`);
  const listed = kept.slice(start, end).map((live) => [folded(live), crumb(live)]);
  return [more(start), listed, more(kept.length - end)];
}

/** Scrolls a long line sideways, but only if the marked expression begins out of sight. */
function revealExpression(list: HTMLElement): void {
  const mark = list.querySelector(".tl-expression")?.getBoundingClientRect();
  const start = mark ? mark.left - list.getBoundingClientRect().left + list.scrollLeft : 0;
  list.scrollLeft = start > list.clientWidth - ENOUGH_TO_SEE ? start - list.clientWidth / 2 : 0;
}

export function steps(context: Context): View {
  const { recording } = context;
  let shown: { frame: number; code: Code; lines: SourceLine[] } | undefined;
  let notes: Annotations = { values: new Map() };

  const source = new VirtualList<SourceLine>({
    label: "Source",
    classes: "mono wide-rows",
    row: (line) => sourceRow(recording, line, notes),
    pick: (line) => goTo(context, shown!.frame, (position) => samePlace(position, line), line),
  });
  const bytecode = new VirtualList<Instruction>({
    label: "Bytecode",
    classes: "mono",
    row([offset, opname, argrepr, line], index) {
      const starts = line > 0 && line !== shown!.code.instructions[index - 1]?.[3];
      const row = h(
        "div",
        starts ? "line starts" : "line",
        h("span", "lineno", starts && line),
        h("span", "clip", h("span", "opname", opname), " ", highlight(argrepr)),
      );
      return set(row, { title: `${offset}: ${opname} ${argrepr}` });
    },
    pick: (wanted) => goTo(context, shown!.frame, ({ instruction }) => instruction === wanted),
  });
  const state = statePane(context);
  const callStack = set(h("nav", "crumbs grow"), { "aria-label": "Call stack" });
  const file = h("span", "dim wide");
  const missing = empty("No source", "Python could not find the text of this function.");
  const head = h("div", "pane-head", callStack, file);
  const sourcePane = set(h("section", "pane source", head, missing, source.element), {
    "aria-label": "Source",
  });
  const element = h(
    "div",
    "steps",
    failureBanner(context.traced ?? context, context.traced ? "real" : "traced"),
    columns(
      "panes",
      columns("program", sourcePane, pane("Bytecode", "bytecode", null, bytecode.element)),
      pane(
        "State",
        "",
        h("span", "dim", context.traced ? "real, at the failure" : "traced, before this step"),
        state.element,
      ),
    ),
  );

  // Stacked above the bytecode, the source takes no more room than the longest function needs.
  const longest = recording.document.codes.reduce(
    (most, { source }) => Math.max(most, source.length),
    3,
  );
  element.style.setProperty("--tl-source", `${(longest + 2) * ROW_HEIGHT}px`);

  return {
    element,
    update(selection) {
      const { trace, local, frame } = recording.at(selection.step);
      const chain = recording.history(trace).chain(local);
      const live = chain.find((each) => each.frame === (selection.frame ?? frame)) ?? chain.at(-1)!;
      const code = recording.codeOf(trace, live.frame);
      const lines = code === shown?.code ? shown.lines : sourceLines(recording.enclosing(code));
      shown = { frame: live.frame, code, lines };
      const line = code.instructions[live.instruction]?.[3] || code.first_line;
      // Where there are real frames, the traced step of the same instruction need not have failed.
      const hasFailed = selection.step === recording.views.failure?.step && !recording.real;
      element.classList.toggle("tl-failed", hasFailed);
      missing.hidden = lines.length > 0;
      fill(callStack, crumbs(context, selection, chain, live));
      fill(set(file, { title: code.file }), fileName(code.file));
      notes = annotations(
        recording.history(trace),
        code,
        live,
        local,
        realValues(context, trace, local),
      );
      if (context.traced) notes.values.clear(); // Real frames do not say which line set what.
      source.invalidate();
      source.show(lines, lines.length ? line - lines[0].line : -1);
      bytecode.show(code.instructions, live.instruction);
      state.update({ ...selection, trace }, live);
      // These measure, so they come after all that changes the page.
      revealExpression(source.element);
      if (live === chain.at(-1)) callStack.scrollLeft = callStack.scrollWidth;
    },
  };
}
