/** The explorer as its three entries see it: an element that shows the bytes of a session. */
import type { Host, ViewName } from "./context";
import { Screen } from "./screen";
import { type Bytes, decode } from "./session/decode";
import { Recording } from "./session/recording";
import { type Child, fill, h, set } from "./ui/dom";
import { badge, empty } from "./ui/parts";

function installStyles(element: Element): void {
  // A host may put outputs in a shadow root, which the page's styles do not reach.
  const root = element.getRootNode();
  const home = root instanceof ShadowRoot ? root : document.head;
  const present = [...home.querySelectorAll("style[data-tracelab]")];
  if (present.some((style) => style.textContent === STYLES)) return;
  home.append(set(h("style", "", STYLES), { "data-tracelab": "" }));
}

export interface Options {
  /** Show only this view, without tabs. */
  only?: ViewName | null;
  /** Take the whole height of the parent. */
  fill?: boolean;
}

export class Explorer {
  readonly element = h("div", "explorer");
  /** Told when the user moves to another step. */
  onStep?: (step: number) => void;
  private readonly liveBadge = set(badge("live", "native"), {
    title: "Later calls appear here",
    hidden: "",
  });
  private screen?: Screen;
  private wantedStep?: number;
  private loads = 0;

  constructor(
    parent: Element,
    readonly host: Host,
    private readonly options: Options = {},
  ) {
    installStyles(parent);
    this.element.classList.toggle("tl-fill", Boolean(options.fill));
    set(this.element, { role: "region", "aria-label": "tracelab explorer" });
    // JupyterLab reads the attribute; other notebooks listen for keys further up the page.
    set(this.element, { "data-lm-suppress-shortcuts": true });
    this.element.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey) event.stopPropagation();
    });
    parent.append(this.element);
  }

  /** Shows a session file. One that has grown from the present one keeps the user's place. */
  async load(file: Bytes): Promise<void> {
    const load = ++this.loads;
    try {
      const recording = new Recording(await decode(file));
      if (load !== this.loads) return;
      const onStep = (step: number) => this.onStep?.(step);
      const shell = { host: this.host, only: this.options.only, badge: this.liveBadge, onStep };
      const earlier = this.screen;
      this.screen = new Screen(recording, file, shell, earlier);
      const focused = this.element.contains(document.activeElement);
      this.element.replaceChildren(this.screen.element);
      if (focused) this.screen.element.focus({ preventScroll: true });
      this.screen.update();
      if (earlier && this.screen.jumped) {
        this.wantedStep = undefined;
        onStep(this.screen.context.selection().step);
      } else if (this.wantedStep !== undefined) this.goTo(this.wantedStep);
    } catch (error) {
      this.screen = undefined;
      this.say(set(empty("This session cannot be opened", String(error)), { role: "alert" }));
    }
  }

  say(message: Child): void {
    fill(this.element, message);
  }

  /** A step that the session does not have yet is kept for when it has grown. */
  goTo(step: number): void {
    const context = this.screen?.context;
    this.wantedStep = context?.recording.has(step) ? undefined : step;
    if (context?.recording.has(step) && step !== context.selection().step) context.select({ step });
  }

  setLive(live: boolean): void {
    this.liveBadge.hidden = !live;
  }
}
