/** The banner for an exception in user code, or for an internal error. */
import type { Context } from "../context";
import type { Failure } from "../session/document";
import { button, type Child, h, set } from "../ui/dom";
import { placeName } from "../ui/format";
import { badge, codeBlock, stepLink } from "../ui/parts";

const DETAIL_LABELS = new Map([
  ["key", "missing key"],
  ["keys", "keys present"],
  ["source", "dict"],
]);

function whereabouts(context: Context, { step }: Failure): Child {
  if (!context.recording.has(step)) return null;
  const position = context.recording.at(step);
  return stepLink(context, step, `in ${position.code.name}, ${placeName(position)}`);
}

function tracebackToggle(traceback: string): [toggle: HTMLElement, block: HTMLElement] {
  const block = codeBlock(traceback);
  const show = (shown: boolean) => {
    block.hidden = !shown;
    set(toggle, { "aria-expanded": shown });
  };
  const toggle = button("link", () => show(Boolean(block.hidden)), "Traceback");
  show(false);
  return [toggle, block];
}

export function failureBanner(context: Context): HTMLElement | null {
  const { failure } = context.recording.views;
  const error = failure ?? context.recording.document.error;
  if (!error) return null;
  const [toggle, traceback] = failure?.traceback ? tracebackToggle(failure.traceback) : [];
  const details = Object.entries(failure?.details ?? {}).map(([name, text]) =>
    h("span", "", h("span", "dim", `${DETAIL_LABELS.get(name) ?? name} `), h("code", "", text)),
  );
  const banner = h(
    "div",
    "failure",
    h(
      "div",
      "flow",
      failure?.internal && badge("internal error", "error"),
      h("span", "message", h("strong", "", error.type), error.message && `: ${error.message}`),
      failure ? whereabouts(context, failure) : h("span", "dim", "raised at run time"),
      toggle,
    ),
    failure?.internal &&
      h("div", "", "This is a fault in tracelab, not in your code. Export has a bug report."),
    details.length > 0 && h("div", "flow", details),
    traceback,
  );
  return set(banner, { role: "group", "aria-label": "Failure" });
}
