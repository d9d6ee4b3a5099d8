import pytest
from playwright.sync_api import expect

from tests.e2e.pages import open_tab, select_dropdown_value
from tests.support.factories import list_segments, write_noise, write_speech

pytestmark = pytest.mark.browser
TEXTGRID_HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1\n<exists>\n2\n'
TEXTGRID_TIER = '"IntervalTier"\n"{}"\n0\n1\n1\n0\n1\n"{}"\n'


def upload_files(page, paths):
    with page.expect_file_chooser() as chooser_info:
        page.locator("#import-files").get_by_text("Click to Upload").click()
    chooser_info.value.set_files(paths)


def test_user_previews_and_chooses_text_column_and_tier(page, server, workspace, tmp_path):
    table_path = tmp_path / "table.csv"
    table_path.write_text("file_name,matn,tarjima\na.wav,<b>salom</b>,hello\n", encoding="utf-8")
    textgrid_path = tmp_path / "b.TextGrid"
    tiers = TEXTGRID_TIER.format("x", "rahmat") + TEXTGRID_TIER.format("y", "thanks")
    textgrid_path.write_text(TEXTGRID_HEADER + tiers, encoding="utf-8")
    table_paths = [table_path, write_noise(tmp_path / "a.wav", 1, 0)]
    page.goto(server.url)
    open_tab(page, "Import & export")
    select_dropdown_value(page, "Language of the audio", "xx")
    preview = page.locator("#preview")
    column_select = page.get_by_label("Text column", exact=True)

    upload_files(page, [*table_paths, textgrid_path, write_noise(tmp_path / "b.wav", 1, 1)])
    expect(preview).to_contain_text("Choose the text column before importing.")
    expect(preview).not_to_contain_text("--")
    expect(preview.get_by_role("cell", name="<b>salom</b>")).to_be_visible()
    column_select.press("t")
    expect(preview.get_by_role("columnheader", name="tarjima text")).to_be_visible()
    expect(column_select).to_be_focused()
    preview.get_by_label("x", exact=True).check()
    preview.get_by_label("y", exact=True).uncheck()
    expect(preview).to_contain_text("To import: 2 audio files, 2 rows with text.")
    assert list_segments(workspace) == []
    page.locator("#import").click()
    expect(page.locator("#imports")).to_contain_text("Done. Added 2 segments.")
    assert sorted(segment.text for segment in list_segments(workspace)) == ["hello", "rahmat"]
    expect(column_select).to_be_hidden()

    upload_files(page, table_paths)
    column_select.press("m")
    expect(preview.get_by_role("columnheader", name="matn text")).to_be_visible()
    speaker_input = page.get_by_role("textbox", name="Speaker")
    speaker_input.press_sequentially("s1")
    reviewed_checkbox = page.get_by_label("The given text is already corrected")
    reviewed_checkbox.check()
    page.locator("#import").click()
    expect(page.locator("#imports")).to_contain_text("Done. Added 0 segments. Changed: 1.")
    expect(speaker_input).to_be_empty()
    expect(reviewed_checkbox).not_to_be_checked()
    assert sorted(segment.text for segment in list_segments(workspace)) == ["<b>salom</b>", "rahmat"]


def test_language_accepts_code_or_name_prefix_and_shows_current_default_model(page, server, data_directory):
    page.goto(server.url)
    open_tab(page, "Import & export")
    for text, expected_value in [
        ("fr", "French (fr)"),
        ("es", "es"),
        ("kh", "Khmer (km)"),
        ("sor", "Sorani (ckb)"),
    ]:
        select_dropdown_value(page, "Language of the audio", text)
        expect(page.get_by_label("Language of the audio")).to_have_value(expected_value)
    expect(page.get_by_text("Default model: sorani.")).to_be_visible()

    open_tab(page, "Library")
    entry = '[custom]\nsource = "owner/name"\nlanguages = ["ckb"]\ndefault_for = ["ckb"]\n'
    (data_directory / "catalogue.toml").write_text(entry)
    open_tab(page, "Import & export")
    expect(page.get_by_text("Default model: custom.")).to_be_visible()


def test_preview_reads_only_uploads(server, tmp_path):
    with pytest.raises(RuntimeError, match="not one of your uploads"):
        paths = [str(write_noise(tmp_path / "a.wav", 1, 0))]
        server.call_rpc("preview", "preview_import", paths=paths, text_column=None, tiers=[])


@pytest.mark.network
def test_pasted_transcript_is_aligned_and_reviewer_sees_reason(page, server, workspace, tmp_path):
    sentences = [
        "This voice is made by a computer.",
        "Listen to each part, and correct the words that are wrong.",
        "Your corrections can then teach the model to do better.",
    ] * 3
    sentences[4] = "Listen to each part, and repair any mistakes that are wrong."
    page.goto(server.url)
    open_tab(page, "Import & export")
    select_dropdown_value(page, "Language of the audio", "uz")
    expect(page.get_by_text("Default model: uzbek-600m.")).to_be_visible()
    select_dropdown_value(page, "Language of the audio", "en")
    select_dropdown_value(page, "Model for drafts", "wav2vec2-english")
    upload_files(page, [write_speech(tmp_path / "talk.wav", repeat_count=3)])
    page.get_by_role("button", name="Paste or align a transcript").click()
    transcript_input = page.locator("#import-transcript textarea")
    transcript_input.fill(" ".join(sentences))
    page.get_by_label("The given text is already corrected").check()
    page.locator("#import").click()
    expect(page.locator("#imports")).to_contain_text("Done. Added 9 segments.", timeout=240_000)
    expect(page.locator("#imports")).to_contain_text("8 of 9 segments match the speech")
    expect(transcript_input).to_be_empty()
    assert [segment.text for segment in list_segments(workspace)] == sentences

    page.locator("#imports").get_by_role("link", name="Open the recording page").click()
    expect(page.locator("#recording .segment[data-state=flagged]")).to_have_text(sentences[4])

    open_tab(page, "Review")
    expect(page.locator("#review")).to_contain_text("The speech seems to differ from the transcript here.")
