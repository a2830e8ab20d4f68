/** Finds variables, operations, functions and lines by part of their text. */
import type { Place } from "./document";
import { append } from "./history";
import { type Recording, samePlace, type StepTest } from "./recording";

export interface Match {
  kind: "variable" | "op" | "function" | "line" | "bytecode";
  label: string;
  place?: Place;
  /** Picks out the steps at which it occurs. */
  test: StepTest;
}

const MOST_MATCHES = 12;
const NAMES_A_VARIABLE = /^(LOAD|STORE|DELETE)_(FAST|DEREF|GLOBAL|NAME|CLOSURE)/;

function variablesOf(opname: string, argrepr: string): string[] {
  // One instruction may name two variables, or one beside CPython's NULL marker.
  const names = NAMES_A_VARIABLE.test(opname) ? argrepr.split(/, | \+ /) : [];
  return names.filter((name) => name !== "NULL");
}

/** Everything that can be searched for, which is only what some step ran. */
export function searchable(recording: Recording): Match[] {
  const variables = new Set<string>();
  const opnames = new Set<string>();
  const functions = new Set<string>();
  const ops = new Map<string, number[]>();
  recording.traces.forEach(({ steps, nodes }, trace) => {
    const ran = new Set(
      steps.frame.map((frame, step) => {
        const code = recording.codeOf(trace, frame);
        functions.add(code.name);
        return code.instructions[steps.instruction[step]];
      }),
    );
    for (const [, opname, argrepr] of ran) {
      opnames.add(opname);
      variablesOf(opname, argrepr).forEach((name) => variables.add(name));
    }
    for (const { kind, label, step } of nodes) {
      if (kind !== "input") append(ops, label, recording.sessionStep(trace, step));
    }
  });
  return [
    ...[...variables].map((label): Match => ({
      kind: "variable",
      label,
      test: ({ instruction: [, opname, argrepr] }) =>
        argrepr.includes(label) && variablesOf(opname, argrepr).includes(label),
    })),
    ...[...ops].map(([label, steps]): Match => {
      const wanted = new Set(steps);
      const test: StepTest = ({ trace, local }) => wanted.has(recording.sessionStep(trace, local));
      return { kind: "op", label, test };
    }),
    ...[...functions].map((label): Match => ({
      kind: "function",
      label,
      test: ({ code, trace, frame, local }) =>
        code.name === label && recording.history(trace).steps(frame)[0] === local,
    })),
    ...recording.views.lines.map((line): Match => ({
      kind: "line",
      place: line,
      label: `${line.line} ${line.text.trim()}`,
      test: (position) =>
        samePlace(position, line) &&
        (position.local === 0 ||
          !samePlace(
            recording.at(recording.sessionStep(position.trace, position.local - 1)),
            line,
          )),
    })),
    ...[...opnames].map((label): Match => ({
      kind: "bytecode",
      label,
      test: ({ instruction }) => instruction[1] === label,
    })),
  ];
}

/** The best matches: whole words, then beginnings, then the rest. */
export function search(candidates: Match[], query: string): Match[] {
  const wanted = query.trim().toLowerCase();
  if (!wanted) return [];
  const rank = ({ label }: Match) => {
    const text = `${label.toLowerCase()} `;
    return text.startsWith(`${wanted} `) ? 0 : text.startsWith(wanted) ? 1 : 2;
  };
  return candidates
    .filter(({ label }) => label.toLowerCase().includes(wanted))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MOST_MATCHES);
}
