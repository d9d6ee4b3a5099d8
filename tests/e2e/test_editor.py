import re

import pytest
from playwright.sync_api import expect

from annotate.review.queue import open_segment
from annotate.review.views import list_revisions
from earmark.audio.samples import to_seconds
from tests.e2e.pages import enter_text, open_review_page, open_tab, submit_send_back_note
from tests.support.factories import (
    create_recording_in_review,
    import_files,
    list_segments,
    submit_review,
    write_clip_dataset,
)
from tests.support.languages import write_language_file
from tests.support.polling import wait_until

pytestmark = pytest.mark.browser
DRAFT = "one two three four"
OTHER_DRAFT = "won too three for"
LEAD_IN_SECONDS = 0.15
CDP_ALT_MODIFIER = 1


@pytest.fixture
def segments(workspace, add_fake_model, tmp_path):
    add_fake_model("fake", DRAFT)
    add_fake_model("fake-other", OTHER_DRAFT)
    return create_recording_in_review(workspace, tmp_path, repeat_count=2, models=["fake", "fake-other"])


@pytest.fixture
def editor(segments, page, server):
    editor = open_review_page(page, server.url)
    editor.wait_for_playback()
    return editor


@pytest.fixture
def open_editor_in_language(workspace, add_fake_model, tmp_path, page, server):
    def open_editor(language, draft):
        add_fake_model(text=draft, languages=[language])
        create_recording_in_review(workspace, tmp_path, language=language)
        return open_review_page(page, server.url)

    return open_editor


def list_outcomes(workspace):
    return [(segment.status, segment.text) for segment in list_segments(workspace)]


def test_enter_saves_and_plays_next_segment(editor, segments, workspace):
    playback = editor.capture_playback("Enter")
    assert playback["segmentId"] == str(segments[1].id)
    assert playback["isEditable"]
    assert playback["durationSeconds"] == pytest.approx(to_seconds(segments[1].end - segments[1].start))
    editor.type_text(" five")
    editor.press_keys("Enter", "Alt+1", "Alt+2", "Alt+3", "Alt+4")
    expect(editor.get_part("emptyState")).to_contain_text("All done")
    flagged = [(flag, DRAFT) for flag in ("no_speech", "overlap", "other_language", "unsure")]
    assert list_outcomes(workspace) == [("corrected", DRAFT), ("corrected", f"{DRAFT} five"), *flagged]


def test_playback_keys_seek_and_change_speed(editor):
    editor.capture_playback("Enter")
    replay = editor.capture_playback("Alt+r")
    segment_offset, segment_duration = replay["offsetSeconds"], replay["durationSeconds"]
    editor.press_keys("Escape")
    expect(editor.get_part("playLabel")).to_have_text("Play")

    editor.move_cursor(len("one two three fo"))
    word_offset = editor.capture_playback("Alt+w")["offsetSeconds"]
    assert word_offset - segment_offset == pytest.approx(0.75 * segment_duration - LEAD_IN_SECONDS, abs=0.01)
    rewound_offset = editor.capture_playback("Alt+b")["offsetSeconds"]
    assert rewound_offset == pytest.approx(max(segment_offset, word_offset - 2), abs=0.5)

    editor.capture_playback("Alt+.")
    assert editor.capture_playback("Alt+r")["durationSeconds"] == pytest.approx(segment_duration / 1.25)
    editor.capture_playback("Alt+,")

    editor.page.evaluate("probe.playbacks = []")
    editor.get_part("drafts").get_by_text("four").click()
    assert editor.wait_for_playback()["offsetSeconds"] == pytest.approx(word_offset, abs=0.01)
    expect(editor.textarea).to_be_focused()


def test_navigation_keys_keep_unsaved_text(editor, segments, workspace):
    editor.press_keys("Alt+m")
    expect(editor.textarea).to_have_value(OTHER_DRAFT)
    editor.press_keys("Alt+x")
    expect(editor.textarea).to_have_value("")
    editor.type_text("unsaved")
    editor.press_keys("Alt+n")
    editor.expect_open_segment(segments[1])
    editor.press_keys("Alt+p")
    expect(editor.textarea).to_have_value("unsaved")
    editor.press_keys("Enter", "Alt+z")
    editor.expect_open_segment(segments[0])
    expect(editor.textarea).to_have_value("unsaved")
    editor.expect_saved()
    assert list_outcomes(workspace)[0] == ("new", DRAFT)


def test_question_mark_lists_key_bindings_only_outside_text_box(editor):
    editor.press_keys("?")
    expect(editor.textarea).to_have_value(f"{DRAFT}?")
    editor.press_keys("Tab", "?")
    expect(editor.page.get_by_role("dialog", name="Keys")).to_contain_text("Split at the cursor")


