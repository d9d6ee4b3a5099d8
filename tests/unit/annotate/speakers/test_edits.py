import json

import pytest

from annotate.speakers.edits import rename_speaker, set_segment_speaker, undo_speaker_edit
from annotate.speakers.overview import get_speaker_overview
from earmark.errors import EarmarkError
from earmark.evaluation.bootstrap import ResamplingUnit, assign_resampling_groups
from earmark.speakers import qualify_speaker
from tests.support.factories import (
    create_recording_in_review,
    import_files,
    list_segments,
    write_clip_dataset,
)


def list_names(workspace):
    return [segment.speaker for segment in list_segments(workspace)]


def test_assignment_rename_and_merge_are_undone_in_order(workspace, add_fake_model, tmp_path):
    add_fake_model("fake", "one two")
    segments = create_recording_in_review(workspace, tmp_path)
    recording_id = segments[0].recording_id
    for segment, number in zip(segments, [1, 2, 1], strict=True):
        set_segment_speaker(workspace, segment.id, number)
    rename_speaker(workspace, recording_id, "Speaker 1", " Host ")
    assert set_segment_speaker(workspace, segments[0].id, 1).edit_id is None
    with pytest.raises(EarmarkError, match="1 to 80 characters"):
        rename_speaker(workspace, recording_id, "Host", " ")
    merge = rename_speaker(workspace, recording_id, "Speaker 2", "Host")
    assert list_names(workspace) == ["Host"] * 3

    for expected_names in (["Host", "Speaker 2", "Host"], ["Speaker 1", "Speaker 2", "Speaker 1"]):
        undo_speaker_edit(workspace, get_speaker_overview(workspace, recording_id).latest_edit_id)
        assert list_names(workspace) == expected_names
    with pytest.raises(EarmarkError, match="already undone"):
        undo_speaker_edit(workspace, merge.edit_id)


def test_renamed_speakers_keep_their_numbers(workspace, add_fake_model, tmp_path):
    add_fake_model("fake", "one two")
    segments = create_recording_in_review(workspace, tmp_path)
    recording_id = segments[0].recording_id
    expected_names = ["Speaker 1", "Speaker 2", "Speaker 3"]
    for number, segment in enumerate(segments, start=1):
        set_segment_speaker(workspace, segment.id, number)
    for index, name in [(0, "Zebra"), (2, "Caller"), (1, "Agent"), (0, "Host")]:
        rename_speaker(workspace, recording_id, expected_names[index], name)
        expected_names[index] = name
        speakers = get_speaker_overview(workspace, recording_id).speakers
        assert [(speaker.number, speaker.name) for speaker in speakers] == list(enumerate(expected_names, 1))


def test_label_is_not_one_person_in_splits_or_exports(workspace, run_cli, tmp_path):
    for seed in range(2):  # the first import would pin a name to its split
        texts = [f"clip {seed} {index}" for index in range(10)]
        manifest_path = write_clip_dataset(tmp_path / str(seed), texts, seed, speaker="Speaker 1")
        import_files(workspace, manifest_path, language="en", reviewed=True)
    assert len({segment.split for segment in list_segments(workspace)}) == 3
    run_cli("export", str(tmp_path / "export"))
    rows = map(json.loads, (tmp_path / "export/train.jsonl").read_text().splitlines())
    speakers = [row["speaker"] for row in rows]
    assert len(set(speakers)) == len(speakers) > 1


def test_labels_are_not_resampled_as_speakers():
    labels = [qualify_speaker("Speaker 1", f"{index:012x}") for index in range(40)]
    assert assign_resampling_groups(labels, [5] * 40)[0] == ResamplingUnit.BLOCKS
    assert assign_resampling_groups([f"id{index}" for index in range(40)], [5] * 40)[0] == "speakers"
