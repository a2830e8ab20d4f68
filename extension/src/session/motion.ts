/** A debugger's ways to move. Each gives the step to go to, or -1 if there is none. */
import { type Direction, isHelper, type Position, type Recording } from "./recording";

export type Motion = (recording: Recording, from: number, direction: Direction) => number;

const sameFrame = (a: Position, b: Position) => a.trace === b.trace && a.frame === b.frame;

/** Going backward arrives at the end of a line; a debugger stops at its start. */
function startOfLine(recording: Recording, step: number): number {
  const end = recording.at(step);
  let start = step;
  for (let earlier = step - 1; earlier >= 0; earlier--) {
    const position = recording.at(earlier);
    if (position.trace === end.trace && position.depth > end.depth) continue;
    if (!sameFrame(position, end) || position.line !== end.line) break;
    start = earlier;
  }
  return start;
}

export const instruction: Motion = (recording, from, direction) =>
  recording.has(from + direction) ? from + direction : -1;

export const end: Motion = (recording, from, direction) => {
  const step = direction > 0 ? recording.length - 1 : 0;
  return step === from ? -1 : step;
};

/** To the next line, or into the call that comes first, unless that is a library's helper. */
export const into: Motion = (recording, from, direction) => {
  const here = recording.at(from);
  const folded = (to: Position) => isHelper(to.code) && !isHelper(here.code);
  return recording.seek(
    from,
    direction,
    (to) => !folded(to) && (!sameFrame(to, here) || to.line !== here.line),
  );
};

/** To the next line of this frame or of a caller. */
export const over: Motion = (recording, from, direction) => {
  const here = recording.at(from);
  const step = recording.seek(
    from,
    direction,
    (to) => to.depth <= here.depth && (!sameFrame(to, here) || to.line !== here.line),
  );
  return direction < 0 && step >= 0 ? startOfLine(recording, step) : step;
};

export const out: Motion = (recording, from, direction) => {
  const { depth } = recording.at(from);
  return depth === 0 ? -1 : recording.seek(from, direction, (to) => to.depth < depth);
};

export const graphBreak: Motion = (recording, from, direction) => {
  const steps = recording.views.breaks
    .flatMap((group) => group.occurrences.map(({ step }) => step))
    .filter((step) => recording.has(step) && (step - from) * direction > 0)
    .sort((a, b) => (a - b) * direction);
  return steps[0] ?? -1;
};
