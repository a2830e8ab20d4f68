/** Builds elements. Strings only ever become text nodes and attribute values, never markup. */

export type Child = Node | string | number | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined>;

export const SVG = "http://www.w3.org/2000/svg";

function nodesOf(children: Child[]): (Node | string)[] {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodesOf(child);
    if (child === false || child === null || child === undefined || child === "") return [];
    return child instanceof Node ? child : String(child);
  });
}

export function fill(element: Element, ...children: Child[]): void {
  // Redrawing under the keyboard must not drop focus to the page, where keys are the notebook's.
  const focused = element !== document.activeElement && element.contains(document.activeElement);
  const key = focused && (document.activeElement as HTMLElement).dataset.focus;
  element.replaceChildren(...nodesOf(children));
  if (focused && !element.contains(document.activeElement)) {
    // What is drawn again with the same `data-focus` is the same thing.
    const keyed = [...element.querySelectorAll<HTMLElement>("[data-focus]")];
    const again = keyed.find(({ dataset }) => dataset.focus === key);
    (again ?? element.closest<HTMLElement>("[tabindex]"))?.focus({ preventScroll: true });
  }
}

export function set<Target extends Element>(element: Target, attributes: Attributes): Target {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  return element;
}

/** `classes` are written without the "tl-" that keeps them apart from the page's own. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  classes = "",
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  if (classes) element.className = classes.trim().replace(/\S+/g, "tl-$&");
  element.append(...nodesOf(children));
  return element;
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes,
  ...children: Element[]
): SVGElementTagNameMap[Tag] {
  const element = set(document.createElementNS(SVG, tag), attributes);
  element.append(...children);
  return element;
}

export function button(classes: string, action: () => void, ...children: Child[]) {
  const element = set(h("button", classes, children), { type: "button" });
  element.addEventListener("click", action);
  return element;
}

/** Runs the action for a key, and keeps that key from whatever lies around the element. */
export function onKeys(
  element: HTMLElement,
  actions: Record<string, (event: KeyboardEvent) => void>,
): void {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key))
      return;
    const typing = (event.target as Element).matches("input:not([type=checkbox]), select");
    if (typing && event.target !== element) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  });
}

/** Calls `move` while the main button is held, from the press on. */
export function onDrag(
  element: HTMLElement,
  start: (press: PointerEvent) => (move: PointerEvent) => void,
): void {
  element.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    const released = new AbortController();
    const options = { signal: released.signal };
    window.addEventListener("pointermove", start(press), options);
    window.addEventListener("pointerup", () => released.abort(), options);
    window.addEventListener("pointercancel", () => released.abort(), options);
  });
}

export function onResize(element: Element, action: () => void): void {
  // The next frame, since changing the layout from inside the observer is reported as an error.
  new ResizeObserver(() => requestAnimationFrame(action)).observe(element);
}

let lastId = 0;

/** An id that no other explorer on the page has, even one from another bundle. */
export function uniqueId(): string {
  return `tl-${++lastId}-${Math.random().toString(36).slice(2, 8)}`;
}

export const clamp = (value: number, low: number, high: number) =>
  Math.max(low, Math.min(high, value));
