/** The banner for the exception that escaped, or for an internal error. */
import type { Context } from "../context";
import type { Failure } from "../session/document";
import { isDynamo, type Recording } from "../session/recording";
import { button, type Child, h, set } from "../ui/dom";
import { placeName } from "../ui/format";
import { badge, codeBlock } from "../ui/parts";

/** In the order in which they are shown. */
const DETAIL_LABELS = new Map([
  ["raised", "the program raised"],
  ["key", "missing key"],
  ["nearest", "nearest match"],
  ["index", "index"],
  ["size", "size"],
  ["source", "looked up in"],
  ["trip", "on the trip with"],
  ["keys", "keys present"],
]);

/** Where each real frame stood, outermost first. */
function realPlaces(real: Recording) {
  const place = ({ frame, instruction }: { frame: number; instruction: number }) => {
    const { name, file, instructions } = real.codeOf(0, frame);
    return { name, file, line: instructions[instruction]?.[3] ?? 0 };
  };
  return real.history(0).chain(0).map(place);
}

function whereabouts(context: Context, { step }: Failure): Child {
  const { real, document } = context.recording;
  if (real) {
    const place = realPlaces(real)[document.failure!.scene!.blamed];
    const open = () => context.select({ step, real: true }, "steps");
    return button("link", open, `in ${place.name}, ${placeName(place)}`);
  }
  if (!context.recording.has(step)) return null;
  const { recording } = context;
  const { trace } = recording.at(step);
  const live = recording.usersFrame(step);
  const { name, file, instructions } = recording.codeOf(trace, live.frame);
  const place = { file, line: instructions[live.instruction]?.[3] ?? 0 };
  const open = () => context.select({ step, frame: live.frame }, "steps");
  return button("link", open, `in ${name}, ${placeName(place)}`);
}

function tracebackText(real: Recording): string {
  const entry = (place: ReturnType<typeof realPlaces>[number]) =>
    `${placeName(place)}, in ${place.name}\n    ${real.textAt(place).trim()}`;
  return realPlaces(real).map(entry).join("\n");
}

function tracebackToggle(
  traceback: string,
  label: string,
): [toggle: HTMLElement, block: HTMLElement] {
  const block = codeBlock(traceback);
  const show = (shown: boolean) => {
    block.hidden = !shown;
    set(toggle, { "aria-expanded": shown });
  };
  const toggle = button("link", () => show(Boolean(block.hidden)), label);
  show(false);
  return [toggle, block];
}

/** From the real frames to the traced step of the same instruction, and back. */
function otherSide(context: Context, { step }: Failure, shown: "real" | "traced"): Child {
  const { recording } = context;
  if (!recording.real) return null;
  const go = (real: boolean) => () => context.select({ step, real });
  if (shown === "traced") return button("link", go(true), "Show the real frames");
  return recording.has(step)
    ? button("link", go(false), "Show the traced step")
    : h("span", "dim", "outside traced code");
}

/** `shown` says which frames the view below the banner has, if any. */
export function failureBanner(context: Context, shown?: "real" | "traced"): HTMLElement | null {
  const { real, views, document } = context.recording;
  // In format 1, an exception that the tracer could not place is only the document's `error`.
  const { failure } = views;
  const error = failure ?? (document.version === 1 ? document.error : null);
  if (!error) return null;
  // Dynamo's messages run to a page, of which the first line says what happened.
  const byDynamo = !real && isDynamo(context.recording.traces[failure?.trace ?? -1]);
  const message = byDynamo ? error.message.replace(/:\n/, ": ").split("\n")[0] : error.message;
  const whole = byDynamo && message !== error.message ? error.message : "";
  const text = real ? tracebackText(real) : failure?.traceback || whole;
  const label = text === whole ? "Whole message" : "Traceback";
  const [toggle, traceback] = text ? tracebackToggle(text, label) : [];
  const culprit = byDynamo ? "torch.compile or its back end" : "tracelab";
  const order = [...DETAIL_LABELS.keys()];
  const details = Object.entries(failure?.details ?? {})
    .sort(([a], [b]) => order.indexOf(a) - order.indexOf(b))
    .map(([name, text]) =>
      h("span", "", h("span", "dim", `${DETAIL_LABELS.get(name) ?? name} `), h("code", "", text)),
    );
  const banner = h(
    "div",
    "failure",
    h(
      "div",
      "flow",
      failure?.internal && badge("internal error", "error"),
      h("span", "message", h("strong", "", error.type), message && `: ${message}`),
      failure && whereabouts(context, failure),
      toggle,
      failure && shown && otherSide(context, failure, shown),
    ),
    failure?.internal &&
      h("div", "", `This is a fault in ${culprit}, not in your code. Export has a bug report.`),
    details.length > 0 && h("div", "flow", details),
    traceback,
  );
  return set(banner, { role: "group", "aria-label": "Failure" });
}
