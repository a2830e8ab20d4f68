/** What was captured, growing with the current step. */
import { type Context, type Selection, selectNode, type View, watchedCall } from "../../context";
import type { Cluster, GraphNode } from "../../session/document";
import type { LiveFrame } from "../../session/history";
import { isDynamo, samePlace } from "../../session/recording";
import { columns } from "../../ui/columns";
import { button, fill, h, onKeys, set } from "../../ui/dom";
import { empty, scroller, traceChooser } from "../../ui/parts";
import { isNonfinite, sampleText } from "../values/parts";
import { describeGraph, describeNode } from "./inspector";
import { PLUMBING } from "./flow";
import { layOut } from "./layout";
import { type Box, type Drawing, Outline, VALUE_ROOM } from "./outline";
import { Viewport } from "./viewport";

const GROUPINGS: [label: string, kinds: Cluster["kind"][]][] = [
  ["frames", ["frame"]],
  ["loops", ["loop", "branch"]],
  ["kernels", ["kernel"]],
];

const DETAILS = "Show checkpoints, and the values that each exit hands to Python";

/** An edge longer than this, in points, is drawn faintly unless it is the selected node's. */
const LONG_EDGE = 200;

function isLong(edge: SVGGElement): boolean {
  const { width, height } = edge.getBBox();
  return Math.hypot(width, height) > LONG_EDGE;
}

class GraphView implements View {
  readonly element: HTMLElement;
  private readonly viewport = new Viewport((target) => this.click(target));
  private readonly inspector = set(scroller("padded inspector"), {
    role: "group",
    "aria-label": "Node",
  });
  private readonly expandAll = button(
    "tool",
    () => this.change((each) => each.expandAll()),
    "Expand",
  );
  private readonly detailed = set(h("input"), { type: "checkbox" });
  private readonly switches = new Map<HTMLInputElement, Cluster["kind"][]>();
  private readonly outlines = new Map<number, Outline>();
  private readonly chooser;
  private outline?: Outline;
  private drawing?: Drawing;
  private elements = new Map<string, SVGElement>();
  /** Counts layouts, so that a slow one cannot replace a later one. */
  private generation = 0;

  constructor(private readonly context: Context) {
    const { graphs } = context.recording.views;
    this.chooser = traceChooser(
      context,
      "Trace",
      graphs.map(({ trace }) => trace),
    );
    const toolbar = h(
      "div",
      "toolbar",
      this.chooser.element,
      h(
        "span",
        "flow grow",
        h("span", "dim wide", "Show"),
        GROUPINGS.map((each) => this.grouping(...each)),
        set(h("label", "check", this.detailed, "exits"), { title: DETAILS }),
      ),
      h(
        "span",
        "tools",
        button("tool", () => this.change((each) => each.collapseAll()), "Collapse"),
        this.expandAll,
      ),
      this.viewport.tools,
    );
    this.element = h(
      "div",
      "column",
      toolbar,
      columns("graph", this.viewport.element, this.inspector),
    );
    this.detailed.addEventListener("change", () =>
      this.change((outline) => (outline.detailed = this.detailed.checked)),
    );
    onKeys(this.viewport.element, {
      ArrowDown: () => this.walk(1),
      ArrowUp: () => this.walk(-1),
      Enter: () => this.foldAroundCurrent(),
    });
  }

  update(selection: Selection): void {
    const outline = this.outlineFor(selection);
    const other = outline !== this.outline;
    this.outline = outline;
    this.chooser.update(outline.graph.trace);
    const isPicked = selection.node !== undefined || selection.place || selection.variable;
    const picked = isPicked ? this.currentNode()?.id : undefined;
    const opened = picked !== undefined && outline.reveal(picked);
    if (other || opened) void this.redraw(!other);
    else this.paint();
  }

  /** The selected trace's graph; for a trace that has none, the nearest earlier one. */
  private outlineFor(selection: Selection): Outline {
    const { traces, views } = this.context.recording;
    const graph = views.graphs.findLast(({ trace }) => trace <= selection.trace) ?? views.graphs[0];
    if (!this.outlines.has(graph.trace)) {
      this.outlines.set(graph.trace, new Outline(graph, traces[graph.trace]));
    }
    return this.outlines.get(graph.trace)!;
  }

