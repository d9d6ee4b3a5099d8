"""One browser and one server for the whole package, with a new browser context and empty data per test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import delete

from annotate.workspace import Workspace
from earmark.settings import Settings
from storage.tables import Account, Job, Promotion, Recording, TrainingRun
from tests.e2e.pages import VIEWPORTS
from tests.support.factories import write_noise
from tests.support.server import PROBE_SCRIPT_PATH, Server, get_chromium_options

DEFAULT_TIMEOUT_MS = 45_000  # three browsers and their servers share two cores

expect.set_options(timeout=DEFAULT_TIMEOUT_MS)


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="package")
def browser(playwright, tmp_path_factory):
    # VAD sometimes classifies the synthetic microphone's default beeps as speech.
    noise_path = write_noise(tmp_path_factory.mktemp("microphone") / "noise.wav", seconds=5, seed=0)
    options = get_chromium_options(playwright)
    options["args"].append(f"--use-file-for-fake-audio-capture={noise_path}")
    with playwright.chromium.launch(**options) as browser:
        yield browser


@pytest.fixture(scope="package")
def shared_data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="package")
def server(shared_data_directory):
    with Server(shared_data_directory) as server:
        yield server


@pytest.fixture(autouse=True)
def data_directory(shared_data_directory, monkeypatch):
    """Return the shared server's data directory, without the data of earlier tests."""
    monkeypatch.setenv("EARMARK_HOME", str(shared_data_directory))
    workspace = Workspace(Settings(home=shared_data_directory))
    with workspace.database.write() as session:
        for table in (Account, Job, Promotion, TrainingRun, Recording):
            session.execute(delete(table))
    workspace.close()
    (shared_data_directory / "catalogue.toml").unlink(missing_ok=True)
    for model_directory in shared_data_directory.glob("fake*"):
        shutil.rmtree(model_directory)
    for definition_path in shared_data_directory.glob("languages/*.toml"):
        definition_path.unlink()
    return shared_data_directory


@pytest.fixture
def context(browser):
    """Return a browser context that fails the test on an uncaught JS error or an external request."""
    violations = []

    def record_external_request(request):
        is_external = request.url.startswith("http") and "//127.0.0.1:" not in request.url
        if is_external and request.failure != "csp":  # a request that the CSP blocks is never sent
            violations.append(request.url)

    with browser.new_context(permissions=["microphone"]) as context:
        context.set_default_timeout(DEFAULT_TIMEOUT_MS)
        context.add_init_script(path=PROBE_SCRIPT_PATH)
        context.on("weberror", lambda error: violations.append(error.error))
        context.on("requestfinished", record_external_request)
        context.on("requestfailed", record_external_request)
        yield context
    assert not violations


@pytest.fixture
def page(context):
    return context.new_page()


@pytest.fixture(params=VIEWPORTS)
def responsive_page(page, request):
    """Return the page at desktop and at phone width, and fail the test if it scrolls horizontally."""
    page.set_viewport_size(VIEWPORTS[request.param])
    yield page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
