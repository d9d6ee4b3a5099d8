from dataclasses import replace

import pytest
from sqlalchemy import delete

from annotate.corpus.segments import get_recording, set_recording_language
from annotate.corpus.transcripts import load_current_segments
from annotate.jobs.runner import run_job
from annotate.recording_view.comparison import create_model_job, get_model_comparison
from annotate.review.enqueue import send_to_review
from storage.tables import Draft
from tests.support.factories import (
    create_recording_in_review,
    list_segments,
    submit_review,
    transcribe_file,
    write_speech,
)


def test_review_keeps_word_times_and_only_reviewed_words_are_certain(workspace, tmp_path, add_fake_model):
    add_fake_model(confidence=0.6)
    accepted, corrected, unreviewed = create_recording_in_review(workspace, tmp_path)
    submit_review(workspace, accepted.id, accepted.text)
    submit_review(workspace, corrected.id, "One, free four.")
    with workspace.database.read() as session:
        segments = load_current_segments(session, accepted.recording_id)
    assert segments[0].words == [replace(word, confidence=1.0) for word in accepted.drafts[0].words]
    one, _, three, four = corrected.drafts[0].words
    assert [word.end for word in segments[1].words] == [one.end, three.end, four.end]
    assert segments[2].words == unreviewed.drafts[0].words


def list_current_texts(workspace):
    with workspace.database.read() as session:
        segments = load_current_segments(session, list_segments(workspace)[0].recording_id)
    return [segment.text for segment in segments]


def test_unqueued_segments_show_first_model_regardless_of_draft_age(workspace, tmp_path, add_fake_model):
    for name in ("first", "second", "added"):
        add_fake_model(name, name, ["en"])
    transcribe_file(workspace, write_speech(tmp_path / "a.wav"), models=["second", "first"], language="en")
    segment = list_segments(workspace)[0]
    with workspace.database.write() as session:
        session.execute(delete(Draft).where(Draft.segment_id == segment.id, Draft.model == "second"))
    for name in ("added", "second"):
        run_job(workspace, create_model_job(workspace, segment.recording_id, name))
    assert list_current_texts(workspace) == ["second"] * 3
    models = get_model_comparison(workspace, segment.recording_id).models
    assert [model.name for model in models] == ["second", "first", "added"]
    send_to_review(workspace, segment.recording_id, None, "en")
    assert list_current_texts(workspace) == ["second"] * 3


@pytest.mark.parametrize(("language", "expected_text"), [("und", "khmer"), ("uz", "uzbek")])
def test_unqueued_segments_show_suggested_model_until_language_is_set(
    workspace, tmp_path, add_fake_model, language, expected_text
):
    add_fake_model("fake-uz", "uzbek", ["uz"], confidence=0.6)
    add_fake_model("fake-km", "khmer", ["km"], confidence=0.9)
    transcribe_file(workspace, write_speech(tmp_path / "a.wav"), models=["fake-uz", "fake-km"])
    recording_id = list_segments(workspace)[0].recording_id
    with workspace.database.write() as session:
        set_recording_language(session, get_recording(session, recording_id), language, keep_decided=True)
    assert list_current_texts(workspace) == [expected_text] * 3
