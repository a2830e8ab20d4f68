/** Which clusters of a graph are open, and the DOT that draws it so. */
import type { Cluster, Graph, GraphNode, Trace } from "../../session/document";
import { append } from "../../session/history";
import { Names } from "../../session/names";
import { essentials, everything } from "./flow";

/** Layout takes longer than a person waits beyond about this many boxes. */
const MOST_BOXES = 150;
/** About as many as one can take in at first sight. */
const FIRST_BOXES = 48;
const LONGEST_LABEL = 36;

export const VALUE_ROOM = "·".repeat(24);

/** What stands in the drawing: a node, or a closed cluster for all the nodes inside it. */
export interface Box {
  id: string;
  nodes: GraphNode[];
  cluster?: Cluster;
}

export interface Drawing {
  dot: string;
  /** By the id of their element. */
  boxes: Map<string, Box>;
  open: Map<string, Cluster>;
  /** The id of the box that each edge points to. */
  edges: Map<string, string>;
}

/** A DOT string that shows exactly these lines, whatever they hold. */
function label(...lines: string[]): string {
  const escape = (line: string) => {
    const letters = [...line.replace(/\p{Cc}|\p{Cs}|[\ufffe\uffff]/gu, " ")];
    const cut =
      letters.length > LONGEST_LABEL ? [...letters.slice(0, LONGEST_LABEL), "…"] : letters;
    return cut.join("").replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;");
  };
  return `"${lines.filter(Boolean).map(escape).join("\\n")}"`;
}

const SHAPES: Record<GraphNode["kind"], string> = {
  input: 'style="filled,rounded", fillcolor="#f3f4f6"',
  op: 'fillcolor="#ffffff"',
  library: 'peripheries=2, fillcolor="#eef4ff"',
  control: 'style="filled,rounded,bold", fillcolor="#f5f0ff"',
  exit: 'style="filled,rounded", fillcolor="#f3f4f6"',
};

const EDGES = {
  data: "",
  carried: ", style=dashed, constraint=false",
  control: ", style=dotted",
};

export class Outline {
  private readonly byId: Map<string, Cluster>;
  private readonly home = new Map<number, Cluster>();
  private readonly closed = new Set<Cluster>();
  /** Kinds of cluster that are not drawn: their nodes belong to the cluster around them. */
  readonly dissolved = new Set<Cluster["kind"]>();
  /** Whether checkpoints, and all that an exit hands to Python, are drawn. */
  detailed = false;
  /** Whether each node has a line for its real value, which the view fills in. */
  readonly watched: boolean;
  readonly names: Names;
  private readonly nodes: GraphNode[];

  constructor(
    readonly graph: Graph,
    trace: Trace,
  ) {
    this.nodes = trace.nodes;
    this.watched = trace.probes.length > 0;
    this.names = new Names(trace);
    this.byId = new Map(graph.clusters.map((cluster) => [cluster.id, cluster]));
    for (const cluster of graph.clusters) cluster.nodes.forEach((id) => this.home.set(id, cluster));
    this.foldToFit();
  }

  /** Outer clusters get the room first. Only a large graph hides more than its inlined frames. */
  private foldToFit(): void {
    const inside = new Map<string, Cluster[]>();
    for (const cluster of this.graph.clusters) append(inside, cluster.parent, cluster);
    this.collapseAll();
    const waiting = inside.get("") ?? [];
    let boxes = waiting.length;
    for (const cluster of waiting) {
      const children = inside.get(cluster.id) ?? [];
      const more = cluster.nodes.length + children.length - 1;
      const frugal = this.large || (cluster.kind === "frame" && this.nodes.length > FIRST_BOXES);
      if (frugal && boxes + more > FIRST_BOXES) continue;
      boxes += more;
      this.closed.delete(cluster);
      waiting.push(...children);
    }
  }

  get large(): boolean {
    return this.nodes.length > MOST_BOXES;
  }

  collapseAll(): void {
    this.graph.clusters.forEach((cluster) => this.closed.add(cluster));
  }

  expandAll(): void {
    this.closed.clear();
  }

  toggle(cluster: Cluster): void {
    if (!this.closed.delete(cluster)) this.closed.add(cluster);
  }

  /** Opens the clusters around a node. Returns whether any was closed. */
  reveal(node: number): boolean {
    return this.around(node).filter((cluster) => this.closed.delete(cluster)).length > 0;
  }

  /** The drawn clusters around a node, outermost first. */
  around(node: number): Cluster[] {
    const chain = new Set<Cluster>();
    let cluster = this.home.get(node);
    for (; cluster && !chain.has(cluster); cluster = this.byId.get(cluster.parent))
      chain.add(cluster);
    return [...chain].filter(({ kind }) => !this.dissolved.has(kind)).reverse();
  }

