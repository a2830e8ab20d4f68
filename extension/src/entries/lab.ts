/** The JupyterLab extension: it draws sessions in outputs, and opens .tracelab files. */
import type { IRenderMime } from "@jupyterlab/rendermime-interfaces";
import { Widget } from "@lumino/widgets";
import type { Viz } from "@viz-js/viz";
import type { Host, ViewName } from "../context";
import { Explorer } from "../explorer";
import { bytesOf, follow, page, type Snapshot } from "../kernel";
import { fromBase64, toBase64 } from "../session/decode";
import { h } from "../ui/dom";

const OUTPUT_TYPE = "application/vnd.tracelab.session+json";
const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";
const FILE_TYPE = "application/vnd.tracelab.session";

type Output = {
  /** Empty if no widget was made, as under nbconvert. */
  token: string;
  view: ViewName | null;
  revision: number;
  /** The session file in base64, unless it was too large to embed. */
  file: string | null;
};

let viz: Promise<Viz> | undefined;
const graphviz = () => (viz ??= import("@viz-js/viz").then((module) => module.instance()));
page.graphviz = graphviz;

const newHost = (): Host => ({ graphviz, page: async () => (await import("built-page")).default });

class FileRenderer extends Widget implements IRenderMime.IRenderer {
  private readonly explorer = new Explorer(this.node, newHost(), { fill: true });

  renderModel({ data }: IRenderMime.IMimeModel): Promise<void> {
    return this.explorer.load(fromBase64(data[FILE_TYPE] as string));
  }
}

class OutputRenderer extends Widget implements IRenderMime.IRenderer {
  private token?: string;
  private release?: () => void;

  async renderModel(output: IRenderMime.IMimeModel): Promise<void> {
    const { token, view, file } = output.data[OUTPUT_TYPE] as Output;
    if (token && token === this.token) return; // It is our own `store` that changed the output.
    this.token = token;
    this.release?.();
    this.node.replaceChildren();
    const explorer = new Explorer(this.node, newHost(), { only: view });
    if (file) await explorer.load(fromBase64(file));
    else explorer.say(h("div", "plain", String(output.data["text/plain"] ?? "")));
    if (!this.isDisposed && token === this.token)
      this.release = this.watch(explorer, output, token);
  }

  /** Follows the output's widget whenever its model is on the page. */
  private watch(explorer: Explorer, output: IRenderMime.IMimeModel, token: string): () => void {
    let unlink: (() => void) | undefined;
    const link = () => {
      unlink?.();
      unlink = undefined;
      const model = page.models.get(token);
      if (!model) return;
      const keep = () => store(output, model.get("snapshot"));
      const unfollow = follow(explorer, model);
      model.on("change:snapshot", keep);
      keep();
      unlink = () => {
        unfollow();
        model.off("change:snapshot", keep);
      };
    };
    page.events.addEventListener(token, link);
    link();
    return () => {
      page.events.removeEventListener(token, link);
      unlink?.();
    };
  }

  override dispose(): void {
    this.release?.();
    super.dispose();
  }
}

/**
 * Writes later calls into the output, so that the saved notebook has them too. The widget's view
 * goes: where the extension is missing, it would hide the summary behind "model not found".
 */
function store(
  output: IRenderMime.IMimeModel,
  { file, revision, embed, html, text }: Snapshot,
): void {
  const stored = output.data[OUTPUT_TYPE] as Output;
  const { [WIDGET_TYPE]: widget, ...data } = output.data;
  if (stored.revision === revision && !widget) return;
  const session = { ...stored, revision, file: embed ? toBase64(bytesOf(file)) : null };
  // Voila's outputs cannot be changed, and are never saved.
  output.setData?.({
    data: { ...data, [OUTPUT_TYPE]: session, "text/html": html, "text/plain": text },
  });
}

// Both are safe in untrusted notebooks: nothing in a session is ever treated as markup or code.
const extensions: IRenderMime.IExtension[] = [
  {
    id: "tracelab-explorer:output",
    description: "Shows tracelab sessions in outputs.",
    rank: -20, // Ahead of the widget manager's -10, which has only "model not found" without a kernel.
    rendererFactory: {
      safe: true,
      mimeTypes: [OUTPUT_TYPE],
      createRenderer: () => new OutputRenderer(),
    },
  },
  {
    id: "tracelab-explorer:file",
    description: "Opens .tracelab files.",
    dataType: "string",
    rendererFactory: {
      safe: true,
      mimeTypes: [FILE_TYPE],
      createRenderer: () => new FileRenderer(),
    },
    fileTypes: [
      {
        name: "tracelab",
        displayName: "tracelab session",
        mimeTypes: [FILE_TYPE],
        extensions: [".tracelab"],
        fileFormat: "base64",
        icon: "ui-components:bug",
      },
    ],
    documentWidgetFactoryOptions: {
      name: "tracelab explorer",
      modelName: "base64",
      primaryFileType: "tracelab",
      fileTypes: ["tracelab"],
      defaultFor: ["tracelab"],
    },
  },
];

export default extensions;
