/** Which clusters of a graph are open, and the DOT that draws it so. */
import type { Cluster, Graph, GraphNode } from "../../session/document";
import { append } from "../../session/history";

/** Layout takes longer than a person waits beyond about this many boxes. */
const MOST_BOXES = 150;
const LONGEST_LABEL = 36;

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

export class Outline {
  private readonly byId: Map<string, Cluster>;
  private readonly home = new Map<number, Cluster>();
  private readonly closed = new Set<Cluster>();
  /** Kinds of cluster that are not drawn: their nodes belong to the cluster around them. */
  readonly dissolved = new Set<Cluster["kind"]>();

  constructor(
    readonly graph: Graph,
    private readonly nodes: GraphNode[],
  ) {
    this.byId = new Map(graph.clusters.map((cluster) => [cluster.id, cluster]));
    for (const cluster of graph.clusters) cluster.nodes.forEach((id) => this.home.set(id, cluster));
    if (this.large) this.collapseAll();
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

  draw(): Drawing {
    // Ids are our own numbering, so that nothing from the file reaches DOT outside a label.
    const numbers = new Map(this.graph.clusters.map((cluster, index) => [cluster, index]));
    const boxes = new Map<string, Box>();
    const open = new Map<string, Cluster>();
    const members = new Map<string, string[]>();
    const boxOf = new Map<number, string>();
    this.nodes.forEach((node, index) => {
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
        if (!cluster) return `${id} [id=${id}, ${attributes(boxes.get(id)!)}]`;
        const style = cluster.kind === "frame" ? "rounded,dashed" : "rounded";
        const head = `id=${id}; label=${label(`▾ ${cluster.label}`)}; style="${style}"`;
        return `subgraph ${id} {\n${head}\n${statements(id).join("\n")}\n}`;
      });

    const edges = new Map<string, string>();
    const arrows: string[] = [];
    for (const node of this.nodes) {
      for (const input of node.inputs) {
        const [from, to] = [boxOf.get(input), boxOf.get(node.id)!];
        const id = `${from}_${to}`;
        if (!from || from === to || edges.has(id)) continue;
        edges.set(id, to);
        arrows.push(`${from} -> ${to} [id=${id}]`);
      }
    }
    const dot = ["digraph {", ...DEFAULTS, ...statements(""), ...arrows, "}"].join("\n");
    return { dot, boxes, open, edges };
  }
}

const DEFAULTS = [
  'graph [fontname=Courier, fontsize=11, labeljust=l, color="#9ca3af", bgcolor=transparent]',
  "graph [ranksep=0.26, nodesep=0.16, pad=0.1, newrank=true, nslimit=4, mclimit=0.5]",
  'node [fontname=Courier, fontsize=11, shape=box, style=filled, color="#6b7280"]',
  'node [margin="0.1,0.05", height=0.3, width=0.5]',
  'edge [arrowsize=0.55, color="#6b7280"]',
];

function attributes({ cluster, nodes }: Box): string {
  if (!cluster) return `label=${label(nodes[0].label, nodes[0].type)}, ${SHAPES[nodes[0].kind]}`;
  const size = `${nodes.length} node${nodes.length === 1 ? "" : "s"}`;
  return `label=${label(`▸ ${cluster.label}`, size)}, shape=box3d, fillcolor="#f3f4f6"`;
}
