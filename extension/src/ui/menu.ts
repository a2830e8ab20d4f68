import { button, type Child, fill, h, onKeys, set } from "./dom";

export interface MenuItem {
  label: string;
  detail: string;
  /** A line below the label. */
  note?: string;
  /** Absent: the item is shown, but cannot be used now. */
  action?: () => void;
}

/** A button that opens a panel, which closes on Escape or when focus leaves it. */
export function popup(
  opener: Child,
  label: string,
  role: string,
  content: (close: () => void) => Child,
) {
  const panel = set(h("div", "popup"), { role, "aria-label": label, tabindex: -1 });
  const toggle = (open: boolean) => {
    panel.hidden = !open;
    set(trigger, { "aria-expanded": open });
    if (!open) return;
    fill(panel, content(close));
    (panel.querySelector("button") ?? panel).focus({ preventScroll: true });
  };
  const close = () => {
    trigger.focus({ preventScroll: true });
    toggle(false);
  };
  const trigger = button("tool", () => toggle(Boolean(panel.hidden)), opener);
  set(trigger, { "aria-haspopup": role, "aria-label": label, title: label });
  const element = h("div", "anchor", trigger, panel);
  element.addEventListener("focusout", ({ relatedTarget }) => {
    if (!element.contains(relatedTarget as Node | null)) toggle(false);
  });
  const move = (by: number) => {
    const items = [...panel.querySelectorAll("button")];
    const index = items.indexOf(document.activeElement as HTMLButtonElement);
    items.at((index + by) % items.length)?.focus();
  };
  onKeys(panel, { Escape: close, ArrowDown: () => move(1), ArrowUp: () => move(-1) });
  toggle(false);
  return element;
}

export function menu(opener: Child, label: string, items: () => MenuItem[]): HTMLElement {
  return popup(opener, label, "menu", (close) =>
    items().map(({ label, detail, note, action }) => {
      const choose = () => {
        if (!action) return;
        close();
        action();
      };
      const item = button(
        "item",
        choose,
        h("span", "", label),
        h("span", "dim", detail),
        note && h("span", "note dim", note),
      );
      return set(item, { role: "menuitem", "aria-disabled": !action, tabindex: -1 });
    }),
  );
}
