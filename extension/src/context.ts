/** What views are made of: the one selection that they share, and the host around them. */
import type { Viz } from "@viz-js/viz";
import type { Bytes } from "./session/decode";
import type { Place } from "./session/document";
import type { Recording } from "./session/recording";
import type { Seen, Wanted, WatchedCall } from "./session/values";

export type ViewName =
  "overview" | "steps" | "graph" | "guards" | "breaks" | "closures" | "code" | "values";

/** A step, and what was picked to get there. Frames, nodes, cells and guards are the trace's. */
export interface Selection {
  step: number;
  trace: number;
  /** Nothing has been picked yet, so views show the whole. */
  initial?: boolean;
  /** Steps and Closures show the real frames of the failure, to which `frame` and `cell` refer. */
  real?: boolean;
  /** The step from which the user stepped here, against which changes are marked. */
  from?: number;
  variable?: string;
  /** An index in `recording.calls`, and the trip of each loop. They stay until others are picked. */
  call?: number;
  trips?: Wanted;
  seen?: Seen;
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
  /** Set where `recording` is the real frames of a failure: the context of the session itself. */
  traced?: Context;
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

/** The watched call whose values are shown. With a trace, one that ran that trace. */
export function watchedCall(context: Context, trace?: number): WatchedCall | undefined {
  const { calls, traces } = context.recording;
  const chosen = calls[context.selection().call ?? -1];
  const preferred = [chosen, calls.find(({ onset }) => onset), ...calls.toReversed()];
  const fits = (call?: WatchedCall) =>
    call && (trace === undefined || call.watch.traces.includes(traces[trace]?.id));
  return preferred.find(fits);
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
