"""A call with a different speaker on each channel, through the command line, the jobs and an export."""

import json
import pickle

import numpy as np
import pytest
import soundfile

import earmark
from annotate.corpus.export import export_dataset
from annotate.corpus.recordings import delete_recordings
from annotate.jobs import file_transcription
from annotate.jobs.results import create_rerun_job, get_model_transcript, get_transcription_results
from annotate.jobs.runner import run_job
from earmark.formats.registry import render_transcript
from tests.support.calls import create_call_channels, write_channels
from tests.support.factories import (
    import_files,
    list_segments,
    submit_review,
    transcribe_file,
    write_manifest,
)

ALTERNATING_SPEAKERS = ["Speaker 1", "Speaker 2"] * 3


@pytest.fixture
def call_path(tmp_path, add_fake_model):
    add_fake_model()
    return write_channels(tmp_path / "call.wav", create_call_channels(delay_seconds=1.5))


def test_command_labels_speakers_in_json(run_cli, call_path):
    result = run_cli("transcribe", str(call_path), "--model", "fake", "--format", "json")
    assert [segment["speaker"] for segment in json.loads(result.stdout)["segments"]] == ALTERNATING_SPEAKERS


def test_segments_have_speaker_and_unpack_into_two_values(call_path):
    transcript = pickle.loads(pickle.dumps(earmark.transcribe(call_path, earmark.load_model("fake"))))
    assert [segment.speaker for segment in transcript.segments] == ALTERNATING_SPEAKERS
    assert [draft.text for _, draft in transcript.segments] == ["one two three four"] * 6
    for format_name, label in (
        ("txt", "Speaker 2: one"),
        ("srt", "Speaker 2: one"),
        ("vtt", "<v Speaker 2>one"),
    ):
        assert render_transcript(transcript, format_name, file_name="", model_name="").count(label) == 3


def test_unstored_transcription_labels_speakers(workspace, call_path):
    transcript = file_transcription.transcribe_file(
        workspace.services, call_path, "fake", "en", limits=workspace.limits
    )
    assert [segment.speaker for segment in transcript.segments] == ALTERNATING_SPEAKERS


def test_transcribe_job_and_rerun_cover_both_channels(workspace, call_path, add_fake_model):
    add_fake_model("other")
    job_id = transcribe_file(workspace, call_path, models=["fake"], language="en").id
    rerun_id = create_rerun_job(workspace, job_id, ["fake", "other"])
    run_job(workspace, rerun_id)
    results = get_transcription_results(workspace, rerun_id)
    assert results.span_speakers == ALTERNATING_SPEAKERS
    assert all(column.is_complete for column in results.columns)
    transcript = get_model_transcript(workspace, job_id, "fake")
    assert [segment.speaker for segment in transcript.segments] == ALTERNATING_SPEAKERS

    delete_recordings(workspace, [results.span_recording_ids[1]])
    assert get_transcription_results(workspace, job_id).span_speakers == ["Speaker 1"] * 3


def test_export_has_each_channels_audio_and_speaker(workspace, call_path, tmp_path):
    assert import_files(workspace, call_path, models=["fake"], language="en").added_segment_count == 6
    assert import_files(workspace, call_path, models=["fake"], language="en").added_segment_count == 0
    segments_by_key = {segment.key: segment for segment in list_segments(workspace)}
    for segment in segments_by_key.values():
        submit_review(workspace, segment.id, f"sentence {segment.id}")
    directory = tmp_path / "export"
    export_dataset(workspace, directory)
    rows = [json.loads(line) for path in directory.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert len(rows) == 6
    assert len({row["speaker"] for row in rows}) == 2
    channels = soundfile.read(call_path)[0].T
    for row in rows:
        segment = segments_by_key[row["id"]]
        channel = channels[0 if row["speaker"].endswith("(channel 1)") else 1]
        clip = soundfile.read(directory / row["audio_filepath"])[0]
        np.testing.assert_array_equal(clip, channel[segment.start : segment.end])


def test_call_with_supplied_text_stays_one_recording(workspace, call_path, tmp_path):
    write_manifest(tmp_path / "rows.jsonl", [{"audio_filepath": "call.wav", "text": "both speakers"}])
    import_files(workspace, tmp_path / "rows.jsonl", language="en", reviewed=True)
    import_files(workspace, call_path, models=["fake"], language="en")
    assert [segment.text for segment in list_segments(workspace)] == ["both speakers"]