def test_key_bindings_match_physical_keys_in_any_layout(editor):
    cdp_session = editor.page.context.new_cdp_session(editor.page)
    for character in ("ខ", "ء", "ч"):
        editor.type_text("text")
        expect(editor.textarea).not_to_have_value("")
        event = {"type": "keyDown", "key": character, "code": "KeyX", "modifiers": CDP_ALT_MODIFIER}
        cdp_session.send("Input.dispatchKeyEvent", event)
        expect(editor.textarea).to_have_value("")


def test_enter_during_ime_composition_does_not_save(editor, segments):
    cdp_session = editor.page.context.new_cdp_session(editor.page)
    cdp_session.send("Input.imeSetComposition", {"text": "ក", "selectionStart": 1, "selectionEnd": 1})
    cdp_session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "code": "Enter"})
    editor.page.keyboard.insert_text("កា")  # commits the composition, as an IME does
    editor.expect_open_segment(segments[0])
    expect(editor.textarea).to_have_value(f"{DRAFT}កា")


def test_split_merge_and_resize_keep_history(editor, segments, workspace):
    original = segments[0]
    editor.move_cursor(len("one two"))
    editor.press_keys("Alt+s")
    expect(editor.textarea).to_have_value("one two")
    first, second = list_segments(workspace)[:2]
    assert (first.start, first.end, second.end) == (original.start, second.start, original.end)

    editor.press_keys("Enter")
    expect(editor.textarea).to_have_value("three four")
    editor.press_keys("Alt+u")
    expect(editor.textarea).to_have_value(DRAFT)
    merged = list_segments(workspace)[0]

    handle = editor.get_part("endHandle")
    handle_bounds = handle.bounding_box()
    handle.hover()
    editor.page.mouse.down()
    editor.page.mouse.move(handle_bounds["x"] - 80, handle_bounds["y"] + 20, steps=3)
    editor.page.mouse.up()
    expect(editor.textarea).not_to_have_attribute("data-segment", str(merged.id))
    resized = list_segments(workspace)[0]
    assert (resized.start, resized.split) == (original.start, "train")
    assert resized.end < original.end
    actions = [revision.action for revision in list_revisions(workspace, resized.id)]
    assert actions == ["resize", "merge", "accept", "split", "split"]


def test_history_restores_revision(editor, segments, workspace):
    editor.type_text(" first")
    editor.press_keys("Enter", "Alt+p")
    editor.type_text(" second")
    editor.press_keys("Enter", "Alt+p", "Alt+h")
    editor.page.get_by_role("button", name="Restore").last.click()
    editor.expect_open_segment(segments[1])
    editor.expect_saved()
    assert list_outcomes(workspace)[0] == ("corrected", f"{DRAFT} first")


def test_find_and_replace_leaves_drafts_unreviewed(editor, workspace):
    editor.press_keys("Enter", "Alt+g")
    enter_text(editor.get_part("findInput"), "two")
    enter_text(editor.get_part("replaceInput"), "2")
    expect(editor.get_part("replaceSummary")).to_have_text("6 segments would change.")
    editor.get_part("applyReplacement").click()
    expect(editor.textarea).to_have_value("one 2 three four")
    assert list_outcomes(workspace)[:2] == [("corrected", "one 2 three four"), ("new", "one 2 three four")]
    editor.get_part("undoReplacement").click()
    expect(editor.textarea).to_have_value(DRAFT)


def test_second_reviewer_types_name_approves_and_sends_back(editor, segments, workspace):
    editor.press_keys("Enter", "Enter")
    editor.expect_saved()
    enter_text(editor.get_part("reviewerName"), "second")
    editor.press_keys("Enter")
    expect(editor.textarea).to_be_focused()
    editor.get_part("pass").select_option("second")
    editor.expect_open_segment(segments[0])
    expect(editor.page.get_by_role("button", name="Approve")).to_be_visible()
    editor.press_keys("Enter", "Alt+k", "Escape")
    expect(editor.textarea).to_be_focused()
    editor.press_keys("Alt+k")
    submit_send_back_note(editor.page, "listen again")
    expect(editor.get_part("emptyState")).to_contain_text("Nothing awaits")
    assert [status for status, _ in list_outcomes(workspace)[:2]] == ["approved", "new"]
    open_tab(editor.page, "Progress")
    expect(editor.page.locator("#progress-summary")).to_contain_text("1 approved unchanged")


def test_sorani_runs_right_to_left_around_latin_words(open_editor_in_language, workspace):
    editor = open_editor_in_language("ckb", "Earmark ئەم ڕۆژە")
    expect(editor.textarea).to_have_css("direction", "rtl")
    word_positions = [word.bounding_box()["x"] for word in editor.get_part("drafts").locator(".word").all()]
    assert len(word_positions) == 3
    assert word_positions == sorted(word_positions, reverse=True)
    editor.page.get_by_role("button", name="Insert ڵ").click()
    editor.press_keys("Enter")
    editor.expect_saved()
    assert list_outcomes(workspace)[0] == ("corrected", "Earmark ئەم ڕۆژەڵ")


