/** Which nodes and edges of a graph are worth drawing. */
import type { GraphNode } from "../../session/document";

export interface Link {
  from: number;
  to: number;
  /** `carried`: to the next trip of a loop. `control`: from a branch to the way out that it takes. */
  kind: "data" | "carried" | "control";
}

export interface Flow {
  nodes: GraphNode[];
  links: Link[];
}

const LOOPS = new Set(["for", "while"]);
export const PLUMBING = new Set(["checkpoint", "yield", "continue"]);

const inputsOf = ({ id, inputs }: GraphNode, to = id, kind: Link["kind"] = "data") =>
  inputs.map((from): Link => ({ from, to, kind }));

export function everything(nodes: GraphNode[]): Flow {
  return { nodes, links: nodes.flatMap((node) => inputsOf(node)) };
}

/** The flow of data. A checkpoint or exit takes every live value, and its edges would hide that. */
export function essentials(nodes: GraphNode[]): Flow {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const loopAround = new Map<number, number>();
  for (const { id, parent } of nodes) {
    const isLoop = LOOPS.has(byId.get(parent)?.op ?? "");
    loopAround.set(id, isLoop ? parent : (loopAround.get(parent) ?? -1));
  }
  const linksOf = (node: GraphNode): Link[] => {
    switch (node.op) {
      case "checkpoint":
        return [];
      case "yield":
        return inputsOf(node, node.parent);
      case "continue":
        return inputsOf(node, loopAround.get(node.id), "carried");
      case "break":
      case "exit":
      case "fail":
        return [{ from: node.parent, to: node.id, kind: "control" }];
      default:
        return inputsOf(node);
    }
  };
  const links = nodes.flatMap(linksOf).filter(({ from, to }) => from !== to && byId.has(from));
  const linked = new Set(links.flatMap(({ from, to }) => [from, to]));
  // A loop that hands on no value is only its cluster.
  const idle = ({ id, op }: GraphNode) => (LOOPS.has(op) || op === "return") && !linked.has(id);
  const shown = nodes.filter((node) => !PLUMBING.has(node.op) && !idle(node));
  return { nodes: shown.length ? shown : nodes, links };
}
