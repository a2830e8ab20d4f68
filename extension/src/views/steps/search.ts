import type { Context } from "../../context";
import type { Direction } from "../../session/recording";
import { type Match, search, searchable } from "../../session/search";
import { fill, h, onKeys, set, uniqueId } from "../../ui/dom";

/** A combobox. Enter goes to the next step at which the match occurs, and Shift+Enter back. */
export function searchBox(context: Context): HTMLElement {
  const id = uniqueId();
  const options = set(h("div", "popup"), { role: "listbox", id, "aria-label": "Matches" });
  const input = set(h("input", "input"), {
    role: "combobox",
    placeholder: "Find variable, op or line",
    spellcheck: false,
    "aria-label": "Search",
    "aria-controls": id,
  });
  let candidates: Match[] | undefined;
  let matches: Match[] = [];
  let chosen = 0;

  function go(index: number, direction: Direction = 1): void {
    chosen = index;
    show(false);
    if (!matches[index]) return;
    const { kind, label, place, test } = matches[index];
    const step = context.recording.cycle(context.selection().step, direction, test);
    context.select({ step, place, variable: kind === "variable" ? label : undefined });
  }

  function option({ kind, label }: Match, index: number): HTMLElement {
    const row = h("div", "item", h("span", "mono clip", label), h("span", "dim", kind));
    row.addEventListener("mousedown", (event) => event.preventDefault()); // Focus stays in the box.
    row.addEventListener("click", () => go(index));
    return set(row, { role: "option", id: `${id}-${index}`, "aria-selected": index === chosen });
  }

  function show(open: boolean): void {
    options.hidden = !open;
    set(input, {
      "aria-expanded": open,
      "aria-activedescendant": open ? `${id}-${chosen}` : undefined,
    });
    if (open)
      fill(options, matches.length ? matches.map(option) : h("div", "item dim", "No match"));
  }

  function choose(by: number): void {
    chosen = (chosen + by + matches.length) % matches.length || 0;
    show(true);
  }

  input.addEventListener("input", () => {
    candidates ??= searchable(context.recording);
    matches = search(candidates, input.value);
    chosen = 0;
    show(input.value.trim() !== "");
  });
  input.addEventListener("blur", () => show(false));
  onKeys(input, {
    Enter: ({ shiftKey }) => go(chosen, shiftKey ? -1 : 1),
    ArrowDown: () => choose(1),
    ArrowUp: () => choose(-1),
    Escape: () => input.closest<HTMLElement>(".tl-screen")?.focus({ preventScroll: true }),
  });
  show(false);
  return h("div", "anchor search", input, options);
}
