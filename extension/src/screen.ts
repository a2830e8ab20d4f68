/** A header, the views, and the selection that they share. */
import type { Context, Host, Selection, View, ViewName } from "./context";
import { exportItems } from "./export/menu";
import type { Bytes } from "./session/decode";
import { type Recording, shortName } from "./session/recording";
import { button, type Child, fill, h, onKeys, set, uniqueId } from "./ui/dom";
import { cellNumbers, number, placeName } from "./ui/format";
import { icon } from "./ui/icons";
import { menu, popup } from "./ui/menu";
import { empty, facts, prose } from "./ui/parts";
import { breaks } from "./views/breaks";
import { closures } from "./views/closures";
import { code } from "./views/code";
import { graph } from "./views/graph";
import { guards } from "./views/guards";
import { overview } from "./views/overview";
import { shareBar } from "./views/overview/times";
import { steps } from "./views/steps";
import { steppingKeys, transport } from "./views/steps/transport";
import { values } from "./views/values";

/** `stepped` views show one step, so they come with the stepping controls. */
const VIEWS: Record<ViewName, { label: string; make(context: Context): View; stepped?: true }> = {
  overview: { label: "Overview", make: overview },
  steps: { label: "Steps", make: steps, stepped: true },
  graph: { label: "Graph", make: graph, stepped: true },
  guards: { label: "Guards", make: guards },
  breaks: { label: "Breaks", make: breaks },
  closures: { label: "Closures", make: closures, stepped: true },
  code: { label: "Code", make: code },
  values: { label: "Values", make: values },
};
const NAMES = Object.keys(VIEWS) as ViewName[];

const KEYS = [
  ["← →", "previous or next step"],
  ["o i u", "over, into, out; backward with Shift"],
  ["b", "next break; previous with Shift"],
  ["Home End", "first or last step"],
  ["↑ ↓", "move in a list or the graph"],
  ["+ - 0", "zoom the timeline or the graph"],
  ["/", "search"],
  ["1 … 8", "choose a view"],
];

interface Shell {
  host: Host;
  only: ViewName | null | undefined;
  badge: HTMLElement;
  onStep(step: number): void;
}

const fingerprint = ({ views, document }: Recording) =>
  JSON.stringify([views.failure, document.failure?.scene?.frames.id]);

/** The explorer's content for one state of a session. */
/** The time comes first. */
function headline({ views: { summary, times } }: Recording): Child {
  const { timing } = summary;
  const rest = summary.headline.split(" · ").filter((part) => part !== timing);
  return [
    timing && times && [shareBar(times), h("span", "", timing)],
    h("span", "headline", rest.join(" · ")),
  ];
}

export class Screen {
  readonly element: HTMLElement;
  readonly context: Context;
  /** It has moved to a failure that the earlier screen did not have. */
  readonly jumped: boolean;
  private selection: Selection;
  private current: ViewName;
  private readonly views = new Map<ViewName, View>();
  private readonly realViews = new Map<ViewName, View>();
  private readonly tabs = new Map<ViewName, HTMLElement>();
  private readonly panel = set(h("div", "panel"), { id: uniqueId(), tabindex: -1 });
  private readonly status = set(h("span", "clip grow"), { role: "status" });
  private readonly controls?: View;

  constructor(
    private readonly recording: Recording,
    file: Bytes,
    private readonly shell: Shell,
    earlier?: Screen,
  ) {
    const { failure, summary } = recording.views;
    for (const [file, number] of recording.document.cell_numbers) cellNumbers.set(file, number);
    this.context = {
      recording,
      host: shell.host,
      selection: () => this.selection,
      select: (target, view) => this.select(target, view),
    };
    this.selection = { step: 0, trace: Math.max(0, recording.traceAt(0)), initial: true };
    this.current = earlier?.current ?? "overview";
    if (
      earlier &&
      recording.has(earlier.selection.step) &&
      earlier.selection.trace in recording.traces
    ) {
      // What belongs to the earlier document does not carry over.
      const { real, frame, cell, seen, ...rest } = earlier.selection;
      const stays = !real || recording.real;
      this.selection = stays ? { ...rest, real, frame, cell } : rest;
    }
    const isNew = fingerprint(recording) !== (earlier && fingerprint(earlier.recording));
    this.jumped = Boolean(failure && isNew && (recording.real || recording.has(failure.step)));
    if (failure && this.jumped) {
      const [step, trace] = [Math.max(failure.step, 0), Math.max(failure.trace, 0)];
      const frame = recording.real ? undefined : recording.usersFrame(step).frame;
      this.selection = { step, trace, frame, real: recording.real !== undefined };
      this.current = "steps";
    }
    this.current = shell.only ?? this.current;
    this.controls = recording.length ? transport(this.context) : undefined;

    const exports = () => exportItems(this.context, file, (problem) => fill(this.status, problem));
    const help = () => facts(...KEYS.map(([keys, text]): [string, string] => [keys, text]));
    const header = h(
      "div",
      "header",
      h(
        "div",
        "flow grow",
        set(h("strong", "title mono", shortName(summary.title)), { title: summary.title }),
        headline(recording),
      ),
      shell.badge,
      popup(icon("keys"), "Keyboard shortcuts", "dialog", help),
      menu(["Export", icon("down")], "Export", exports),
    );
    const body = this.hasContent
      ? [
          !shell.only && this.tabList(),
          this.controls?.element,
          this.panel,
          h("div", "footer", this.status),
        ]
      : empty(
          "Nothing has been compiled yet",
          prose(summary.notices.join(" ") || "Traces appear once a compiled function is called."),
        );
    this.element = set(h("div", "screen", header, body), { tabindex: -1 });
    onKeys(this.element, {
      ...steppingKeys(this.context),
      ...Object.fromEntries(NAMES.map((name, index) => [index + 1, () => this.open(name)])),
      "/": () => this.search(),
    });
  }

