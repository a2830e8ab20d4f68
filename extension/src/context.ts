/** What views are made of: the one selection that they share, and the host around them. */
import type { Viz } from "@viz-js/viz";
import type { Bytes } from "./session/decode";
import type { Place } from "./session/document";
import type { Recording } from "./session/recording";

export type ViewName = "overview" | "steps" | "graph" | "guards" | "breaks" | "closures" | "code";

/** A step, and what was picked to get there. Frames, nodes, cells and guards are the trace's. */
export interface Selection {
  step: number;
  trace: number;
  /** Nothing has been picked yet, so views show the whole. */
  initial?: boolean;
  frame?: number;
  node?: number;
  cell?: number;
  guard?: number;
  /** Index in `views.breaks`. */
  group?: number;
  /** The listing of the Code view. */
  listing?: string;
  /** A line that may have no step of its own. */
  place?: Place;
}

/** What differs between the widget, JupyterLab and the offline page. */
export interface Host {
  graphviz(): Promise<Viz>;
  /** The offline page, still without a session. */
  page(): Promise<string>;
  /** The session file without values. Only Python can make it. */
  redacted?: () => Promise<Bytes>;
}

export interface Context {
  recording: Recording;
  host: Host;
  selection(): Selection;
  /** Moves every view, and shows `view`. A step that was not recorded leaves the step alone. */
  select(target: Partial<Selection>, view?: ViewName): void;
}

export interface View {
  element: HTMLElement;
  update(selection: Selection): void;
}

/** The line that a selection stands on. */
export function selectedPlace(recording: Recording, selection: Selection): Place | undefined {
  return (
    selection.place ?? (recording.has(selection.step) ? recording.at(selection.step) : undefined)
  );
}

export function selectNode(context: Context, trace: number, id: number, view?: ViewName): void {
  const { recording } = context;
  const local = recording.history(trace).nodes.get(id)?.step ?? -1;
  context.select({ trace, step: recording.sessionStep(trace, local), node: id }, view);
}

export function selectGuard(context: Context, trace: number, guard: number, view?: ViewName): void {
  const { recording } = context;
  const step = recording.sessionStep(trace, recording.traces[trace].guards[guard].step);
  context.select({ trace, step, guard }, view);
}
