"""Drives Chromium and a private JupyterLab, for the tests, the screenshot and the benchmark."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
# Generous, since it is reached only on failure, and the machine may be busy.
PATIENCE_MS = int(os.environ.get("BROWSER_PATIENCE_MS", 90_000))
expect.set_options(timeout=PATIENCE_MS)

_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            browser.close()


def new_page(browser, width=1280, height=900, **options):
    page = browser.new_page(viewport={"width": width, "height": height}, **options)
    page.set_default_timeout(PATIENCE_MS)
    return page


def _environment(home):
    """Jupyter directories of our own, with the checkout's build of the extension."""
    extensions = home / "data" / "labextensions"
    shutil.copytree(ROOT / "extension/build/labextension", extensions / "tracelab-explorer")
    for plugin, values in _SETTINGS.items():
        path = home / "settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    return {
        "TRACELAB_CACHE_DIR": str(home / "cache"),
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_PATH": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
    }


def _address(server, home):
    """The server writes this file once it is listening."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for path in (home / "runtime").glob("jpserver-*.json"):
            if (text := path.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")


@contextmanager
def jupyterlab(home):
    """Serves `home / "files"` on loopback. Gives the address that opens it."""
    (home / "files").mkdir()
    token = secrets.token_hex()
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={home / 'files'}"),
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(command, env=_environment(home), stdout=log, stderr=log)
    try:
        yield f"{_address(server, home)}lab?reset&token={token}"
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


class Lab:
    """One browser tab with JupyterLab in it."""

    def __init__(self, page, url, home):
        self.page, self.url, self.files = page, url, home / "files"
        self.current = None
        page.goto(url, wait_until="commit")
        page.wait_for_function("window.jupyterapp !== undefined")
        page.evaluate("window.jupyterapp.restored.then(() => null)")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)

    def document(self, path):
        """Waits until this file is the one in front, and gives its panel."""
        script = """(path) => {
            const { id, context } = jupyterapp.shell.currentWidget ?? {};
            return context?.path === path && context.isReady && id;
        }"""
        identifier = self.page.wait_for_function(script, arg=path).json_value()
        return self.page.locator(f"[id='{identifier}']")

    def open(self, path, **options):
        self.command("docmanager:open", path=path, **options)
        self.current = self.document(path)
        return self.current

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(script, [name, arguments])

    def on_notebook(self, expression):
        """Evaluates JavaScript in which `panel` is the notebook in front."""
        script = f"async () => {{ const panel = jupyterapp.shell.currentWidget; {expression} }}"
        return self.page.evaluate(script)

    def new_notebook(self, name):
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(nbformat.v4.new_notebook(metadata={"kernelspec": kernel}), self.files / name)
        self.open(name)
        self.page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run(self, source):
        """Runs a new last cell to its end, and gives its output area."""
        count = self.on_notebook(
            f"""const {{ model, content }} = panel;
            if (!model.cells.get(0).sharedModel.getSource()) model.sharedModel.deleteCell(0);
            const cell = {{ cell_type: "code", metadata: {{ trusted: true }} }};
            const index = model.cells.get(0)?.sharedModel.getSource() ? model.cells.length : 0;
            model.sharedModel.insertCell(index, {{ ...cell, source: {json.dumps(source)} }});
            content.activeCellIndex = index;
            await jupyterapp.commands.execute("notebook:run-cell");
            return index;"""
        )
        return self.current.locator(".jp-CodeCell").nth(count).locator(".jp-Cell-outputArea")

    def set_theme(self, name):
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


def explorer_in(place):
    return place.get_by_role("region", name="tracelab explorer")


def open_view(explorer, name):
    explorer.get_by_role("tab", name=name).click()
    return explorer.get_by_role("tabpanel")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def current_row(explorer, list_name):
    rows = explorer.get_by_role("listbox", name=list_name, exact=True)
    return rows.get_by_role("option", selected=True)


def step_box(explorer):
    return explorer.get_by_role("textbox", name="Step", exact=True)


def step_into(explorer, function):
    """Clicks Step into until the innermost frame is that of `function`."""
    innermost = explorer.get_by_role("navigation", name="Call stack").get_by_role("button").last
    for _ in range(20):
        press(explorer, "Step into")
        if innermost.inner_text().startswith(function):
            return
    raise AssertionError(f"never stepped into {function}")


def export(explorer, item, path):
    press(explorer, "Export")
    with explorer.page.expect_download() as download:
        explorer.get_by_role("menuitem", name=item).click()
    download.value.save_as(path)
    return path
