import pytest
from playwright.sync_api import expect

from tests.e2e.pages import ReviewPage, enter_text, open_tab
from tests.support.factories import list_segments, write_manifest, write_speech

pytestmark = pytest.mark.browser
MARKUP_TEXT = "<img src=x onerror=alert(1)> ${6*7} {{7*7}} \\u"


def test_import_review_search_and_delete_display_markup_as_text(page, server, workspace, tmp_path):
    dialog_types = []

    def accept_dialog(dialog):
        dialog_types.append(dialog.type)
        dialog.accept()

    page.on("dialog", accept_dialog)
    audio_path = write_speech(tmp_path / "<b>&amp; ${6*7}!.wav")
    row = {"audio_filepath": audio_path.name, "text": MARKUP_TEXT, "language": "en", "speaker": MARKUP_TEXT}
    manifest_path = write_manifest(tmp_path / "m.jsonl", [row, {"audio_filepath": MARKUP_TEXT}])
    page.goto(server.url)
    open_tab(page, "Import & export")
    page.locator("#import-files input[type=file]").set_input_files([manifest_path, audio_path])
    page.locator("#import").click()
    imports = page.locator("#imports")
    expect(imports).to_contain_text("Added 1 segment")
    expect(imports).to_contain_text(f"m.jsonl line 2: its audio file {MARKUP_TEXT} was not found")

    open_tab(page, "Review")
    editor = ReviewPage(page)
    expect(editor.textarea).to_have_value(MARKUP_TEXT)
    expect(editor.get_part("location")).to_contain_text(MARKUP_TEXT)

    open_tab(page, "Library")
    library = page.locator("#library")
    (recording_name,) = {segment.recording.display_name for segment in list_segments(workspace)}
    enter_text(page.get_by_label(f"Speaker of {recording_name}"), "s1")
    page.keyboard.press("Enter")
    expect(library).to_contain_text("Saved the language and speaker")
    assert [segment.speaker for segment in list_segments(workspace)] == ["s1"]

    enter_text(page.get_by_role("searchbox"), "ONERROR")
    expect(library.locator("[data-part=searchResults] p")).to_have_text(MARKUP_TEXT)
    enter_text(page.get_by_role("searchbox"), "")
    page.get_by_role("button", name=f"Delete {recording_name}").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()
    expect(library).to_contain_text("no recordings here yet")
    assert list_segments(workspace) == []
    assert dialog_types == []  # an "alert" would mean that the markup was executed
