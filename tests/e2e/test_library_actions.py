"""The Library's filters, selection and links, at desktop and phone width."""

import re
import zipfile

import pysubs2
import pytest
from docx2python import docx2python
from playwright.sync_api import expect

from annotate.training.runs import EXPORT_DIRECTORY_NAME
from storage.tables import Recording, TrainingRun
from tests.e2e.pages import ReviewPage, download_file, enter_text, open_tab
from tests.support.factories import submit_review
from tests.support.transcripts import import_recording

pytestmark = pytest.mark.browser
SORANI_TEXT = "BBC هەواڵەکە بڵاو کردەوە!"
UZBEK_TEXT = "Salom do'stim, bugun havo juda yaxshi."


@pytest.fixture
def segments(workspace, tmp_path):
    """Import a finished, a flagged and a sent-back recording, and return the first segment of each."""
    (uzbek,) = import_recording(workspace, tmp_path, "suhbat.wav", [UZBEK_TEXT], "uz", ["Ali"], reviewed=True)
    (english,) = import_recording(workspace, tmp_path, "BBC news.wav", ["Good evening."])
    submit_review(workspace, english.id, english.text, "unsure")
    sorani, _ = import_recording(workspace, tmp_path, "هەواڵ.wav", [SORANI_TEXT, "سوپاس"], "ckb")
    submit_review(workspace, sorani.id, SORANI_TEXT)
    submit_review(workspace, sorani.id, SORANI_TEXT, "send_back", reviewer="second", note="Listen again.")
    return uzbek, english, sorani


def open_library(page, server):
    page.goto(server.url)
    open_tab(page, "Library")
    return page.locator("#library")


def expect_names(library, *names):
    expect(library.locator("tbody th a")).to_have_text(list(names))


def choose_option(select, label):
    """Choose the option `label` of `select` by typing its first word."""
    select.press_sequentially(label.split()[0])
    expect(select.locator("option:checked")).to_have_text(label)


def test_search_filter_sort_and_rename(responsive_page, server, segments):
    page = responsive_page
    library = open_library(page, server)
    expect_names(library, "هەواڵ.wav", "BBC news.wav", "suhbat.wav")
    choose_option(library.get_by_label("Sort"), "Name")
    expect_names(library, "BBC news.wav", "suhbat.wav", "هەواڵ.wav")
    for label, name in [("Unfinished", "هەواڵ.wav"), ("Flagged", "BBC news.wav"), ("Sent back", "هەواڵ.wav")]:
        library.get_by_label("Show").press("ArrowDown")
        expect(library.get_by_label("Show").locator("option:checked")).to_have_text(label)
        expect_names(library, name)
    library.get_by_label("Show").press("Home")

    library.get_by_role("button", name="Rename suhbat.wav").click()
    page.keyboard.type("discarded")
    page.keyboard.press("Escape")
    library.get_by_role("button", name="Rename suhbat.wav").click()
    page.keyboard.type("<b>bbc</b>")
    page.keyboard.press("Enter")
    expect(library.get_by_role("link", name="<b>bbc</b>")).to_be_focused()

    enter_text(library.get_by_role("searchbox"), "bbc")
    expect_names(library, "<b>bbc</b>", "BBC news.wav")
    hit = library.get_by_text(SORANI_TEXT)
    expect(hit).to_have_css("direction", "rtl")
    right_margin = hit.evaluate(
        """(paragraph) => {
            const firstWord = new Range();
            firstWord.setStart(paragraph.firstChild, 0);
            firstWord.setEnd(paragraph.firstChild, 3);
            return paragraph.getBoundingClientRect().right - firstWord.getBoundingClientRect().right;
        }"""
    )
    assert right_margin < 2


def test_rows_and_search_hits_open_review_and_recording(responsive_page, server, segments):
    page = responsive_page
    uzbek, english, sorani = segments
    library = open_library(page, server)
    library.get_by_role("button", name="Review هەواڵ.wav").click()
    editor = ReviewPage(page)
    expect(editor.get_part("location")).to_contain_text("هەواڵ.wav")

    open_tab(page, "Library")
    enter_text(library.get_by_role("searchbox"), "evening")
    library.get_by_role("button", name="Review BBC news.wav at 0:00").click()
    editor.expect_open_segment(english)

    open_tab(page, "Library")
    enter_text(library.get_by_role("searchbox"), "BBC")
    library.get_by_role("button", name="Open هەواڵ.wav at 0:00").click()
    expect(page).to_have_url(re.compile(f"recording={sorani.recording_id}&segment={sorani.id}$"))
    expect(page.locator("#recording").get_by_role("heading", name="هەواڵ.wav")).to_be_visible()

    open_tab(page, "Library")
    enter_text(library.get_by_role("searchbox"), "")
    library.get_by_role("link", name="suhbat.wav").click()
    expect(page.locator("#recording")).to_contain_text(uzbek.text)


