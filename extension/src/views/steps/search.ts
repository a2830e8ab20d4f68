import type { Context } from "../../context";
import { type Match, search, searchable } from "../../session/search";
import { fill, h, onKeys, set, uniqueId } from "../../ui/dom";

/** A combobox. Enter goes to the next step at which the chosen match occurs, again and again. */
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

  function go(index: number): void {
    chosen = index;
    show(false);
    if (!matches[index]) return;
    context.select({
      step: context.recording.cycle(context.selection().step, 1, matches[index].test),
    });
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
    Enter: () => go(chosen),
    ArrowDown: () => choose(1),
    ArrowUp: () => choose(-1),
    Escape: () => input.closest<HTMLElement>(".tl-screen")?.focus({ preventScroll: true }),
  });
  show(false);
  return h("div", "anchor search", input, options);
}
