import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from annotate.accounts import save_account
from annotate.review.views import list_revisions
from annotate.workspace import Workspace
from earmark.audio.samples import to_seconds
from earmark.settings import Settings
from storage.tables import Segment
from tests.e2e.pages import log_in, open_review_page, open_tab
from tests.e2e.recording_page import RecordingPage, open_recording_page
from tests.support.calls import create_call_channels, write_channels
from tests.support.factories import (
    create_recording_in_review,
    list_segments,
    submit_review,
    transcribe_file,
)
from tests.support.mocks.fake_recognizer import register_fake_model
from tests.support.server import Server

pytestmark = pytest.mark.browser
DRAFT = "one two three four"
OTHER_DRAFT = "won too three for"
SORANI_DRAFT = "ئەمە دەقێکی کوردییە بۆ تاقیکردنەوە"
PHONE_OPTIONS = {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def segments(workspace, add_fake_model, tmp_path):
    add_fake_model("fake", DRAFT)
    add_fake_model("fake-other", OTHER_DRAFT)
    return create_recording_in_review(workspace, tmp_path, repeat_count=2, models=["fake", "fake-other"])


@pytest.fixture
def recording(segments, page, server):
    return open_recording_page(page, server.url, segments[0].recording_id)


def list_outcomes(workspace):
    return [(segment.status, segment.text) for segment in list_segments(workspace)]


def test_playback_follows_words_across_segments_and_reviews_nothing(recording, segments, workspace):
    recording.click_word(segments[0], "three")
    word_start_seconds = to_seconds(segments[0].drafts[0].words[2].start)
    assert recording.wait_for_playback()["offsetSeconds"] == pytest.approx(
        word_start_seconds - 0.15, abs=0.01
    )
    recording.wait_for_highlight(segments[0], "four")
    recording.wait_for_highlight(segments[1], "one")
    recording.press_keys("Escape")
    recording.expect_paused()
    recording.expect_open_segment(segments[1])
    recording.click_word(segments[3], "two")
    recording.expect_open_segment(segments[3])
    open_tab(recording.page, "Transcribe")
    open_tab(recording.page, "Recording")
    expect(recording.get_part("summary")).to_contain_text(f"0 of {len(segments)} segments reviewed")
    assert list_outcomes(workspace) == [("new", DRAFT)] * len(segments)


def test_keys_save_flag_undo_split_and_show_history(recording, segments, workspace):
    recording.click_word(segments[0], "two")
    recording.submit_correction("first <b>edit</b>")
    recording.expect_open_segment(segments[1])
    recording.press_keys("Alt+4")
    recording.press_keys("Alt+2", "Alt+z")
    recording.expect_open_segment(segments[2])
    recording.expect_saved()
    assert list_outcomes(workspace)[:3] == [
        ("corrected", "first <b>edit</b>"),
        ("unsure", DRAFT),
        ("new", DRAFT),
    ]
    expect(recording.get_segment(segments[0])).to_have_text("first <b>edit</b>")
    style_script = "(element) => ['color', 'backgroundColor'].map((name) => getComputedStyle(element)[name])"
    recording.page.mouse.move(0, 0)
    styles = {tuple(recording.get_segment(segments[index]).evaluate(style_script)) for index in (0, 1, 3)}
    assert len(styles) == 3

    expect(recording.get_part("drafts")).to_contain_text(OTHER_DRAFT)
    recording.press_keys("Control+Home", *["ArrowRight"] * len("one two"), "Alt+s")
    expect(recording.segments).to_have_count(len(segments) + 1)
    expect(recording.textarea).to_have_text("one two")
    recording.press_keys("Control+Home", "ArrowLeft", "Alt+h")
    expect(recording.get_part("revisions")).to_contain_text("unsure")


def test_leaving_an_edited_segment_saves_it_and_reload_restores_position(recording, segments, workspace):
    recording.click_word(segments[0], "four")
    recording.press_keys("Control+End")
    recording.type_text(" five")
    recording.click_word(segments[2], "one")
    recording.expect_saved()
    assert list_outcomes(workspace)[:2] == [("corrected", f"{DRAFT} five"), ("new", DRAFT)]

    recording.press_keys("Control+End")
    recording.type_text(" unsent")
    recording.page.reload()
    recording.expect_open_segment(segments[2])
    expect(recording.textarea).to_have_text(f"{DRAFT} unsent")
    assert list_outcomes(workspace)[2] == ("new", DRAFT)


def test_offline_edit_conflicts_with_newer_revision(recording, segments, workspace, context):
    recording.click_word(segments[0], "two")
    expect(recording.get_part("drafts")).to_contain_text(OTHER_DRAFT)
    context.set_offline(True)
    recording.submit_correction("mine")
    recording.expect_open_segment(segments[1])
    submit_review(workspace, segments[0].id, "theirs", reviewer="Ann")
    context.set_offline(False)
    expect(recording.get_part("conflicts")).to_contain_text("Ann changed this segment first")
    recording.get_button("Keep mine").click()
    recording.expect_saved()
    expect(recording.get_segment(segments[0])).to_have_text("mine")
    assert [revision.text for revision in list_revisions(workspace, segments[0].id)] == ["mine", "theirs"]


def test_segment_leased_by_own_review_tab_can_be_merged(segments, page, server, workspace):
    open_review_page(page, server.url)
    open_tab(page, "Recording")
    page.locator("#recording").get_by_role("link", name="talk.wav").click()
    recording = RecordingPage(page)
    recording.click_word(segments[0], "two")
    expect(recording.get_part("drafts")).to_contain_text(OTHER_DRAFT)
    recording.press_keys("Alt+j")
    expect(recording.textarea).to_have_text(f"{DRAFT} {DRAFT}")
    expect(recording.segments).to_have_count(len(segments) - 1)

    # The address of a superseded segment opens the one that replaced it.
    recording = open_recording_page(page, server.url, segments[0].recording_id, segments[1].id)
    recording.expect_open_segment(list_segments(workspace)[0])


def test_missed_speech_is_added_as_segment(segments, workspace, page, server):
    missed = segments[1]
    with workspace.database.write() as session:
        session.execute(delete(Segment).where(Segment.id == missed.id))
    recording = open_recording_page(page, server.url, missed.recording_id)
    recording.root.locator(".gap").first.click()
    recording.get_button("Add segment").click()
    expect(recording.segments).to_have_count(len(segments))
    expect(recording.textarea).to_be_focused()
    recording.type_text("missed words")
    recording.press_keys("Enter")
    recording.expect_saved()
    added = max(list_segments(workspace), key=lambda segment: segment.id)
    assert (added.text, added.status, added.split) == ("missed words", "corrected", "train")
    assert added.start <= missed.start < missed.end <= added.end


def test_transcribed_call_is_compared_and_then_corrected(workspace, add_fake_model, tmp_path, page, server):
    add_fake_model("fake", DRAFT)
    add_fake_model("fake-other", OTHER_DRAFT, languages=["uz"])
    call_path = write_channels(tmp_path / "call.wav", create_call_channels())
    for model in ("fake", "fake-other"):  # the model of the latest upload is preferred
        transcribe_file(workspace, call_path, models=[model])
    segments = list_segments(workspace)
    recording = open_recording_page(page, server.url, segments[-1].recording_id)
    expect(recording.get_part("name")).to_have_text("call.wav")
    expect(recording.segments).to_have_text([OTHER_DRAFT] * len(segments))
    expect(recording.get_part("transcript")).to_contain_text(re.compile("Speaker 1.*Speaker 2"))

    recording.get_button("Compare models").click()
    expect(recording.root.get_by_role("columnheader")).to_have_text(["Current text", "fake-other", "fake"])
    expect(recording.root.locator("tr[data-id]").first.locator("mark")).to_have_text(["one", "two", "four"])

    recording.get_button("Start correcting").click()
    expect(recording.get_part("alert")).to_contain_text("Choose the recording's language")
    recording.get_part("reviewLanguage").select_option("en")
    recording.get_button("Start correcting").click()
    recording.expect_open_segment(segments[0])
    recording.submit_correction("hello")
    recording.expect_saved()
    assert list_outcomes(workspace) == [("corrected", "hello")] + [("new", DRAFT)] * (len(segments) - 1)


def test_right_to_left_editing_on_phone(workspace, add_fake_model, tmp_path, browser, server):
    add_fake_model(text=SORANI_DRAFT, languages=["ckb"])
    segments = create_recording_in_review(workspace, tmp_path, language="ckb")
    with browser.new_context(**PHONE_OPTIONS, color_scheme="dark") as context:
        page = context.new_page()
        recording = open_recording_page(page, server.url, segments[0].recording_id)
        first_word, second_word, *_ = SORANI_DRAFT.split()
        position = recording.locate_word(segments[0], first_word)
        assert position[0] > recording.locate_word(segments[0], second_word)[0]
        page.touchscreen.tap(*position)
        recording.expect_open_segment(segments[0])
        expect(recording.textarea).to_have_attribute("inputmode", "none")
        recording.press_keys("Control+End")
        page.keyboard.insert_text(" نوێ")
        save_button = recording.root.locator("[data-command=accept]")
        expect(save_button).to_be_in_viewport(ratio=1)
        save_button.tap()
        recording.expect_saved()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert list_outcomes(workspace)[0] == ("corrected", f"{SORANI_DRAFT} نوێ")


def test_low_confidence_words_are_marked_until_reviewed(workspace, add_fake_model, tmp_path, page, server):
    add_fake_model(text="unsure", confidence=0.2)
    segments = create_recording_in_review(workspace, tmp_path)
    recording = open_recording_page(page, server.url, segments[0].recording_id, segments[0].id)
    count_script = "(count) => CSS.highlights.get('earmark-low-confidence')?.size === count"
    page.wait_for_function(count_script, arg=len(segments))
    recording.press_keys("Enter")
    page.wait_for_function(count_script, arg=len(segments) - 1)
    for expected_count in (0, len(segments) - 1):
        recording.get_button("Compare models").click()
        page.wait_for_function(count_script, arg=expected_count)


def test_unknown_recording_shows_cause_and_recent_recordings(segments, page, server):
    page.goto(f"{server.url}/?recording=999999")
    expect(page.locator("#recording")).to_contain_text("This recording has been deleted.")
    expect(page.locator("#recording").get_by_role("link", name="talk.wav")).to_be_visible()


def test_address_survives_login(tmp_path, page):
    # The shared server holds the lock of its own data directory.
    with closing(Workspace(Settings(home=tmp_path / "authenticated"))) as workspace:
        register_fake_model(workspace.directory)
        segment = create_recording_in_review(workspace, tmp_path)[1]
        save_account(workspace, "ann", "correct horse battery", is_admin=False)
        with Server(workspace.directory) as server:
            page.goto(f"{server.url}/?recording={segment.recording_id}&segment={segment.id}")
            log_in(page, "ann", "correct horse battery")
            recording = RecordingPage(page)
            recording.expect_open_segment(segment)
            recording.press_keys("Enter")
            recording.expect_saved()
        assert list_revisions(workspace, segment.id)[0].reviewer == "ann"