def test_khmer_wraps_at_phone_width_in_bundled_font(open_editor_in_language, page):
    editor = open_editor_in_language("km", "ភាសាខ្មែរស្រួលស្តាប់" * 6)
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375")
    assert editor.textarea.evaluate("element => element.scrollWidth <= element.clientWidth")
    assert editor.textarea.evaluate("element => element.scrollHeight <= element.clientHeight")
    page.wait_for_function(
        "Array.from(document.fonts).some(font => font.status == 'loaded' && /U.1780/.test(font.unicodeRange))"
    )


def test_digits_in_uzbek_show_hint(open_editor_in_language):
    editor = open_editor_in_language("uz", "kishi")
    expect(editor.get_part("hint")).to_be_empty()
    editor.type_text(" 25")
    expect(editor.get_part("hint")).to_contain_text("Write 25 in words")


def test_controls_have_accessible_names(editor):
    snapshot = editor.page.locator("#review").aria_snapshot()
    descriptions = re.findall(r"(?m)^\s*- '?(?:button|textbox|combobox|slider|checkbox)\b(.*)", snapshot)
    assert len(descriptions) > 20
    assert all(description.startswith(' "') for description in descriptions)


def test_two_undos_revert_two_saves_of_one_segment(editor, workspace):
    editor.press_keys("Enter", "Alt+p")
    editor.type_text(" more")
    editor.press_keys("Enter", "Alt+z", "Alt+z")
    editor.expect_saved()
    assert list_outcomes(workspace)[0] == ("new", DRAFT)


def test_autosaved_text_conflicts_with_newer_correction(editor, segments, workspace):
    editor.type_text(" half")
    editor.press_keys("Alt+n")
    submit_review(workspace, segments[0].id, "newer text", reviewer="other")
    editor.get_part("pass").select_option("second")
    editor.expect_open_segment(segments[0])
    editor.press_keys("Enter")
    expect(editor.get_part("conflicts")).to_contain_text("other changed this segment first")
    assert list_outcomes(workspace)[0] == ("corrected", "newer text")


def test_team_keyboard_has_one_button_per_key(workspace, page, server, tmp_path):
    write_language_file(workspace.directory, "qaa", 'name = "Test"\nkeyboard = ["ŋ", "ɛ̃"]')
    import_files(workspace, write_clip_dataset(tmp_path / "clips", ["draft"], language="qaa"))
    editor = open_review_page(page, server.url)
    buttons = editor.get_part("specialCharacters").get_by_role("button")
    expect(buttons).to_have_text(["ŋ", "ɛ̃"])
    editor.press_keys("Alt+x")
    buttons.last.click()
    expect(editor.textarea).to_have_value("ɛ̃")


def test_split_waits_for_audio(segments, page, server):
    paused_routes = []

    def pause_clip_request(route):
        if "call_read_clip" in route.request.post_data:
            paused_routes.append(route)
        else:
            route.fallback()

    page.route("**/component_server/", pause_clip_request)
    editor = open_review_page(page, server.url)
    editor.press_keys("Alt+x")
    editor.type_text("left side. right side")
    editor.move_cursor(len("left side"))
    editor.press_keys("Alt+s")
    expect(editor.textarea).not_to_be_editable()
    for route in paused_routes:
        route.fallback()
    expect(editor.textarea).to_have_value("left side.")


def test_sent_back_segment_is_released_once_saved(segments, page, server, workspace):
    def reject_submission(route):
        if "call_submit_reviews" in route.request.post_data:
            route.abort()
        else:
            route.fallback()

    submit_review(workspace, segments[0].id, "a b", reviewer="Ann")
    for segment in segments[1:]:  # an empty queue would poll, and so release its leases
        submit_review(workspace, segment.id, "c d", reviewer="Bob")
    page.goto(server.url)
    open_tab(page, "Review")
    expect(page.locator("#review")).to_contain_text("All done")
    page.locator("#review [data-part=pass]").select_option("second")
    expect(page.get_by_label("Transcript", exact=True)).to_be_visible()
    page.route("**/component_server/", reject_submission)
    segment_id = int(page.get_by_label("Transcript", exact=True).get_attribute("data-segment"))
    page.get_by_role("button", name="Send back").click()
    submit_send_back_note(page, "Listen again")
    page.wait_for_timeout(1000)  # the queue renews its leases while the save is unsent
    page.unroute_all(behavior="wait")
    expect(page.locator("#review [data-part=saveStatus]")).to_have_text("Saved")
    wait_until(lambda: not open_segment(workspace, segment_id, "author").is_leased_elsewhere)
