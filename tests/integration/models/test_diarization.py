"""Diarization of real speech, with pyannote's segmentation model and Resemblyzer's encoder."""

import json

import pytest

import earmark
from annotate.jobs.runner import run_job
from annotate.speakers.edits import rename_speaker
from annotate.speakers.overview import create_diarize_job
from benchmarks.ge2e_encoder import get_ge2e_encoder_path
from earmark.audio.samples import to_seconds
from earmark.diarization import diarizer
from earmark.errors import ModelError
from tests.support.conversations import READERS, TURN_SAMPLES, write_conversation
from tests.support.factories import import_files, list_segments, submit_review

pytestmark = pytest.mark.network
ALTERNATING_LABELS = ["Speaker 1", "Speaker 2"] * 2


@pytest.fixture
def conversation(speech_directory, tmp_path, add_fake_model, monkeypatch):
    add_fake_model("fake", "one two")
    monkeypatch.setattr(diarizer, "DEFAULT_SPEAKER_MODEL", str(get_ge2e_encoder_path()))
    return write_conversation(speech_directory, tmp_path / "conversation.wav")


def test_command_cuts_and_labels_turns(conversation, run_cli):
    result = run_cli("transcribe", str(conversation), "--model", "fake", "--diarize", "--format", "json")
    segments = json.loads(result.stdout)["segments"]
    assert [segment["speaker"] for segment in segments] == ALTERNATING_LABELS
    # The segmentation model misses this change, so the cut is accurate only to half a chunk.
    assert segments[1]["start"] == pytest.approx(to_seconds(TURN_SAMPLES), abs=1.5)


def test_one_reader_is_one_speaker(conversation, speech_directory):
    write_conversation(speech_directory, conversation, READERS[:1])
    transcript = earmark.transcribe(conversation, earmark.load_model("fake"), diarize=True)
    assert {segment.speaker for segment in transcript.segments} == {"Speaker 1"}


def test_missing_default_encoder_still_cuts(conversation, speech_directory, monkeypatch, tmp_path):
    # The segmentation model alone does not distinguish the default READERS.
    write_conversation(speech_directory, conversation, ("2033", "3331"))
    missing_path = tmp_path / "missing.onnx"
    monkeypatch.setattr(diarizer, "DEFAULT_SPEAKER_MODEL", str(missing_path))
    model = earmark.load_model("fake")
    transcript = earmark.transcribe(conversation, model, diarize=True)
    assert {segment.speaker for segment in transcript.segments} == {None}
    assert len(transcript.segments) > len(earmark.transcribe(conversation, model).segments)
    assert "no speaker embedding model" in transcript.warnings[0]
    with pytest.raises(ModelError, match="does not exist"):
        earmark.transcribe(conversation, model, speaker_model=missing_path)


def test_import_labels_turns_once(conversation, workspace):
    for _ in range(2):
        assert not import_files(
            workspace, conversation, models=["fake"], language="en", diarize=True
        ).failures
        assert [segment.speaker for segment in list_segments(workspace)] == ALTERNATING_LABELS


def test_job_keeps_reviewed_segments_and_redrafts_parts(conversation, workspace):
    import_files(workspace, conversation, models=["fake"], language="en")
    reviewed, source = list_segments(workspace)
    submit_review(workspace, reviewed.id, "corrected")
    status = run_job(workspace, create_diarize_job(workspace, source.recording_id, 2))
    assert not status.failures
    assert "1 segment(s) with several speakers were not cut" in status.warnings[0]
    uncut, *parts = list_segments(workspace)
    assert (uncut.id, uncut.text, uncut.status) == (reviewed.id, "corrected", "corrected")
    assert [(part.speaker, part.text, part.status, part.split) for part in parts] == [
        (label, "one two", "new", source.split) for label in ALTERNATING_LABELS[:2]
    ]

    rename_speaker(workspace, source.recording_id, "Speaker 1", "Host")
    run_job(workspace, create_diarize_job(workspace, source.recording_id, 2))
    assert list_segments(workspace)[1].speaker == "Host"
