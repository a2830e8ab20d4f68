/**
 * The link to a live session in Python.
 *
 * An output carries both a widget and a copy of the session. Where the extension is installed it
 * draws the copy, which also works once the kernel is gone. The widget's model exists all the same,
 * and announces itself here, so that the extension's explorer can follow it while it lives.
 */
import type { Viz } from "@viz-js/viz";
import type { ViewName } from "./context";
import type { Explorer } from "./explorer";
import type { Bytes } from "./session/decode";

/** The session at one moment. tracelab/notebook/widget.py makes it. */
export interface Snapshot {
  file: DataView<ArrayBuffer>;
  revision: number;
  embed: boolean;
  html: string;
  text: string;
}

interface Traits {
  token: string;
  snapshot: Snapshot;
  revision: number;
  step: number;
  view: ViewName | null;
}

type Listener = (message: { id: string; error?: string }, buffers: DataView<ArrayBuffer>[]) => void;

interface Signal<Value> {
  connect(slot: (sender: unknown, value: Value) => void): void;
  disconnect(slot: (sender: unknown, value: Value) => void): void;
}

export interface Model {
  /** Only Jupyter's own front ends have this. */
  widget_manager?: {
    kernel?: { statusChanged?: Signal<string>; disposed?: Signal<void> } | null;
    get_model?(id: string): Promise<{ comm_live?: boolean }>;
  };
  get<Name extends keyof Traits>(name: Name): Traits[Name];
  set(name: "step", value: number): void;
  save_changes(): void;
  send(message: object): void;
  on(event: string, listener: Listener): void;
  off(event: string, listener: Listener): void;
}

/** Shared by every copy of this code on the page: the extension's, and each widget's own. */
interface Page {
  models: Map<string, Model>;
  /** Fires a widget's token when its model comes or goes. */
  events: EventTarget;
  graphviz?: () => Promise<Viz>;
}

export const page: Page = ((globalThis as Record<symbol, Page>)[Symbol.for("tracelab.page")] ??= {
  models: new Map(),
  events: new EventTarget(),
});

export function bytesOf({ buffer, byteOffset, byteLength }: DataView<ArrayBuffer>): Bytes {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** Asks the kernel for a file. */
export function request(model: Model, want: "graphviz" | "page" | "redacted"): Promise<Bytes> {
  const id = Math.random().toString(36);
  const token = model.get("token");
  return new Promise((resolve, reject) => {
    const refuse = () => reject(new Error("This needs a kernel: run the cell again."));
    if (!page.models.has(token)) return refuse();
    const giveUp = () => page.models.has(token) || refuse();
    page.events.addEventListener(token, giveUp);
    const listener: Listener = (message, buffers) => {
      if (message.id !== id) return;
      model.off("msg:custom", listener);
      page.events.removeEventListener(token, giveUp);
      if (message.error) reject(new Error(message.error));
      else resolve(bytesOf(buffers[0]));
    };
    model.on("msg:custom", listener);
    try {
      model.send({ id, want });
    } catch {
      refuse();
    }
  });
}

/** Keeps an explorer and a model in step, both ways. Returns what ends that. */
export function follow(explorer: Explorer, model: Model): () => void {
  const load = () => void explorer.load(bytesOf(model.get("snapshot").file));
  // The kernel only says that there is news, and answers once it is free: a burst costs one update.
  const catchUp = () => {
    if (model.get("revision") !== model.get("snapshot").revision) model.send({ want: "snapshot" });
  };
  const move = () => explorer.goTo(model.get("step"));
  const listeners = Object.entries({
    "change:snapshot": load,
    "change:revision": catchUp,
    "change:step": move,
  });
  for (const [event, listener] of listeners) model.on(event, listener);
  explorer.host.redacted = () => request(model, "redacted");
  explorer.onStep = (step) => {
    model.set("step", step);
    model.save_changes();
  };
  explorer.setLive(true);
  load();
  move();
  catchUp();
  return () => {
    for (const [event, listener] of listeners) model.off(event, listener);
    explorer.host.redacted = explorer.onStep = undefined;
    explorer.setLive(false);
  };
}
