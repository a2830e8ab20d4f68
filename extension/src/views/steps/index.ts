/** The debugger: source, bytecode and state of one frame of the live chain. */
import type { Context, Selection, View } from "../../context";
import type { Code, Instruction } from "../../session/document";
import type { LiveFrame } from "../../session/history";
import { samePlace, type StepTest } from "../../session/recording";
import { button, fill, h, set } from "../../ui/dom";
import { fileName } from "../../ui/format";
import { dedent, highlight, insideStrings } from "../../ui/highlight";
import { VirtualList } from "../../ui/list";
import { badge, empty, pane, verdictMark } from "../../ui/parts";
import { failureBanner } from "../failure";
import { statePane } from "./state";

interface SourceLine {
  file: string;
  line: number;
  text: string;
  quoted: boolean;
}

const MOST_CRUMBS = 12;

function sourceLines({ file, first_line, source }: Code): SourceLine[] {
  const quoted = insideStrings(source);
  return dedent(source).map((text, at) => ({
    file,
    line: first_line + at,
    text,
    quoted: quoted[at],
  }));
}

/** Goes to the first step that passes the test: in the shown frame if it has one, else the next. */
function goTo(context: Context, frame: number, test: StepTest): void {
  const { recording } = context;
  const { trace, step } = context.selection();
  const own = recording
    .history(trace)
    .steps(frame)
    .map((local) => recording.sessionStep(trace, local));
  const target =
    own.find((candidate) => test(recording.at(candidate))) ?? recording.cycle(step, 1, test);
  if (target >= 0) context.select({ step: target });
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
    const element = button("crumb", pick, code.name, line ? h("span", "dim", `:${line}`) : "");
    return set(element, { "aria-current": frame === shown.frame, title: code.qualname });
  };
  // A deep recursion shows the frames around the chosen one.
  const end = Math.min(chain.length, Math.max(MOST_CRUMBS, chain.indexOf(shown) + 2));
  const start = Math.max(0, end - MOST_CRUMBS);
  const more = (frames: number) => frames > 0 && h("span", "crumb dim", `${frames} more`);
  return [more(start), chain.slice(start, end).map(crumb), more(chain.length - end)];
}

export function steps(context: Context): View {
  const { recording } = context;
  let shown: { frame: number; code: Code; lines: SourceLine[] } | undefined;

  const source = new VirtualList<SourceLine>({
    label: "Source",
    classes: "mono wide-rows",
    row(line) {
      const verdict = recording.verdictAt(line);
      const row = h(
        "div",
        "line",
        verdictMark(verdict?.verdict),
        h("span", "lineno", line.line),
        h("span", "", line.quoted ? h("span", "string", line.text) : highlight(line.text)),
        verdict?.code && badge(verdict.code, "python"),
      );
      return set(row, { title: verdict?.reason || undefined });
    },
    pick: (line) => goTo(context, shown!.frame, (position) => samePlace(position, line)),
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
  const file = h("span", "dim");
  const missing = empty("No source", "Python could not find the text of this function.");
  const element = h(
    "div",
    "steps",
    failureBanner(context),
    h(
      "div",
      "panes",
      set(
        h(
          "section",
          "pane source",
          h("div", "pane-head", callStack, file),
          missing,
          source.element,
        ),
        {
          "aria-label": "Source",
        },
      ),
      pane("Bytecode", "bytecode", null, bytecode.element),
      pane("State", "", h("span", "dim", "before this step"), state.element),
    ),
  );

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
      element.classList.toggle("tl-failed", selection.step === recording.views.failure?.step);
      missing.hidden = lines.length > 0;
      fill(callStack, crumbs(context, selection, chain, live));
      fill(set(file, { title: code.file }), fileName(code.file));
      source.show(lines, lines.length ? line - lines[0].line : -1);
      bytecode.show(code.instructions, live.instruction);
      state.update({ ...selection, trace }, live);
    },
  };
}