  private grouping(label: string, kinds: Cluster["kind"][]): HTMLElement {
    const input = set(h("input"), { type: "checkbox" });
    this.switches.set(input, kinds);
    input.addEventListener("change", () =>
      this.change(({ dissolved }) =>
        kinds.forEach((kind) => dissolved[input.checked ? "delete" : "add"](kind)),
      ),
    );
    return h("label", "check", input, label);
  }

  private change(edit: (outline: Outline) => void): void {
    edit(this.outline!);
    void this.redraw(false);
  }

  private async redraw(keepPosition: boolean): Promise<void> {
    const outline = this.outline!;
    const generation = ++this.generation;
    // Opening all of a large graph at once would freeze the page while it is laid out.
    this.expandAll.disabled = outline.large;
    this.detailed.checked = outline.detailed;
    for (const [input, [kind]] of this.switches) {
      input.checked = !outline.dissolved.has(kind);
      input.disabled = outline.large;
    }
    if (!this.drawing) this.viewport.say(empty("Laying out the graph…"));
    this.drawing = undefined;
    const drawing = outline.draw();
    try {
      const picture = await layOut(this.context.host, drawing.dot);
      if (generation !== this.generation) return;
      this.drawing = drawing;
      this.adopt(picture, drawing);
      this.viewport.show(picture, keepPosition);
      const edges = [...picture.querySelectorAll<SVGGElement>(".tl-edge")];
      for (const edge of edges.filter(isLong)) edge.classList.add("tl-long");
      this.paint();
    } catch (error) {
      this.viewport.say(empty("The graph could not be laid out", (error as Error).message));
    }
  }

  private adopt(picture: SVGSVGElement, { boxes, open, edges }: Drawing): void {
    const { kernels } = this.context.recording.history(this.outline!.graph.trace);
    const tone = ({ kind, id }: GraphNode) =>
      kind !== "op" && kind !== "library" ? kind : kernels.get(id)?.native ? "native" : "library";
    const groups = picture.querySelectorAll<SVGElement>("g[data-id]");
    this.elements = new Map([...groups].map((group) => [group.dataset.id!, group]));
    for (const [id, { cluster, nodes }] of boxes) {
      const [node] = nodes;
      set(this.elements.get(id)!, {
        class: "tl-node",
        role: "button",
        "data-tone": cluster ? cluster.kind : tone(node),
        "aria-label": cluster ? `Expand ${cluster.label}` : `${node.label} ${node.type}`.trim(),
      });
    }
    for (const [id, { kind, label }] of open) {
      const element = set(this.elements.get(id)!, { class: "tl-cluster", "data-tone": kind });
      const title = element.querySelector("text");
      if (title) set(title, { role: "button", "aria-label": `Collapse ${label}` });
    }
    for (const id of edges.keys()) this.elements.get(id)?.classList.add("tl-edge");
  }

  /** The nodes of the line or the variable that was picked. */
  private related(): GraphNode[] {
    const { recording } = this.context;
    const { place, variable, node } = this.context.selection();
    const { graph, names } = this.outline!;
    const nodes = recording.traces[graph.trace].nodes.filter(({ op }) => !PLUMBING.has(op));
    if (variable) return nodes.filter((each) => names.belongsTo(each, variable));
    if (!place || node !== undefined) return [];
    const own = nodes.filter((each) => samePlace(each, place));
    // A line that only calls a function has the nodes of that call.
    const callsIt = ({ frame, instruction }: LiveFrame) => {
      const { file, instructions } = recording.codeOf(graph.trace, frame);
      return samePlace({ file, line: instructions[instruction]?.[3] }, place);
    };
    const history = recording.history(graph.trace);
    return own.length ? own : nodes.filter(({ step }) => history.chain(step).some(callsIt));
  }

  /** The node that was picked, or the first that the current step makes, or the next related one. */
  private currentNode(): GraphNode | undefined {
    const { trace, node, step, initial } = this.context.selection();
    if (initial || trace !== this.outline!.graph.trace) return undefined;
    const { nodes, first_step } = this.context.recording.traces[trace];
    if (node !== undefined) return nodes.find(({ id }) => id === node);
    const [related, now] = [this.related(), step - first_step];
    const isMade = (each: GraphNode) =>
      each.kind !== "input" && each.op !== "checkpoint" && each.step === now;
    return related.length
      ? (related.find((each) => each.step >= now) ?? related.at(-1))
      : nodes.find(isMade);
  }

