import pytest
from playwright.sync_api import expect

from benchmarks.ge2e_encoder import get_ge2e_encoder_path
from tests.e2e.recording_page import open_recording_page
from tests.support.conversations import write_conversation
from tests.support.factories import import_files, list_segments
from tests.support.server import Server

pytestmark = [pytest.mark.browser, pytest.mark.network]


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def server(data_directory, speech_directory, monkeypatch):
    """Start a server of its own, because the shared one has no speaker model."""
    monkeypatch.setenv("EARMARK_SPEAKER_MODEL", str(get_ge2e_encoder_path()))
    with Server(data_directory) as server:
        yield server


@pytest.fixture
def recording_id(workspace, add_fake_model, speech_directory, tmp_path):
    add_fake_model("fake", "one two")
    audio_path = write_conversation(speech_directory, tmp_path / "conversation.wav")
    import_files(workspace, audio_path, models=["fake"], language="en")
    return list_segments(workspace)[0].recording_id


def test_speakers_are_found_renamed_merged_and_restored(recording_id, page, server):
    open_recording_page(page, server.url, recording_id)
    panel = page.get_by_role("region", name="Speakers")
    headings = page.locator("#recording .transcript .speaker")
    panel.get_by_role("button", name="Find speakers").click()
    expect(headings).to_have_text(["Speaker 1", "Speaker 2"] * 2, timeout=120_000)
    panel.get_by_label("Name of Speaker 1").fill("<b>Host")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(headings).to_have_text(["<b>Host", "Speaker 2"] * 2)
    expect(panel.get_by_label("Name of <b>Host")).to_be_visible()
    expect(panel.get_by_label("Name of Speaker 2")).to_be_focused()
    panel.get_by_label("Merge Speaker 2 into").select_option("<b>Host")
    expect(panel.get_by_role("listitem")).to_have_count(1)
    panel.get_by_role("button", name="Undo speaker change").click()
    expect(headings).to_have_text(["<b>Host", "Speaker 2"] * 2)
    page.set_viewport_size({"width": 375, "height": 720})
    panel.scroll_into_view_if_needed()
