"""The app as a Space runs it: the files that `earmark deploy` uploads, its variables, and a mock Hub."""

import io
import shutil
import sys

import pytest
from huggingface_hub import constants
from playwright.sync_api import expect

from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.e2e.pages import ReviewPage, download_file, enter_text, open_tab, select_dropdown_value, sign_in
from tests.e2e.recording_page import RecordingPage
from tests.support.mocks.fake_space import BUCKET_NAME, SPACE_TOKEN, FakeSpaceHub
from tests.support.server import REPOSITORY_ROOT, Server

pytestmark = pytest.mark.browser
MODEL_TIMEOUT_MS = 60_000


@pytest.fixture
def hub(tmp_path, create_gigaam_checkpoint, monkeypatch):
    with FakeSpaceHub(tmp_path / "hub") as hub:
        hub.repositories["rustam1221/uzbek-asr-gigaam"] = {
            "checkpoints/large_full_600m/best.pt": create_gigaam_checkpoint("tiny")
        }
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", "the owner's token")
        yield hub
        hub.shutdown()


@pytest.fixture
def deployed_directory(hub, run_cli, tmp_path, monkeypatch):
    """Run `earmark deploy`, and return a directory with the files that it uploaded."""
    del hub.repository_privacy[BUCKET_NAME]
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{SPACE_TOKEN}\n"))
    result = run_cli("deploy", "owner/earmark", "--bucket", BUCKET_NAME, "--admins", "admin")
    assert result.exit_code == 0, result.stderr
    assert hub.repository_privacy == {BUCKET_NAME: True, "owner/earmark": True}
    assert hub.space_settings["secrets", "HF_TOKEN"] == SPACE_TOKEN
    assert hub.space_settings["variables", "EARMARK_ADMINS"] == "admin"
    directory = tmp_path / "app"
    for name in hub.uploaded_files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY_ROOT / name, directory / name)
    return directory


@pytest.fixture
def create_space_server(hub, deployed_directory, tmp_path, capfd):
    """Return a factory for the Space's server, and check afterward that its log leaks nothing."""

    def create_server(with_bucket=True, zero_gpu=False):
        platform_directory = shutil.copytree(
            REPOSITORY_ROOT / "tests/support/mocks/platform", tmp_path / "platform"
        )
        if not zero_gpu:
            (platform_directory / "spaces.py").unlink()
        return Server(
            tmp_path / "disk",
            [sys.executable, "app.py"],
            deployed_directory,
            **hub.get_environment(with_bucket),
            SPACES_ZERO_GPU=str(zero_gpu),
            GPU_CALLS=str(tmp_path / "gpu-calls.log"),
            HF_HOME=str(tmp_path / "hf"),
            PYTHONPATH=str(platform_directory),
        )

    yield create_server
    server_log = capfd.readouterr().err
    assert SPACE_TOKEN not in server_log
    assert "OUTSIDE REQUEST" not in server_log


def transcribe_example(page):
    select_dropdown_value(page, "Language", "uz")
    expect(page.locator("#transcribe h3")).to_have_text(["Uzbek"])
    page.locator("#upload input[type=file]").set_input_files(EXAMPLE_AUDIO_PATH)
    page.locator("#start-transcription").click()
    expect(page.locator("#transcribe tbody tr").last.locator("td")).not_to_be_empty(timeout=MODEL_TIMEOUT_MS)


def get_visible_tabs(page):
    return page.locator("#tabs > .tab-wrapper").get_by_role("tab")


def test_space_without_bucket_is_zero_gpu_demo_that_retains_nothing(
    create_space_server, page, browser, tmp_path
):
    with create_space_server(with_bucket=False, zero_gpu=True) as server, browser.new_page() as admin_page:
        page.set_extra_http_headers({"x-ip-token": "first"})
        page.goto(server.url)
        expect(page.locator("#notice")).to_contain_text("up to 5 minutes or 50 MB")
        expect(get_visible_tabs(page)).to_have_text(["Transcribe", "Review", "Recording", "Models"])
        transcribe_example(page)
        assert (tmp_path / "gpu-calls.log").read_text() == "first 11\n"
        page.get_by_role("button", name="Review this text").click()
        editor = ReviewPage(page)
        editor.submit_correction("salom dunyo")
        editor.expect_saved()
        open_tab(page, "Transcribe")
        download = download_file(page, page.get_by_role("button", name="Download the corrections as txt"))
        assert download.path().read_text().startswith("salom dunyo\n")
        open_tab(page, "Recording")
        page.locator("#recording").get_by_role("link").click()
        page.reload()
        recording = RecordingPage(page)
        expect(recording.segments.first).to_have_text("salom dunyo")
        recording.segments.nth(1).click()
        recording.wait_for_playback()
        recording.submit_correction("xayr")
        recording.expect_saved()

        admin_page.set_extra_http_headers({"x-ip-token": "spent"})
        sign_in(admin_page, server, "admin")
        expect(admin_page.locator("#notice")).to_contain_text("create a private Storage Bucket")
        transcribe_example(admin_page)
        expect(admin_page.locator("#transcribe")).to_contain_text("without the GPU: You have exceeded")
        open_tab(admin_page, "Review")
        expect(admin_page.locator("#review")).to_contain_text("Nothing is in review yet")

        for visitor_page in (page, admin_page):
            with visitor_page.expect_navigation():
                visitor_page.get_by_role("button", name="Delete my uploads").click()
        remaining_files = [path for path in (tmp_path / "disk").rglob("*") if path.is_file()]
        assert not [path for path in remaining_files if path.suffix == ".flac"]
        assert not [path for path in remaining_files if b"salom dunyo" in path.read_bytes()]


def test_saved_status_waits_for_replication_and_survives_disk_loss(create_space_server, hub, page, tmp_path):
    with create_space_server() as server:
        sign_in(page, server, "admin")
        expect(get_visible_tabs(page)).to_have_count(9)
        transcribe_example(page)
        page.get_by_role("button", name="Review this text").click()
        editor = ReviewPage(page)
        save_status = editor.get_part("saveStatus")
        editor.submit_correction("bir")
        editor.expect_saved()

        hub.blocked_path = "/batch"
        editor.submit_correction("ikki")
        editor.submit_correction("uch")  # the editor does not wait for replication
        page.wait_for_timeout(1500)  # time in which a premature acknowledgment would arrive
        expect(save_status).to_have_text("Saving…")

        server.kill()
        shutil.rmtree(tmp_path / "disk")
        page.context.clear_cookies()
        hub.blocked_path = None
        server.start()
        expect(save_status).to_contain_text("2 saves kept in this browser. Your sign-in has ended")
        sign_in(page, server, "admin")
        editor.expect_saved()

        open_tab(page, "Library")
        expect(page.locator("#library")).to_contain_text("3 of 3")
        enter_text(page.get_by_role("searchbox"), "bir")
        page.locator("#library .search-results").get_by_role("button", name="Review").click()
        expect(editor.textarea).to_have_value("bir")
        assert editor.capture_playback("Alt+r")
