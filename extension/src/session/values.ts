/** The real values of one watched call, by variable and trip. */
import type { Loop, Probe, Sample, Value, Watch } from "./document";
import { append } from "./history";
import type { Recording } from "./recording";

/** The trip that was asked for, by loop. Each loop shows the nearest trip that was kept. */
export type Wanted = Readonly<Record<string, number>>;

/** A sample, and where it was taken. `trace` is the session's. */
export interface Seen {
  trace: number;
  probe: Probe;
  sample: Sample;
}

/** What one line gave one variable or expression, over all trips and in any trace. */
export interface Series {
  name: string;
  isVariable: boolean;
  file: string;
  line: number;
  /** An input of the call, or an array as a loop left it. */
  remark: "" | "input" | "after the loop";
  loops: Loop[];
  seen: Seen[];
}

export interface Range {
  trip: number;
  min: number | null;
  max: number | null;
  nans: number;
  infs: number;
}

export const loopKey = ({ file, line, site }: Loop) => `${site} ${line}:${file}`;
const startsWith = (trip: number[], start: number[]) => start.every((n, at) => trip[at] === n);

export function nearest(kept: number[], goal: number): number {
  const nearer = (a: number, b: number) => (Math.abs(b - goal) < Math.abs(a - goal) ? b : a);
  return kept.length ? kept.reduce(nearer) : goal;
}

export function wanting(loops: Loop[], trip: number[]): Wanted {
  return Object.fromEntries(trip.flatMap((n, at) => (loops[at] ? [[loopKey(loops[at]), n]] : [])));
}

export class WatchedCall {
  readonly series: Series[];
  readonly onset?: Seen;
  private readonly kept = new Map<string, number[]>();
  private readonly byProbe = new Map<Probe, Map<string, Seen>>();

  constructor(
    private readonly recording: Recording,
    readonly watch: Watch,
  ) {
    const traces = watch.traces.map((id) => recording.traces.findIndex((each) => each.id === id));
    const series = new Map<string, Series>();
    const columns = Object.entries(watch.samples);
    for (const row of watch.samples.probe.keys()) {
      const sample = Object.fromEntries(columns.map(([name, all]) => [name, all[row]])) as never;
      const seen = this.index(traces[watch.samples.trace[row]], sample);
      if (row === watch.onset?.sample) this.onset = seen;
      const own = this.seriesFor(seen);
      if (!own) continue;
      const key = [own.name, own.line, own.file, own.remark, ...own.loops.map(loopKey)].join("\n");
      if (!series.has(key)) series.set(key, own);
      series.get(key)!.seen.push(seen);
    }
    this.series = [...series.values()];
  }

  private index(trace: number, sample: Sample): Seen {
    const probe = this.recording.traces[trace].probes[sample.probe];
    const seen = { trace, probe, sample };
    if (!this.byProbe.has(probe)) this.byProbe.set(probe, new Map());
    this.byProbe.get(probe)!.set(String(sample.trip), seen);
    // A trip on which no operation ran is only the loop's last test.
    for (const [depth, loop] of probe.role === "held" ? [] : probe.loops.entries()) {
      const key = `${loopKey(loop)} ${sample.trip.slice(0, depth)}`;
      if (this.kept.get(key)?.at(-1) !== sample.trip[depth])
        append(this.kept, key, sample.trip[depth]);
    }
    return seen;
  }

  private seriesFor({ trace, probe, sample }: Seen): Series | undefined {
    const { recording } = this;
    const node = recording.history(trace).nodes.get(probe.node);
    const isInput = node?.kind === "input" && !recording.traces[trace].resumes;
    if (!node || (probe.role === "held" && !isInput)) return undefined;
    const name = recording.views.probes[trace][sample.probe];
    const remark = isInput ? "input" : node.kind === "control" ? "after the loop" : "";
    const { file, line } = isInput ? recording.traces[trace] : node;
    const isVariable = /^[\p{L}_][\p{L}\p{N}_.]*$/u.test(name) && name !== node.label;
    return {
      name,
      isVariable: isVariable || isInput,
      file,
      line,
      remark,
      loops: probe.loops,
      seen: [],
    };
  }

  /** The trips of the last of the loops that were kept, on this trip of those around it. */
  trips(loops: Loop[], outer: number[]): number[] {
    return this.kept.get(`${loopKey(loops.at(-1)!)} ${outer}`) ?? [];
  }