  /** Fills the line that each node has for its value on the chosen trip. */
  private showValue(element: SVGElement, node: GraphNode): void {
    const room = [...element.querySelectorAll("text")].at(-1);
    if (!room || (room.textContent !== VALUE_ROOM && !room.dataset.value)) return;
    const { trace } = this.outline!.graph;
    const call = watchedCall(this.context, trace);
    const sample = call?.ofNode(trace, node.id, this.context.selection().trips)?.sample;
    const text = sample ? sampleText(sample) : "no value";
    room.dataset.value = "true";
    room.textContent =
      text.length > VALUE_ROOM.length + 2 ? `${text.slice(0, VALUE_ROOM.length)}…` : text;
    set(element, { "data-nonfinite": sample !== undefined && isNonfinite(sample) });
  }

  private boxOf(node: GraphNode | undefined): Box | undefined {
    return (
      node && [...(this.drawing?.boxes.values() ?? [])].find(({ nodes }) => nodes.includes(node))
    );
  }

  private paint(): void {
    const { graph, names } = this.outline!;
    const node = this.currentNode();
    fill(
      this.inspector,
      node
        ? describeNode(this.context, graph.trace, node, names)
        : describeGraph(graph, !isDynamo(this.context.recording.traces[graph.trace])),
    );
    if (!this.drawing) return;
    const { step, initial } = this.context.selection();
    const now = initial ? Infinity : step - this.context.recording.traces[graph.trace].first_step;
    const current = this.boxOf(node);
    const future = new Set<string>();
    const related = new Set(this.related());
    for (const [id, { nodes, cluster }] of this.drawing.boxes) {
      if (!cluster) this.showValue(this.elements.get(id)!, nodes[0]);
      if (nodes.every((each) => each.step > now)) future.add(id);
      set(this.elements.get(id)!, {
        "aria-current": id === current?.id,
        "data-future": future.has(id),
        "data-related": nodes.some((each) => related.has(each)),
      });
    }
    for (const [id, target] of this.drawing.edges) {
      const near = current !== undefined && id.split("_").includes(current.id);
      const element = this.elements.get(id);
      if (element) set(element, { "data-future": future.has(target), "data-near": near });
    }
    // Most steps make no node: then the drawing follows the newest.
    const made = [...this.drawing.boxes.values()].filter(({ id }) => !future.has(id));
    const newest =
      current ?? (initial ? undefined : made.findLast(({ nodes }) => nodes[0].step >= 0));
    if (newest) this.viewport.reveal(this.elements.get(newest.id)!);
  }

  private click(target: Element): void {
    const id = target.closest<SVGElement>("g[data-id]")?.dataset.id ?? "";
    const box = this.drawing?.boxes.get(id);
    const cluster = box
      ? box.cluster
      : target.matches("text")
        ? this.drawing?.open.get(id)
        : undefined;
    if (cluster) this.fold(cluster);
    else if (box) selectNode(this.context, this.outline!.graph.trace, box.nodes[0].id);
  }

  private fold(cluster: Cluster): void {
    this.outline!.toggle(cluster);
    void this.redraw(true);
  }

  private foldAroundCurrent(): void {
    const node = this.currentNode();
    const cluster = node && (this.boxOf(node)?.cluster ?? this.outline!.around(node.id).at(-1));
    if (cluster) this.fold(cluster);
  }

  private walk(by: number): void {
    const { trace } = this.outline!.graph;
    const nodes = [...(this.drawing?.boxes.values() ?? [])].flatMap((box) => box.nodes);
    const next = nodes[nodes.indexOf(this.currentNode()!) + by];
    if (next) selectNode(this.context, trace, next.id);
  }
}

export function graph(context: Context): View {
  if (context.recording.views.graphs.length) return new GraphView(context);
  return { element: empty("No graph", "No array or number operation was captured."), update() {} };
}
