/** The anywidget. It is sent with every widget, so Graphviz is not part of it. */
import type { Viz } from "@viz-js/viz";
import { Explorer } from "../explorer";
import { startGraphviz } from "../graphviz";
import { follow, type Model, page, request } from "../kernel";

const GONE = new Set(["autorestarting", "dead"]);

async function graphvizFromKernel(model: Model): Promise<Viz> {
  const viz = await startGraphviz(await request(model, "graphviz"));
  page.graphviz = async () => viz;
  return viz;
}

function initialize({ model }: { model: Model }): () => void {
  const token = model.get("token");
  const kernel = model.widget_manager?.kernel;
  // The model hears of a restart by hand, but neither of a shutdown nor of a crash.
  const onStatus = (_: unknown, status: string) => GONE.has(status) && withdraw();
  const withdraw = () => {
    kernel?.statusChanged?.disconnect(onStatus);
    kernel?.disposed?.disconnect(withdraw);
    page.models.delete(token);
    page.events.dispatchEvent(new Event(token));
  };
  page.models.set(token, model);
  page.events.dispatchEvent(new Event(token));
  model.on("comm_live_update", withdraw);
  // A model that was restored from a saved notebook never had a kernel.
  void model.widget_manager?.get_model?.(token).then(
    ({ comm_live }) => comm_live === false && withdraw(),
    () => {}, // In format 1 the token is not the model's id.
  );
  kernel?.statusChanged?.connect(onStatus);
  kernel?.disposed?.connect(withdraw);
  return withdraw;
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  let loading: Promise<Viz> | undefined;
  const host = {
    graphviz: () => page.graphviz?.() ?? (loading ??= graphvizFromKernel(model)),
    page: async () => new TextDecoder().decode(await request(model, "page")),
  };
  el.classList.add("tl-host");
  const token = model.get("token");
  const unfollow = follow(new Explorer(el, host, { only: model.get("view") }), model);
  const onChange = () => page.models.has(token) || unfollow();
  page.events.addEventListener(token, onChange);
  onChange();
  return () => {
    page.events.removeEventListener(token, onChange);
    unfollow();
  };
}

export default { initialize, render };
