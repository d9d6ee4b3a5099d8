import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from earmark.transcription import EXAMPLE_AUDIO_PATH
from storage.tables import Job
from tests.e2e.pages import download_file, enter_text, open_tab, select_dropdown_value
from tests.support.factories import transcribe_file
from tests.support.mocks.fake_hub import FakeHub
from tests.support.server import Server

pytestmark = pytest.mark.browser
UPLOAD_URL_PATTERN = "**/gradio_api/upload?*"
MODEL_TIMEOUT_MS = 120_000


def upload_example(page, file_name):
    page.locator("#upload input[type=file]").set_input_files(
        {"name": file_name, "mimeType": "audio/flac", "buffer": EXAMPLE_AUDIO_PATH.read_bytes()}
    )


def test_page_previews_three_models_and_waits_for_upload(page, server):
    paused_routes = []
    page.route(UPLOAD_URL_PATTERN, lambda route: paused_routes.append(route))
    page.goto(server.url)
    expect(page.locator("#transcribe h3")).to_have_text(["Uzbek", "Khmer", "Sorani"])
    expect(page.locator("#transcribe th").nth(1)).to_contain_text("Khmer, English, French · CC-BY-NC-SA-4.0")
    with page.expect_request(UPLOAD_URL_PATTERN):
        upload_example(page, "a.flac")
    page.wait_for_timeout(300)  # time in which a premature change event would enable the button
    expect(page.locator("#start-transcription")).to_be_disabled()
    paused_routes[0].continue_()
    expect(page.locator("#start-transcription")).to_be_enabled()


@pytest.mark.network
def test_example_is_transcribed_in_one_click_and_scored(page, server):
    cells = page.locator("#transcribe tbody td")
    paused_routes = []
    page.route(re.compile(r"transcribe/results-table\.js"), lambda route: paused_routes.append(route))
    page.goto(server.url, wait_until="commit")
    page.locator("#example").click()
    page.wait_for_timeout(2000)  # the job starts before the tab's modules have loaded
    paused_routes[0].continue_()
    expect(cells.last).not_to_be_empty(timeout=MODEL_TIMEOUT_MS)
    expect(page.locator("#transcribe h3")).to_have_text("whisper-base")
    hypothesis = " ".join(cells.all_inner_texts())
    page.get_by_text("Score against a reference").click()
    enter_text(page.get_by_label("Reference"), f"{hypothesis} more")
    expect(page.locator("#transcribe del")).to_have_text("more")
    expect(page.locator("#transcribe .error-rates")).to_contain_text("WER")


@pytest.fixture
def hub_with_gated_model(create_gigaam_checkpoint):
    """Serve the Uzbek model, gate the Sorani model, and omit the Khmer model."""
    checkpoint_path = create_gigaam_checkpoint("tiny")
    with FakeHub() as hub:
        hub.repositories = {
            "rustam1221/uzbek-asr-gigaam": {"checkpoints/large_full_600m/best.pt": checkpoint_path},
            "SECT19N/whisper-small-ckb-merged": {"model.safetensors": checkpoint_path},
        }
        hub.gated_repositories.add("SECT19N/whisper-small-ckb-merged")
        yield hub
        hub.shutdown()


def test_unavailable_models_show_cause_and_others_run(page, hub_with_gated_model, tmp_path):
    environment = {
        "HF_ENDPOINT": hub_with_gated_model.url,
        "HF_HOME": str(tmp_path / "hf"),
        "HF_TOKEN": "stranger",
    }
    with Server(tmp_path / "home", **environment) as server:
        page.goto(server.url)
        upload_example(page, "សំឡេង دەنگ o'zbek.flac")
        page.locator("#start-transcription").click()
        uzbek, khmer, sorani = (page.locator("#transcribe thead th").nth(index) for index in range(3))
        expect(sorani).to_contain_text("sorani is gated: accept its terms", timeout=MODEL_TIMEOUT_MS)
        expect(sorani.get_by_role("button", name="Run whisper-small instead")).to_be_visible()
        expect(khmer).to_contain_text("khmer is missing")
        expect(uzbek).to_contain_text("RTFx", timeout=MODEL_TIMEOUT_MS)

        page.locator("#transcribe tbody tr").nth(1).click()
        page.wait_for_function("probe.playbacks.length")
        download = download_file(page, uzbek.get_by_role("button", name="as srt"))
        assert download.suggested_filename == "សំឡេង دەنگ o'zbek.uzbek-600m.srt"
        assert download.path().read_text().startswith("1\n00:00:0")


@pytest.mark.network
def test_microphone_recording_reaches_server(page, server):
    page.goto(server.url)
    select_dropdown_value(page, "Language", "en")
    open_tab(page, "Microphone")
    page.get_by_role("button", name="Record", exact=True).click()
    page.wait_for_timeout(1500)  # the duration of the recording
    page.get_by_role("button", name="Stop", exact=True).click()
    page.locator("#start-transcription").click()
    expect(page.locator("#transcribe")).to_contain_text("No speech was found")


def test_result_survives_rejected_request_and_closes_once_deleted(page, server, workspace, add_fake_model):
    def reject_results(route):
        if "call_get_transcription" in route.request.post_data:
            route.fulfill(json={"ok": False, "error": "The database is locked."})
        else:
            route.fallback()

    add_fake_model()
    transcribe_file(workspace, EXAMPLE_AUDIO_PATH, models=["fake"], language="en")
    page.goto(server.url)
    page.route("**/component_server/", reject_results)
    page.get_by_label("Earlier results").select_option(index=1)
    expect(page.locator("#transcribe")).to_contain_text("The database is locked.")
    page.unroute_all(behavior="wait")
    expect(page.locator("#transcribe tbody td").first).to_have_text("one two three four")

    with workspace.database.write() as session:
        session.execute(delete(Job))
    page.reload()
    expect(page.locator("#transcribe h3")).to_have_text(["Uzbek", "Khmer", "Sorani"])
