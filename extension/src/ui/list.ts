/** Lists of any length. */
import { button, type Child, clamp, fill, h, onKeys, onResize, set, uniqueId } from "./dom";
import { number } from "./format";

export const ROW_HEIGHT = 22;
const OVERSCAN = 6;
/** Assumed until the list has been laid out. */
const DEFAULT_HEIGHT = 440;

interface ListOptions<Item> {
  label: string;
  classes?: string;
  rowHeight?: number;
  row(item: Item, index: number): HTMLElement;
  pick(item: Item, index: number): void;
  /** On a double click, or Enter. */
  open?(item: Item): void;
}

/** A listbox that keeps only the rows in sight in the DOM. */
export class VirtualList<Item> {
  readonly element: HTMLElement;
  private readonly rows = h("div", "rows");
  private readonly rowHeight: number;
  private readonly id = uniqueId();
  private items: Item[] = [];
  private drawn = new Map<number, HTMLElement>();
  private current = -1;
  /** Where the keyboard is. It differs from `current` on rows that cannot be selected. */
  private cursor = -1;
  private hidden = true;
  private related?: (item: Item) => boolean;

  constructor(private readonly options: ListOptions<Item>) {
    this.rowHeight = options.rowHeight ?? ROW_HEIGHT;
    this.element = h("div", `list ${options.classes ?? ""}`, this.rows);
    set(this.element, { role: "listbox", tabindex: 0, "aria-label": options.label });
    this.element.style.setProperty("--tl-row", `${this.rowHeight}px`);
    this.element.addEventListener("scroll", () => this.draw());
    onResize(this.element, () => {
      // A browser forgets the scroll position of what it does not display.
      if (this.hidden) this.reveal();
      this.hidden = this.element.clientHeight === 0;
      this.draw();
    });
    const page = () => Math.floor(this.element.clientHeight / this.rowHeight);
    onKeys(this.element, {
      ArrowDown: () => this.pick(this.cursor + 1),
      ArrowUp: () => this.pick(this.cursor - 1),
      PageDown: () => this.pick(this.cursor + page()),
      PageUp: () => this.pick(this.cursor - page()),
      Enter: () => this.items[this.cursor] !== undefined && options.open?.(this.items[this.cursor]),
    });
  }

  /** Rows are kept while `items` is the same array, so that a double click finds its row again. */
  show(items: Item[], current: number): void {
    if (items !== this.items) this.drawn.clear();
    const moved = items !== this.items || current !== this.current;
    this.items = items;
    this.current = current;
    this.rows.style.height = `${items.length * this.rowHeight}px`;
    if (moved) {
      this.cursor = current;
      this.reveal();
    }
    this.draw();
  }

  /** The next `show` makes its rows anew. */
  invalidate(): void {
    this.drawn.clear();
  }

  /** From the next `show` on, tints the rows that belong with the selection. */
  relate(test: (item: Item) => boolean): void {
    this.related = test;
  }

  private pick(wanted: number): void {
    if (!this.items.length) return;
    const index = clamp(wanted, 0, this.items.length - 1);
    this.options.pick(this.items[index], index);
    this.cursor = index;
    this.reveal();
    this.draw();
  }

  private reveal(): void {
    const { scrollTop, clientHeight } = this.element;
    const top = this.cursor * this.rowHeight;
    if (this.cursor >= 0 && (top < scrollTop || top + this.rowHeight > scrollTop + clientHeight)) {
      const above = Math.floor(clientHeight / 2 / this.rowHeight);
      this.element.scrollTop = top - above * this.rowHeight;
    }
  }

  private draw(): void {
    const { scrollTop, clientHeight } = this.element;
    const bottom = scrollTop + (clientHeight || DEFAULT_HEIGHT);
    const first = Math.max(0, Math.floor(scrollTop / this.rowHeight) - OVERSCAN);
    const end = Math.min(this.items.length, Math.ceil(bottom / this.rowHeight) + OVERSCAN);
    const rows = new Map<number, HTMLElement>();
    for (let index = first; index < end; index++) {
      const row = this.drawn.get(index) ?? this.makeRow(index);
      row.classList.toggle("tl-cursor", index === this.cursor);
      row.classList.toggle("tl-related", this.related?.(this.items[index]) ?? false);
      rows.set(index, set(row, { "aria-selected": index === this.current }));
    }
    const { children } = this.rows;
    const wanted = [...rows.values()];
    if (wanted.length !== children.length || wanted.some((row, at) => row !== children[at])) {
      fill(this.rows, wanted);
    }
    this.drawn = rows;
    this.rows.style.paddingTop = `${first * this.rowHeight}px`;
    set(this.element, { "aria-activedescendant": rows.get(this.cursor)?.id });
  }

  private makeRow(index: number): HTMLElement {
    const item = this.items[index];
    const row = this.options.row(item, index);
    row.classList.add("tl-row");
    row.addEventListener("click", () => this.pick(index));
    row.addEventListener("dblclick", () => this.options.open?.(item));
    const position = { "aria-posinset": index + 1, "aria-setsize": this.items.length };
    return set(row, { role: "option", id: `${this.id}-${index}`, ...position });
  }
}

/** For items of uneven height: the first `size`, and a button for the next ones. */
export function paged<Item>(
  items: Item[],
  render: (item: Item, index: number) => Child,
  size = 40,
  start = 0,
): Child[] {
  const end = start + size;
  const page = items.slice(start, end).map((item, offset) => render(item, start + offset));
  if (end >= items.length) return page;
  const showMore = () => {
    const next = h("div", "", paged(items, render, size, end));
    more.closest<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
    more.replaceWith(...next.childNodes);
  };
  const more = button("link more", showMore, `Show more (${number(items.length - end)} left)`);
  return [...page, more];
}
