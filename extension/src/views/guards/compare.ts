/** Two traces of one function side by side, line by line, from where they part. */
import type { Context } from "../../context";
import type { Recompile } from "../../session/document";
import { placeKey, type Recording } from "../../session/recording";
import { button, type Child, h } from "../../ui/dom";
import { highlight } from "../../ui/highlight";
import { valueText } from "../../ui/parts";

const MOST_LINES = 8;

/** The first step of each line that a trace runs through, from `start` on. */
function path(recording: Recording, trace: number, start: number): number[] {
  const { first_step, steps } = recording.traces[trace];
  const found: number[] = [];
  let last = "";
  for (let step = start; step < first_step + steps.frame.length; step++) {
    const position = recording.at(step);
    if (!position.line || placeKey(position) === last) continue;
    if (found.push(step) === MOST_LINES) break;
    last = placeKey(position);
  }
  return found;
}

function side(context: Context, trace: number, own: number[], other: number[]): HTMLElement {
  const { recording } = context;
  const shared = new Set(other.map((step) => placeKey(recording.at(step))));
  const row = (step: number) => {
    const position = recording.at(step);
    const alone = !shared.has(placeKey(position));
    return button(
      alone ? "line parting" : "line",
      () => context.select({ step }, "steps"),
      h("span", "lineno", alone && "▸ ", position.line),
      h("span", "clip", highlight(recording.textAt(position).trim() || position.code.name)),
    );
  };
  return h(
    "div",
    "side",
    h("div", "caption clip", recording.traceLabel(trace)),
    own.length > 0 && held(recording, own[0]),
    h("div", "mono", own.map(row)),
  );
}

/** The top of the stack, which is where two traces first differ if their code does not. */
function held(recording: Recording, step: number): Child {
  const { trace, local } = recording.at(step);
  const history = recording.history(trace);
  const value = history.value(history.stack(history.trace.steps.stack[local]).at(-1) ?? -1);
  return value && h("div", "clip", h("span", "dim", "holds "), h("code", "", valueText(value)));
}

export function comparison(context: Context, recompile: Recompile): HTMLElement {
  const { recording } = context;
  const { trace, entry, step, entry_step, failed } = recompile;
  const [before, after] = [entry, trace].map((each) => recording.traces[each].first_step);
  const parted = step >= 0 && entry_step >= 0;
  // With the same steps, the place to look is where the failed assumption was made.
  const older = parted ? entry_step : Math.max(failed[0]?.step ?? 0, before);
  const newer = parted ? step : older - before + after;
  const details = h("details", "compare", h("summary", "", "Compare the two traces"));
  const story = parted
    ? "From where they part. Lines that only one of them runs are marked."
    : "They take the same steps; only what they assume here differs.";
  const expand = () => {
    const [left, right] = [path(recording, entry, older), path(recording, trace, newer)];
    details.append(
      h("p", "dim", story),
      h("div", "rewrite", side(context, entry, left, right), side(context, trace, right, left)),
    );
  };
  details.addEventListener("toggle", expand, { once: true });
  return details;
}