  private get hasContent(): boolean {
    return this.recording.traces.length > 0 || this.recording.views.failure !== null;
  }

  private tabList(): HTMLElement {
    const { breaks, summary } = this.recording.views;
    const counts: Partial<Record<ViewName, number>> = {
      breaks: breaks.length,
      guards: summary.recompiles,
    };
    for (const name of NAMES) {
      const amount = counts[name]
        ? set(h("span", "count"), { "data-count": counts[name], "aria-hidden": true })
        : null;
      const tab = button("tab", () => this.open(name), VIEWS[name].label, amount);
      this.tabs.set(
        name,
        set(tab, { role: "tab", id: uniqueId(), "aria-controls": this.panel.id }),
      );
    }
    const list = set(h("div", "tabs", [...this.tabs.values()]), {
      role: "tablist",
      "aria-label": "Views",
    });
    const turn = (index: number) => {
      this.open(NAMES.at(index % NAMES.length)!);
      this.tabs.get(this.current)!.focus();
    };
    onKeys(list, {
      ArrowRight: () => turn(NAMES.indexOf(this.current) + 1),
      ArrowLeft: () => turn(NAMES.indexOf(this.current) - 1),
      Home: () => turn(0),
      End: () => turn(-1),
    });
    return list;
  }

  private search(): void {
    if (!VIEWS[this.current].stepped) this.open("steps");
    this.element.querySelector<HTMLInputElement>("[role=combobox]")?.select();
  }

  private open(name: ViewName): void {
    this.current = this.shell.only ?? name;
    this.update();
  }

  private select(target: Partial<Selection>, view = this.current): void {
    const before = this.selection;
    const moved = target.step !== undefined && this.recording.has(target.step);
    const step = moved ? target.step! : before.step;
    const trace = target.trace ?? (moved ? this.recording.traceAt(step) : before.trace);
    // A cell stays picked while one steps through its trace, to watch it.
    const sameCells = trace === before.trace && Boolean(target.real) === Boolean(before.real);
    this.selection = {
      cell: sameCells ? before.cell : undefined,
      ...target,
      call: target.call ?? before.call,
      trips: target.trips ?? before.trips,
      step,
      trace,
    };
    this.open(view);
    if (step !== before.step) this.shell.onStep(step);
  }

  /** Whether the current view shows the real frames of the failure. */
  private get isReal(): boolean {
    return Boolean(this.selection.real) && ["steps", "closures"].includes(this.current);
  }

  private realSelection(): Selection {
    const { frame, cell } = this.selection;
    const { blamed } = this.recording.document.failure!.scene!;
    return { step: 0, trace: 0, frame: frame ?? blamed, cell };
  }

  private realContext(): Context {
    return {
      recording: this.recording.real!,
      host: this.shell.host,
      traced: this.context,
      selection: () => this.realSelection(),
      select: ({ frame, cell = this.selection.cell, place }, view) =>
        this.select({ real: true, frame, cell, place }, view),
    };
  }

  private view(name: ViewName): View {
    const needsTrace = name !== "overview" && !this.recording.traces.length;
    if (!this.isReal && (needsTrace || (VIEWS[name].stepped && !this.controls))) {
      return { element: empty("No steps", "Nothing was traced: see the Overview."), update() {} };
    }
    const views = this.isReal ? this.realViews : this.views;
    if (!views.has(name)) {
      views.set(name, VIEWS[name].make(this.isReal ? this.realContext() : this.context));
    }
    return views.get(name)!;
  }

  update(): void {
    if (!this.hasContent) return;
    for (const [name, tab] of this.tabs) {
      set(tab, {
        "aria-selected": name === this.current,
        tabindex: name === this.current ? 0 : -1,
      });
    }
    const tab = this.tabs.get(this.current);
    set(this.panel, { role: tab && "tabpanel", "aria-labelledby": tab?.id });
    this.element.dataset.view = this.current;
    if (this.controls) {
      this.controls.element.hidden = !VIEWS[this.current].stepped;
      this.controls.update(this.selection);
    }
    try {
      const view = this.view(this.current);
      if (this.panel.firstChild !== view.element) fill(this.panel, view.element);
      view.update(this.isReal ? this.realSelection() : this.selection);
    } catch (error) {
      fill(this.panel, empty("This view cannot be shown", `The session may be damaged. ${error}`));
    }
    fill(this.status, this.whereabouts());
  }

  private whereabouts(): Child {
    const { step, initial } = this.selection;
    if (this.isReal) return "the real frames, as the exception left them";
    if (!this.recording.has(step)) return null;
    if (initial) return `${number(this.recording.length)} steps recorded`;
    const position = this.recording.at(step);
    const [, opname, argrepr] = position.instruction;
    const parts = [
      `step ${step}`,
      `${position.code.name}, ${placeName(position)}`,
      `${opname} ${argrepr}`.trim(),
    ];
    return [...parts, `trace ${this.recording.traceLabel(position.trace)}`].join(" · ");
  }
}
