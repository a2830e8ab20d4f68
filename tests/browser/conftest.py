import os

import pytest

from tests.browser import driver, scenarios


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, which upsets other tests."""
    if not driver.CHROMIUM:
        stop = pytest.fail if os.environ.get("TRACELAB_REQUIRE_BROWSER") else pytest.skip
        stop("no Chromium was found: put it on the PATH, or name it in $CHROMIUM")
    with driver.chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("jupyter")
    with driver.jupyterlab(home) as url:
        yield url, home


@pytest.fixture(scope="module")
def lab(browser, request):
    """JupyterLab, at a notebook that has imported the scenarios."""
    # Asked for late, so that no server starts where there is no browser.
    lab = driver.Lab(driver.new_page(browser), *request.getfixturevalue("server"))
    lab.new_notebook(f"{request.path.stem}.ipynb")
    lab.run("import numpy as np, tracelab\nfrom tests.browser import scenarios")
    return lab


@pytest.fixture
def open_page(browser):
    """Opens an exported page with no network, and fails the test if its script does."""
    page = driver.new_page(browser, offline=True)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))

    def open_page(path):
        page.goto(path.as_uri())
        return driver.explorer_in(page)

    yield open_page
    page.close()
    assert not errors


@pytest.fixture
def exported(open_page, tmp_path):
    def exported(session):
        session.to_html(tmp_path / "session.html")
        return open_page(tmp_path / "session.html")

    return exported


@pytest.fixture(params=["lab", "page"])
def show(request):
    """Shows a scenario in a notebook or as an exported page, and gives its explorer."""
    if request.param == "page":
        exported = request.getfixturevalue("exported")
        return lambda name: exported(getattr(scenarios, name)())
    lab = request.getfixturevalue("lab")
    lab.command("notebook:clear-all-cell-outputs")
    return lambda name: driver.explorer_in(lab.run(f"scenarios.{name}()"))
