/** The panel beside the graph: the selected node, or else a key to the drawing. */
import { type Context, selectNode, watchedCall } from "../../context";
import type { Graph, GraphNode, Verdict } from "../../session/document";
import type { Names } from "../../session/names";
import { button, type Child, h } from "../../ui/dom";
import { count, number, placeName } from "../../ui/format";
import { highlight } from "../../ui/highlight";
import { paged } from "../../ui/list";
import { codeBlock, facts, kernelStatus, prose, stepLink, verdictMark } from "../../ui/parts";
import { realValue, selectSample, tripText } from "../values/parts";

export function describeNode(
  context: Context,
  trace: number,
  node: GraphNode,
  names: Names,
): Child[] {
  const { recording } = context;
  const { nodes, kernels } = recording.history(trace);
  const kernel = kernels.get(node.id);
  const step = recording.sessionStep(trace, node.step);
  const link = (other: GraphNode) =>
    button(
      "link mono",
      () => selectNode(context, trace, other.id),
      names.variable(other) ?? other.label,
    );
  const links = (others: GraphNode[]) => h("span", "flow", paged(others, link, 8));
  const inputs = [...new Set(node.inputs)].flatMap((id) => nodes.get(id) ?? []);
  const users = [...nodes.values()].filter(
    ({ op, inputs }) => op !== "checkpoint" && inputs.includes(node.id),
  );
  const showKernel = () =>
    context.select({ trace, step, node: node.id, listing: `kernel ${kernel!.name}` }, "code");
  const call = watchedCall(context, trace);
  const seen = call?.ofNode(trace, node.id, context.selection().trips);
  const when = seen?.sample.trip.length ? `on ${tripText(seen.sample.trip)}` : "in Values";
  return [
    h("div", "", h("strong", "title mono", names.caption(node))),
    node.text && codeBlock(node.text),
    facts(
      node.type && ["Type", h("span", "mono type", node.type)],
      seen !== undefined && [
        "Real",
        realValue(seen),
        h(
          "div",
          "",
          button("link", () => selectSample(context, call!, seen, true), when),
        ),
      ],
      node.line > 0 && ["Line", stepLink(context, step, placeName(node))],
      inputs.length > 0 && ["Inputs", links(inputs)],
      users.length > 0 && ["Used by", links(users)],
      kernel?.native === true && [
        "Kernel",
        button("link mono", showKernel, kernel.name),
        h("div", "", kernelStatus(kernel)),
      ],
    ),
    kernel?.reason && h("p", "dim", !kernel.native && "Not in a kernel: ", prose(kernel.reason)),
    node.line > 0 && h("div", "quote mono wrap", highlight(recording.textAt(node).trim())),
  ];
}

export function describeGraph({ ops, native_ops }: Graph, hasKernels: boolean): Child[] {
  const key = (verdict: Verdict, text: string) => h("div", "", verdictMark(verdict), text);
  return [
    h("div", "", h("strong", "title", count(ops, "operation"))),
    hasKernels && key("native", `${number(native_ops)} native`),
    hasKernels && key("library", `${number(ops - native_ops)} run by NumPy or a library`),
    h(
      "p",
      "dim",
      hasKernels
        ? "Pick a node to see its line and kernel. Nodes after the current step are faint, and a dashed arrow goes to a loop's next trip."
        : "Pick a node to see its line. Nodes after the current step are faint.",
    ),
    h("p", "dim", "Drag to pan, Ctrl+wheel to zoom, and click a cluster's name to fold it."),
  ];
}