  /** The kept trip of a nest of loops that is nearest to the wanted one. */
  resolve(loops: Loop[], wanted: Wanted = {}): number[] {
    const trip: number[] = [];
    for (const [depth, loop] of loops.entries()) {
      const kept = this.trips(loops.slice(0, depth + 1), trip);
      trip.push(nearest(kept, wanted[loopKey(loop)] ?? 0));
    }
    return trip;
  }

  on(series: Series, wanted?: Wanted): Seen | undefined {
    const trip = this.resolve(series.loops, wanted);
    return series.seen.findLast(({ sample }) => startsWith(sample.trip, trip));
  }

  /** A series over the trips of one loop, given the trips of those around it. */
  ranges(series: Series, outer: number[]): Range[] {
    const ranges = new Map<number, Range>();
    const either = (pick: typeof Math.min, a: number | null, b: number | null) =>
      a === null || b === null ? (a ?? b) : pick(a, b);
    for (const { sample } of series.seen.filter(({ sample }) => startsWith(sample.trip, outer))) {
      const trip = sample.trip[outer.length];
      const before = ranges.get(trip) ?? { min: null, max: null, nans: 0, infs: 0 };
      ranges.set(trip, {
        trip,
        min: either(Math.min, before.min, sample.min),
        max: either(Math.max, before.max, sample.max),
        nans: before.nans + sample.nans,
        infs: before.infs + sample.infs,
      });
    }
    return [...ranges.values()];
  }

  private seenBy(probe: Probe | undefined, wanted?: Wanted): Seen | undefined {
    return probe && this.byProbe.get(probe)?.get(String(this.resolve(probe.loops, wanted)));
  }

  /** What a node gave or wrote. */
  ofNode(trace: number, node: number, wanted?: Wanted): Seen | undefined {
    const { probes } = this.recording.traces[trace];
    const isOwn = (probe: Probe) => probe.node === node && (probe.role !== "held" || node < 0);
    return this.seenBy(probes.find(isOwn), wanted);
  }

  /** What a traced value really was at a step of its trace, if that trip was kept. */
  ofValue(trace: number, step: number, value: Value, variable: string, wanted?: Wanted) {
    const { probes } = this.recording.traces[trace];
    const names = this.recording.views.probes[trace];
    const due = (test: (probe: Probe, index: number) => boolean) =>
      probes.reduce<Probe | undefined>((latest, probe, index) => {
        const fits = probe.since <= step && probe.since >= (latest?.since ?? 0);
        return fits && test(probe, index) ? probe : latest;
      }, undefined);
    // A loop that only writes into an array carries it under a name that the graph then drops.
    const isGone = value.kind === "array" && !probes.some((probe) => probe.value === value.name);
    const probe = isGone
      ? due(({ role }, index) => role !== "result" && names[index] === variable)
      : due((each) => each.value === value.name);
    return value.name ? this.seenBy(probe, wanted) : undefined;
  }

  /** The loops around a step, as far as the operations near it tell. */
  loopsAt(trace: number, step: number): Loop[] {
    const { probes } = this.recording.traces[trace];
    const next = probes.find(({ since, role }) => since > step && role === "result");
    const before = probes.findLast(({ since }) => since <= step);
    const [ahead, behind] = [next?.loops ?? [], before?.loops ?? []];
    return next?.since === step + 1 || !before ? ahead : behind;
  }
}

/** The bytes of a preview: levels from `min` to `max`, and then -inf, inf and NaN. */
export const TOP_LEVEL = 252;
const SPECIAL = [-Infinity, Infinity, NaN];

/** A preview's numbers, row by row. They are exact to one part in `TOP_LEVEL` of the range. */
export function previewOf({ preview, grid, min, max }: Sample): number[][] {
  const [rows, columns] = grid;
  const bytes = atob(preview);
  if (!bytes || bytes.length !== rows * columns) return [];
  const value = (level: number) => {
    const share = level / TOP_LEVEL;
    return SPECIAL[level - TOP_LEVEL - 1] ?? (min ?? 0) * (1 - share) + (max ?? 0) * share;
  };
  return Array.from({ length: rows }, (_, row) =>
    Array.from({ length: columns }, (_, column) => value(bytes.charCodeAt(row * columns + column))),
  );
}
