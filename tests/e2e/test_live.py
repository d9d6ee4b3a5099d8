import pytest
from playwright.sync_api import expect

from tests.e2e.pages import VIEWPORTS
from tests.support.factories import list_segments
from tests.support.polling import wait_until
from tests.support.server import get_chromium_options
from tests.support.streams import read_example_samples, select_models, write_microphone_file

pytestmark = [pytest.mark.browser, pytest.mark.network]
MODEL_TIMEOUT_MS = 120_000
MODELS = ["wav2vec2-english", "whisper-tiny"]


@pytest.fixture(scope="module")
def browser(playwright, tmp_path_factory):
    """Return a browser whose microphone plays speech."""
    path = tmp_path_factory.mktemp("microphone") / "speech.wav"
    write_microphone_file(path, read_example_samples())
    options = get_chromium_options(playwright)
    options["args"].append(f"--use-file-for-fake-audio-capture={path}%noloop")
    with playwright.chromium.launch(**options) as browser:
        yield browser


def test_live_text_of_two_models_becomes_recording(page, server):
    page.goto(server.url)
    select_models(page, "en", MODELS)
    page.get_by_role("button", name="Transcribe live").click()
    columns = page.locator("#live .live-column")
    expect(columns.locator("h3")).to_have_text(MODELS)
    for column in columns.all():
        expect(column.locator(".final").first).to_be_visible(timeout=MODEL_TIMEOUT_MS)
    final_text = columns.last.locator(".final").first.inner_text()
    page.set_viewport_size(VIEWPORTS["phone"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("button", name="Stop and save").click()
    expect(page.locator("#transcribe tbody tr").first).to_contain_text(final_text, timeout=MODEL_TIMEOUT_MS)
    expect(page.get_by_role("link", name="Open the recording page")).to_be_visible()


def test_closed_tab_keeps_recording(context, server, workspace):
    page = context.new_page()
    page.goto(server.url)
    select_models(page, "en", MODELS[:1])
    page.get_by_role("button", name="Transcribe live").click()
    final_text = page.locator("#live .final").first.inner_text(timeout=MODEL_TIMEOUT_MS)
    page.close()
    wait_until(lambda: (segments := list_segments(workspace)) and segments[0].drafts)
    page = context.new_page()
    page.goto(server.url)
    page.get_by_label("Earlier results").select_option(index=1)
    expect(page.locator("#transcribe tbody tr").first).to_contain_text(final_text)
