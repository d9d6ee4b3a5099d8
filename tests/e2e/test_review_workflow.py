"""Two reviewers' work, undo, rejections and working through a recording, at desktop and phone width."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from annotate.review.enqueue import send_to_review
from earmark.formats.alignment_issues import AlignmentIssue
from storage.tables import Segment
from tests.e2e.pages import ReviewPage, enter_text, open_review_page, open_tab, submit_send_back_note
from tests.support.factories import (
    create_recording_in_review,
    list_segments,
    submit_review,
    transcribe_file,
    write_speech,
)

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("responsive_page")]
DRAFT = "one two three four"


@pytest.fixture
def segments(workspace, add_fake_model, tmp_path):
    add_fake_model("fake", DRAFT)
    return create_recording_in_review(workspace, tmp_path)


def click_button(editor, name):
    editor.page.locator("#review").get_by_role("button", name=name, exact=True).click()


def switch_reviewer(editor, name, pass_name):
    editor.expect_saved()
    enter_text(editor.get_part("reviewerName"), name)
    editor.press_keys("Enter")
    editor.get_part("pass").select_option(pass_name)


def list_states(workspace):
    return [
        (segment.id, segment.start, segment.end, segment.text, segment.status, segment.corrected_by)
        for segment in list_segments(workspace)
    ]


def test_second_pass_keeps_authors_approvals_and_notes(segments, workspace, page, server):
    editor = open_review_page(page, server.url)
    enter_text(editor.get_part("reviewerName"), "Ann")
    editor.press_keys("Enter")
    editor.submit_correction("Color one")
    editor.expect_open_segment(segments[1])
    editor.submit_correction("Color two")
    switch_reviewer(editor, "ann", "second")
    expect(editor.get_part("emptyState")).to_contain_text("your own corrections")

    switch_reviewer(editor, "Bob", "second")
    editor.expect_open_segment(segments[0])
    click_button(editor, "Approve")
    click_button(editor, "Undo")
    expect(editor.get_part("location")).to_contain_text("corrected by Ann")
    editor.expect_saved()
    assert list_states(workspace)[0][3:] == ("Color one", "corrected", "ann")
    editor.press_keys("Enter")
    click_button(editor, "Send back")
    submit_send_back_note(page, "<b>listen</b> again")

    switch_reviewer(editor, "Bob", "first")
    editor.expect_open_segment(segments[2])
    editor.press_keys("Enter")
    expect(editor.get_part("emptyState")).to_contain_text("sent back to other reviewers: 1 segment")
    editor.press_keys("Alt+g")
    enter_text(editor.get_part("findInput"), "color")
    enter_text(editor.get_part("replaceInput"), "colour")
    expect(editor.get_part("replaceSummary")).to_have_text("2 segments would change.")
    click_button(editor, "Replace all")
    expect(editor.get_part("replaceSummary")).to_have_text("2 segments changed.")
    editor.press_keys("Escape")

    switch_reviewer(editor, "ANN", "second")
    click_button(editor, "1 sent back to you")
    editor.expect_open_segment(segments[1])
    expect(editor.textarea).to_have_value("Colour two")
    expect(editor.get_part("reviewReason")).to_have_text("<b>listen</b> again")
    expect(editor.get_part("location")).to_contain_text("sent back by Bob")
    editor.press_keys("Enter")
    expect(editor.get_part("sentBack")).to_be_hidden()

    open_tab(page, "Library")
    enter_text(page.get_by_role("searchbox"), "colour one")
    page.locator("#library .search-results").get_by_role("button", name="Review").click()
    editor.expect_open_segment(segments[0])
    editor.textarea.press("Enter")
    expect(editor.get_part("emptyState")).to_contain_text("All done")
    assert list_states(workspace)[0][3:] == ("Colour one", "approved", "ann")


def test_undo_reverts_split_merge_and_boundary_move_in_order(segments, workspace, page, server):
    initial_states = list_states(workspace)
    editor = open_review_page(page, server.url)
    editor.wait_for_playback()
    click_button(editor, "Merge previous")
    expect(editor.get_part("alert")).to_have_text("Not merged. This recording has no segment on that side.")
    editor.submit_correction("first")
    editor.expect_saved()
    saved_states = list_states(workspace)

    editor.type_text(" five")
    editor.move_cursor(len("one two"))
    click_button(editor, "Split")
    expect(editor.textarea).to_have_value("one two")
    click_button(editor, "Merge previous")
    expect(editor.textarea).to_have_value("first one two")
    merged = list_segments(workspace)[0]
    editor.get_part("endHandle").press("ArrowLeft")
    editor.press_keys("Enter")
    expect(editor.textarea).not_to_have_attribute("data-segment", str(merged.id))

    editor.press_keys("Alt+z")
    editor.expect_open_segment(merged)
    click_button(editor, "Undo")
    expect(editor.textarea).to_have_value("one two")
    editor.press_keys("Alt+z")
    editor.expect_open_segment(segments[1])
    expect(editor.textarea).to_have_value(f"{DRAFT} five")
    assert list_states(workspace) == saved_states
    editor.press_keys("Alt+z")
    expect(editor.textarea).to_have_value("first")
    editor.expect_saved()
    assert list_states(workspace) == initial_states


def test_speaker_is_set_by_key_or_click_and_undone(segments, workspace, page, server):
    editor = open_review_page(page, server.url)
    editor.type_text(" five")
    editor.press_keys("Alt+v", "2")
    expect(editor.get_part("location")).to_contain_text("Speaker 2")
    click_button(editor, "Merge next")
    expect(editor.get_part("alert")).to_contain_text("different speakers")
    click_button(editor, "Speaker")
    click_button(editor, "1. A new speaker")
    expect(editor.get_part("location")).to_contain_text("Speaker 1")
    editor.press_keys("Alt+z")
    expect(editor.get_part("location")).to_contain_text("Speaker 2")
    expect(editor.textarea).to_have_value(f"{DRAFT} five")
    assert [segment.speaker for segment in list_segments(workspace)] == ["Speaker 2", None, None]


def test_recording_survives_reload_and_tab_switch_until_its_end(segments, workspace, page, server, tmp_path):
    other_segments = create_recording_in_review(workspace, tmp_path, name="other.wav", seed=1)[3:]
    with workspace.database.write() as session:
        statement = update(Segment).where(Segment.id == other_segments[1].id)
        session.execute(statement.values(alignment_issue=AlignmentIssue.UNSPOKEN_TEXT))
    page.goto(server.url)
    open_tab(page, "Library")
    row = page.locator("#library tbody tr", has_text="other.wav")
    row.get_by_role("button", name="Review").click()
    editor = ReviewPage(page)
    editor.expect_open_segment(other_segments[0])
    editor.press_keys("Alt+n")
    editor.expect_open_segment(other_segments[1])

    page.reload()
    editor.expect_open_segment(other_segments[1])
    expect(editor.get_part("recordingScope")).to_contain_text("other.wav: 3 segments left")
    expect(editor.get_part("reviewReason")).to_contain_text("not found in the audio")
    open_tab(page, "Transcribe")
    expect(editor.textarea).to_be_hidden()
    open_tab(page, "Review")
    for index in (1, 2, 0):
        editor.expect_open_segment(other_segments[index])
        expect(editor.get_part("recordingScope")).to_be_visible()
        editor.textarea.press("Enter")
    expect(editor.get_part("emptyState")).to_contain_text("You have reached the end of \u2068other.wav")
    click_button(editor, "Continue with them")
    editor.expect_open_segment(segments[0])
    link = editor.get_part("location").get_by_role("link", name="talk.wav")
    assert link.get_attribute("href").endswith(f"segment={segments[0].id}")


def test_rejected_save_is_shown_and_does_not_block_later_ones(segments, workspace, page, server):
    editor = open_review_page(page, server.url)
    editor.wait_for_playback()
    # A record that the server cannot validate, such as one that another version of the page stored.
    page.route(
        "**/component_server*/**",
        lambda route: route.continue_(
            post_data=route.request.post_data.replace('"text":"invalid"', '"text":null')
        ),
    )
    page.context.set_offline(True)
    editor.submit_correction("invalid")
    editor.submit_correction("valid")
    page.context.set_offline(False)
    expect(editor.get_part("saveStatus")).to_have_text("1 save rejected")
    expect(editor.get_part("conflicts")).to_contain_text("the server cannot store it")
    expect(editor.get_part("conflicts")).to_contain_text("invalid")
    assert [segment.text for segment in list_segments(workspace)] == [DRAFT, "valid", DRAFT]
    click_button(editor, "Discard mine")
    editor.expect_saved()

    for term in ("C++", "C#"):
        click_button(editor, "Glossary")
        enter_text(editor.get_part("termInput"), term)
        editor.press_keys("Enter")
        expect(editor.get_part("glossaryDialog")).to_be_hidden()
    assert workspace.glossary_store.list_terms("en") == ["C++", "C#"]
    workspace.glossary_store.update_terms("en", remove=["C++", "C#"])


def test_transcribe_result_keeps_finished_language_and_ignores_punctuation_reference(
    workspace, add_fake_model, page, server, tmp_path
):
    add_fake_model("fake", DRAFT, languages=["en", "fr"])
    job = transcribe_file(workspace, write_speech(tmp_path / "talk.wav"), models=["fake"], language="en")
    first_segment = list_segments(workspace)[0]
    send_to_review(workspace, first_segment.recording_id, "fake", "fr")
    submit_review(workspace, first_segment.id, "un deux")
    page.add_init_script(f"localStorage.setItem('earmark.job', JSON.stringify('{job.id}'))")
    page.goto(server.url)
    page.get_by_text("Score against a reference").click()
    reference = page.get_by_label("Reference")
    enter_text(reference, "one")
    expect(page.locator("#transcribe .error-rates")).to_contain_text("WER")
    enter_text(reference, "?!")
    expect(page.locator("#transcribe")).not_to_contain_text("WER")
    expect(page.locator("#transcribe tbody td")).to_have_text([DRAFT] * 3)
    expect(reference).to_have_value("?!")

    page.get_by_role("button", name="Review this text of fake").click()
    ReviewPage(page)
    assert [segment.language for segment in list_segments(workspace)] == ["fr", "en", "en"]
