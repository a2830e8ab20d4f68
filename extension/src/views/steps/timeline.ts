/** The inlining timeline: one row for each depth, with breaks and the failure marked above. */
import type { Context, View } from "../../context";
import { isHelper } from "../../session/recording";
import { clamp, fill, h, onDrag, onKeys, onResize, set } from "../../ui/dom";
import { count, hueOf } from "../../ui/format";
import { iconButton } from "../../ui/icons";

const LANE = 17;
const LANES_IN_SIGHT = 5;
const MARKER_LANE = 13;
/** Spans narrower than this many pixels are drawn together. */
const NARROWEST = 4;
const FEWEST_STEPS = 8;

interface Block {
  first: number;
  last: number;
  depth: number;
  /** A row of `views.spans`, or -1 for a crowd of narrow ones. */
  span: number;
}

export function timeline(context: Context): View {
  const { recording } = context;
  const { spans, breaks, failure } = recording.views;
  const markers = breaks
    .flatMap(({ occurrences, code }) =>
      occurrences.map(({ step }) => ({ step, title: code, tone: "break" })),
    )
    .filter(({ step }) => recording.has(step))
    .sort((a, b) => a.step - b.step);
  let [start, size] = [0, recording.length];

  const blocks = h("div");
  const marks = h("div", "markers");
  const cursor = h("div", "playhead");
  const track = set(h("div", "track", blocks, marks, cursor), {
    role: "slider",
    tabindex: 0,
    "aria-label": "Inlining timeline",
    "aria-valuemin": 0,
    "aria-valuemax": recording.length - 1,
  });
  const lanes = spans.depth.reduce((deepest, depth) => Math.max(deepest, depth), 0) + 1;
  track.style.height = `${MARKER_LANE + lanes * LANE + 2}px`;

  const percent = (steps: number) => `${(steps / size) * 100}%`;
  const stepAt = ({ clientX }: MouseEvent) => {
    const { left, width } = track.getBoundingClientRect();
    return start + clamp(Math.floor(((clientX - left) / width) * size), 0, size - 1);
  };

  function visibleBlocks(stepsPerPixel: number): Block[] {
    const found: Block[] = [];
    const crowds = new Map<number, Block>();
    const narrow = NARROWEST * stepsPerPixel;
    spans.first.forEach((first, span) => {
      const [last, depth] = [spans.last[span], spans.depth[span]];
      if (last < start || first >= start + size) return;
      const crowd = crowds.get(depth);
      if (last + 1 - first >= narrow) {
        found.push({ first, last, depth, span });
      } else if (crowd && first > crowd.last && first - crowd.last < narrow) {
        crowd.last = last;
      } else {
        crowds.set(depth, { first, last, depth, span: -1 });
        found.push(crowds.get(depth)!);
      }
    });
    return found;
  }

  function blockElement({ first, last, depth, span }: Block): HTMLElement {
    const element = h("div", span < 0 ? "span crowd" : "span");
    const [from, to] = [Math.max(first, start), Math.min(last + 1, start + size)];
    element.style.left = percent(from - start);
    element.style.width = percent(to - from);
    element.style.top = `${MARKER_LANE + depth * LANE}px`;
    element.title = "Several short calls: zoom in";
    if (span >= 0) {
      const [trace, frame] = [spans.trace[span], spans.frame[span]];
      const code = recording.codeOf(trace, frame);
      const name = recording.frameName(trace, frame);
      element.classList.toggle("tl-helper", isHelper(code));
      element.append(depth === 0 && recording.traces.length > 1 ? `#${trace} ${name}` : name);
      element.dataset.hue = String(hueOf(recording.traces[trace].frames.code[frame]));
      element.title = `${name}: ${count(last + 1 - first, "step")} of ${recording.traceLabel(trace)}`;
    }
    element.addEventListener("dblclick", () => frame(first, last + 1 - first));
    return element;
  }

  function markerElement({ step, title, tone }: (typeof markers)[number]): HTMLElement {
    const element = h("div", `marker ${tone}`, tone === "break" ? "!" : "×");
    element.style.left = percent(step + 0.5 - start);
    return set(element, { title, "data-step": step });
  }

  function draw(): void {
    const stepsPerPixel = size / (track.clientWidth || 800);
    const inSight = ({ step }: { step: number }) => step >= start && step < start + size;
    const byColumn = new Map(
      markers
        .filter(inSight)
        .map((each) => [Math.round(each.step / stepsPerPixel / NARROWEST), each]),
    );
    const failed = failure &&
      inSight(failure) && { step: failure.step, title: failure.type, tone: "error" };
    fill(blocks, visibleBlocks(stepsPerPixel).map(blockElement));
    fill(marks, [...byColumn.values()].map(markerElement), failed && markerElement(failed));
    placeCursor();
  }

  function placeCursor(): void {
    cursor.style.left = percent(context.selection().step + 0.5 - start);
  }

  function frame(first: number, steps: number): void {
    size = Math.min(recording.length, Math.max(FEWEST_STEPS, Math.round(steps)));
    start = clamp(Math.round(first), 0, recording.length - size);
    draw();
  }

  function zoom(factor: number, around = context.selection().step): void {
    const steps = factor > 1 ? Math.ceil(size * factor) : Math.floor(size * factor);
    frame(around - ((around - start) * steps) / size, steps);
  }

  onDrag(track, (press) => {
    const marked = (press.target as HTMLElement).dataset.step;
    context.select({ step: marked ? Number(marked) : stepAt(press) });
    return (move) => context.select({ step: stepAt(move) });
  });
  track.addEventListener(
    "wheel",
    (event) => {
      // The plain wheel is left to scroll the notebook.
      const sideways = event.shiftKey ? event.deltaY || event.deltaX : event.deltaX;
      if (event.ctrlKey || event.metaKey) zoom(1.004 ** event.deltaY, stepAt(event));
      else if (sideways) frame(start + (sideways * size) / track.clientWidth, size);
      else return;
      event.preventDefault();
    },
    { passive: false },
  );
  const [closer, further, whole] = [() => zoom(0.5), () => zoom(2), () => frame(0, Infinity)];
  onKeys(track, { "+": closer, "=": closer, "-": further, "0": whole });
  onResize(track, draw);
  draw();

  const tools = h(
    "div",
    "tools",
    iconButton("plus", "Zoom the timeline in", closer),
    iconButton("minus", "Zoom the timeline out", further),
    iconButton("fit", "Show the whole timeline", whole),
  );
  const pane = h("div", "lanes", track);
  return {
    element: h("div", "timeline", pane, tools),
    update({ step, initial }) {
      if (step < start || step >= start + size) frame(step - size / 2, size);
      set(track, { "aria-valuenow": step });
      placeCursor();
      cursor.classList.toggle("tl-faint", Boolean(initial));
      if (lanes > LANES_IN_SIGHT) {
        const { depth } = recording.at(step);
        pane.scrollTop = depth < LANES_IN_SIGHT ? 0 : (depth + 2 - LANES_IN_SIGHT) * LANE;
      }
    },
  };
}