def test_download_of_one_recording_and_of_selection(responsive_page, server, segments):
    page = responsive_page
    library = open_library(page, server)
    dialog = library.get_by_role("dialog", name="Download")
    library.get_by_label("Select suhbat.wav").click()
    library.get_by_role("button", name="Download").click()
    dialog.get_by_label("Timestamps").click()
    choose_option(dialog.get_by_label("Uzbek alphabet"), "Cyrillic")
    download = download_file(page, dialog.get_by_role("button", name="Download"))
    assert download.suggested_filename == "suhbat.docx"
    with docx2python(download.path()) as document:
        assert document.text.endswith("[00:00:00] Ali: Салом дўстим, бугун ҳаво жуда яхши.")

    library.get_by_label("Select all").click()
    expect(library).to_contain_text("3 selected")
    library.get_by_role("button", name="Download").click()
    choose_option(dialog.get_by_label("Format"), "Subtitles (.srt)")
    expect(dialog.get_by_label("Timestamps")).to_be_hidden()
    enter_text(dialog.get_by_label("Characters per line"), "20")
    with page.expect_download() as download_info:
        page.keyboard.press("Enter")
    with zipfile.ZipFile(download_info.value.path()) as archive:
        assert archive.namelist() == ["suhbat.srt", "BBC news.srt", "هەواڵ.srt"]
        first_cue = pysubs2.SSAFile.from_string(archive.read("suhbat.srt").decode())[0]
    assert first_cue.plaintext.startswith("Ali: Салом дўстим,")  # the alphabet was remembered
    assert max(map(len, first_cue.plaintext.split("\n"))) <= 20


def test_deletion_warns_of_training_run(responsive_page, server, workspace, segments):
    page = responsive_page
    clip_path = workspace.runs_directory / "uz-run" / EXPORT_DIRECTORY_NAME / f"{segments[0].key}.flac"
    clip_path.parent.mkdir(parents=True, exist_ok=True)
    clip_path.touch()
    with workspace.database.write() as session:
        session.add(TrainingRun(name="uz-run", language="uz", base_model="base", process=None))
    library = open_library(page, server)
    dialog = library.get_by_role("alertdialog")
    library.get_by_role("button", name="Delete BBC news.wav").click()
    expect(dialog).to_contain_text("1 reviewed segment")
    expect(dialog).not_to_contain_text("uz-run")
    page.keyboard.press("Escape")

    library.get_by_label("Select suhbat.wav").click()
    library.get_by_label("Select هەواڵ.wav").click()
    delete_button = library.get_by_role("button", name="Delete", exact=True)
    delete_button.click()
    expect(dialog).to_contain_text(re.compile("Delete 2 recordings.*training run uz-run"))
    page.keyboard.press("Enter")  # Cancel has the focus
    expect(dialog).to_have_count(0)
    assert clip_path.exists()

    delete_button.click()
    dialog.get_by_role("button", name="Delete").click()
    expect_names(library, "BBC news.wav")
    assert not clip_path.exists()
    with workspace.database.read() as session:
        assert "was deleted" in session.get_one(TrainingRun, "uz-run").stop_reason


def test_selection_spans_pages_until_filter_changes(page, server, workspace):
    with workspace.database.write() as session:
        session.add_all(
            Recording(
                file_name="",
                display_name=f"talk {index}",
                content_hash=str(index),
                sample_count=1,
                language="en",
            )
            for index in range(2000)
        )
    library = open_library(page, server)
    library.get_by_label("Select talk 1999").click()
    library.get_by_role("button", name="Next").click()
    expect(library).to_contain_text("51–100 of 2,000")
    library.get_by_label("Select talk 1949").click()
    expect(library).to_contain_text("2 selected")
    library.get_by_label("Select talk 1900").click()
    expect(library.get_by_role("button", name="Download")).to_be_in_viewport()
    library.get_by_label("Select all").click()
    expect(library).to_contain_text("2,000 selected")
    enter_text(library.get_by_role("searchbox"), "1234")
    expect_names(library, "talk 1234")
    expect(library).not_to_contain_text("selected", use_inner_text=True)
