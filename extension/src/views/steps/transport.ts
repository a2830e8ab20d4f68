/** The buttons, keys and search box that move through the steps. */
import type { Context, View } from "../../context";
import * as motions from "../../session/motion";
import type { Direction } from "../../session/recording";
import { button, clamp, h, onKeys, set } from "../../ui/dom";
import { number } from "../../ui/format";
import { icon, type IconName } from "../../ui/icons";
import { tripBar } from "../values/parts";
import { searchBox } from "./search";
import { timeline } from "./timeline";

interface Move {
  label: string;
  key: string;
  motion: motions.Motion;
  direction: Direction;
  /** A move without an icon has no button. */
  icon?: IconName;
  caption?: string;
}

const move = (
  label: string,
  key: string,
  motion: motions.Motion,
  direction: Direction,
  icon?: IconName,
  caption?: string,
): Move => ({ label, key, motion, direction, icon, caption });

const GROUPS = [
  [
    move("First step", "Home", motions.end, -1, "first"),
    move("Previous step", "ArrowLeft", motions.instruction, -1, "previous"),
    move("Next step", "ArrowRight", motions.instruction, 1, "next"),
    move("Last step", "End", motions.end, 1, "last"),
  ],
  [
    move("Step back", "O", motions.over, -1, "back", "Back"),
    move("Step over", "o", motions.over, 1, "over", "Over"),
    move("Step into", "i", motions.into, 1, "into", "Into"),
    move("Step out", "u", motions.out, 1, "out", "Out"),
    move("Step back into", "I", motions.into, -1),
    move("Step back out", "U", motions.out, -1),
  ],
  [
    move("Next break", "b", motions.graphBreak, 1, "break", "Next break"),
    move("Previous break", "B", motions.graphBreak, -1),
  ],
];

function perform(context: Context, { motion, direction }: Move): void {
  const { recording } = context;
  const from = context.selection().step;
  const step = recording.length ? motion(recording, from, direction) : -1;
  const isStride = motion === motions.over || motion === motions.into || motion === motions.out;
  if (step >= 0) context.select({ step, from: isStride ? from : undefined });
}

export function steppingKeys(context: Context): Record<string, () => void> {
  return Object.fromEntries(GROUPS.flat().map((each) => [each.key, () => perform(context, each)]));
}

function moveButton(context: Context, each: Move): HTMLElement {
  const caption = each.caption && h("span", "wide", each.caption);
  const key = each.key.replace("Arrow", "").replace(/^[A-Z]$/, "Shift+$&");
  const element = button("tool", () => perform(context, each), icon(each.icon!), caption);
  return set(element, { "aria-label": each.label, title: `${each.label} (${key})` });
}

export function transport(context: Context): View {
  const { recording } = context;
  const last = recording.length - 1;
  const buttons = new Map(
    GROUPS.flat().flatMap((each) => (each.icon ? [[each, moveButton(context, each)]] : [])),
  );
  const input = set(h("input", "input figure"), { "aria-label": "Step", inputmode: "numeric" });
  input.style.width = `${String(last).length + 2}ch`;
  const jump = () => {
    const wanted = Number.parseInt(input.value.replaceAll(",", ""));
    context.select({ step: Number.isNaN(wanted) ? -1 : clamp(wanted, 0, last) });
  };
  input.addEventListener("change", jump);
  onKeys(input, { Enter: jump });
  const bar = h(
    "div",
    "toolbar",
    GROUPS.map((group) =>
      h(
        "span",
        "tools",
        group.map((each) => buttons.get(each)),
      ),
    ),
    h("label", "counter dim", "step ", input, ` / ${number(last)}`),
    searchBox(context),
  );
  const chart = timeline(context);
  const trips = tripBar(context);
  return {
    element: h(
      "div",
      "transport",
      set(bar, { role: "group", "aria-label": "Stepping" }),
      chart.element,
      trips.element,
    ),
    update(selection) {
      input.value = String(selection.step);
      for (const [{ motion, direction }, element] of buttons) {
        // Only the cheap ones are tried: the others may walk over a million steps.
        const stuck =
          motion === motions.graphBreak
            ? motion(recording, selection.step, direction) < 0
            : !recording.has(selection.step + direction) ||
              (motion === motions.out && recording.at(selection.step).depth === 0);
        set(element, { "aria-disabled": stuck });
      }
      chart.update(selection);
      trips.update();
    },
  };
}