  /**
   * Pairs of which the second is drawn lower, so that a graph reads downward like its program
   * instead of spreading sideways: each stretch of nodes in one cluster follows the one before.
   */
  private sequence(nodes: GraphNode[], byFrame: boolean): [GraphNode, GraphNode][] {
    const pairs: [GraphNode, GraphNode][] = [];
    let stretch = new Set<number>();
    let [above, previous, region]: [GraphNode?, GraphNode?, Cluster?] = [];
    for (const node of nodes.filter(({ kind }) => kind !== "input")) {
      const own = this.around(node.id).findLast(({ kind }) => byFrame || kind !== "frame");
      if (own !== region) [above, region, stretch] = [previous, own, new Set()];
      if (above && !node.inputs.some((id) => stretch.has(id))) pairs.push([above, node]);
      stretch.add(node.id);
      previous = node;
    }
    return pairs;
  }

  draw(): Drawing {
    // Ids are our own numbering, so that nothing from the file reaches DOT outside a label.
    const numbers = new Map(this.graph.clusters.map((cluster, index) => [cluster, index]));
    const boxes = new Map<string, Box>();
    const open = new Map<string, Cluster>();
    const members = new Map<string, string[]>();
    const boxOf = new Map<number, string>();
    const { nodes, links } = (this.detailed ? everything : essentials)(this.nodes);
    nodes.forEach((node, index) => {
      let parent = "";
      const chain = this.around(node.id);
      const cluster = chain.find((each) => this.closed.has(each));
      for (const outer of cluster ? chain.slice(0, chain.indexOf(cluster)) : chain) {
        const id = `cluster${numbers.get(outer)}`;
        if (!open.has(id)) append(members, parent, id);
        open.set(id, outer);
        parent = id;
      }
      const id = cluster ? `closed${numbers.get(cluster)}` : `node${index}`;
      if (!boxes.has(id)) {
        boxes.set(id, { id, nodes: [], cluster });
        append(members, parent, id);
      }
      boxes.get(id)!.nodes.push(node);
      boxOf.set(node.id, id);
    });

    const statements = (parent: string): string[] =>
      (members.get(parent) ?? []).map((id) => {
        const cluster = open.get(id);
        if (!cluster) return `${id} [id=${id}, ${attributes(boxes.get(id)!, this)}]`;
        const style = cluster.kind === "frame" ? "rounded,dashed" : "rounded";
        const head = `id=${id}; label=${label(`▾ ${clusterName(cluster)}`)}; style="${style}"`;
        return `subgraph ${id} {\n${head}\n${statements(id).join("\n")}\n}`;
      });

    const edges = new Map<string, string>();
    const arrows: string[] = [];
    for (const link of links) {
      const [from, to] = [boxOf.get(link.from), boxOf.get(link.to)];
      const id = `${from}_${to}`;
      if (!from || !to || from === to || edges.has(id)) continue;
      edges.set(id, to);
      arrows.push(`${from} -> ${to} [id=${id}${EDGES[link.kind]}]`);
    }
    for (const [from, to] of this.sequence(nodes, boxes.size > FIRST_BOXES / 2)) {
      const id = `${boxOf.get(from.id)} -> ${boxOf.get(to.id)} [style=invis]`;
      if (boxOf.get(from.id) !== boxOf.get(to.id) && !arrows.includes(id)) arrows.push(id);
    }
    const dot = ["digraph {", ...DEFAULTS, ...statements(""), ...arrows, "}"].join("\n");
    return { dot, boxes, open, edges };
  }
}

const DEFAULTS = [
  'graph [fontname=Courier, fontsize=11, labeljust=l, color="#9ca3af", bgcolor=transparent]',
  "graph [ranksep=0.22, nodesep=0.16, pad=0.1, newrank=true, nslimit=4, mclimit=0.5]",
  'node [fontname=Courier, fontsize=11, shape=box, style=filled, color="#6b7280"]',
  'node [margin="0.1,0.05", height=0.3, width=0.5]',
  'edge [arrowsize=0.55, color="#6b7280"]',
];

/** Kernels are mostly called kernel0, kernel1 and so on, which says what they are. */
const clusterName = ({ label }: Cluster) => label.replace(/^kernel (?=kernel)/, "");

function attributes({ cluster, nodes }: Box, { names, watched }: Outline): string {
  const [node] = nodes;
  if (!cluster) {
    // A loop's type lists all that it carries.
    const detail =
      node.op === "exit" ? `line ${node.line}` : node.kind === "control" ? "" : node.type;
    const room = watched && node.kind !== "control" && node.kind !== "exit" ? VALUE_ROOM : "";
    return `label=${label(names.caption(node), detail, room)}, ${SHAPES[node.kind]}`;
  }
  const size = `${nodes.length} node${nodes.length === 1 ? "" : "s"}`;
  return `label=${label(`▸ ${clusterName(cluster)}`, size)}, shape=box3d, fillcolor="#f3f4f6"`;
}
