/** The user's names for the values that a graph calls v1, v2 and so on. */
import { EventKind, type GraphNode, type Trace } from "./document";

const GRAPH_NAME = /\bv\d+\b/g;
const INDEXES = new Set(["view", "load", "gather", "store", "scatter"]);

export class Names {
  private readonly known = new Map<string, string>();

  private readonly held = new Map<string, Set<string>>();

  constructor({ nodes, events, values, names, cells }: Trace) {
    for (const { kind, text, label } of nodes) if (kind === "input") this.known.set(text, label);
    events.kind.forEach((kind, row) => {
      if (kind !== EventKind.local && kind !== EventKind.cell) return;
      const name = values.name[events.value[row]];
      const variable = (kind === EventKind.local ? names : cells.name)[events.key[row]];
      if (!name || !variable) return;
      if (!this.known.has(name)) this.known.set(name, variable);
      this.held.set(variable, (this.held.get(variable) ?? new Set()).add(name));
    });
  }

  /** The first variable that held the node's result. */
  variable({ text }: GraphNode): string | undefined {
    return this.known.get(/^(\w+) = /.exec(text)?.[1] ?? "");
  }

  ofValue(name: string): string | undefined {
    return this.known.get(name);
  }

  /** Whether the node is, makes or writes to something that the variable held. */
  belongsTo({ kind, label, text }: GraphNode, variable: string): boolean {
    if (kind === "input") return label === variable;
    const targets = /^(\w+(?:, v\d+)*)(?: = |\[.*\] = )/.exec(text)?.[1].split(", ") ?? [];
    return targets.some((name) => this.held.get(variable)?.has(name));
  }

  /** A few words for a node: `d = sum`, or `u[2:]` rather than one more `view`. */
  caption(node: GraphNode): string {
    if (node.op === "exit" || node.op === "fail") return "to Python";
    const index = INDEXES.has(node.op) && /\bv\d+\[.*?\](?= = |$)/.exec(node.text)?.[0];
    const shown = index && index.replace(GRAPH_NAME, (name) => this.known.get(name) ?? "·");
    const write = shown && shown !== "·[:]" ? `${node.label} ${shown}` : node.label;
    const what = shown && node.type ? shown : write;
    const variable = this.variable(node);
    return variable ? `${variable} = ${what}` : what;
  }
}
