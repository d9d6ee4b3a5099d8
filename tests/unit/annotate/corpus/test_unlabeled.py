import json
import random
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest
import soundfile
from huggingface_hub import DatasetCard

from annotate.corpus import unlabeled
from annotate.corpus.export import export_dataset
from annotate.corpus.recordings import delete_recordings
from annotate.corpus.segments import Direction, create_segment, get_span
from annotate.review.boundaries import merge_segments, resize_segment, split_segment
from annotate.review.submissions import ReviewSubmission, submit_reviews
from annotate.workspace import Workspace
from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.errors import EarmarkError
from earmark.settings import Settings
from storage.tables import FLAGGED_STATUSES, Recording, SegmentStatus
from tests.support.factories import (
    create_segment_edit,
    import_files,
    list_segments,
    submit_review,
    write_clip_dataset,
    write_manifest,
    write_noise,
    write_speech,
)
from tests.support.mocks.fake_recognizer import write_fake_checkpoint

ACTIONS = ["accept", "approve", "send_back", "undo", "no_speech", "overlap", "other_language", "unsure"]


@pytest.fixture(autouse=True)
def reviewed_clip(workspace, tmp_path):
    manifest_path = write_clip_dataset(tmp_path / "reviewed", ["reviewed"], language="en", split="train")
    import_files(workspace, manifest_path, reviewed=True)


def import_recording(workspace, directory, splits):
    """Import one recording with a 2 s segment every 3 s for each of `splits`, and return its segments."""
    write_noise(directory / "long.wav", 3 * len(splits), seed=99)
    rows = [
        {"audio_filepath": "long.wav", "offset": 3 * index, "duration": 2, "text": "draft", "split": split}
        for index, split in enumerate(splits)
    ]
    status = import_files(
        workspace, write_manifest(directory / "long.jsonl", rows), language="en", speaker="a"
    )
    assert not status.failures
    return list_segments(workspace)[1:]


def read_unlabeled_rows(directory):
    return [json.loads(line) for line in (directory / "unlabeled.jsonl").read_text().splitlines()]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def apply_random_action(workspace, generator, step):
    segment = generator.choice(list_segments(workspace)[1:])
    edit = create_segment_edit(segment, "text")
    operation = generator.choice(["review", "review", "split", "merge", "resize"])
    with suppress(EarmarkError):  # a rejected edit changes nothing
        if operation == "split":
            split_segment(workspace, "first", edit, generator.randrange(segment.start, segment.end), "text")
        elif operation == "merge":
            merge_segments(workspace, "first", edit, generator.choice(list(Direction)))
        elif operation == "resize":
            start, end = (sample + generator.randint(-24000, 24000) for sample in get_span(segment))
            resize_segment(workspace, "first", edit, Span(start, end))
        else:
            submission = ReviewSubmission(
                idempotency_key=f"step-{step}",
                segment_id=segment.id,
                base_version=segment.version,
                action=generator.choice(ACTIONS),
                text="text",
                undo_target_key=segment.version,
            )
            submit_reviews(workspace, generator.choice(["first", "second"]), [submission])
    return operation


def test_unlabeled_export_adds_clips_and_changes_nothing_else(workspace, tmp_path, run_cli):
    segments = import_recording(workspace, tmp_path, ["train", "dev", "test"])
    assert run_cli("export", tmp_path / "plain").exit_code == 0
    result = run_cli("export", tmp_path / "full", "--unlabeled")
    assert "Unlabeled train clips: 1" in result.stdout

    (row,) = read_unlabeled_rows(tmp_path / "full")
    clip_path = tmp_path / "full" / row.pop("audio_filepath")
    assert row == {
        "duration": 2,
        "id": segments[0].key,
        "language": "en",
        "speaker": "a",
        "recording": "long.wav",
        "recording_id": segments[0].recording_id,
        "recording_offset": 0,
    }
    expected_waveform = soundfile.read(tmp_path / "long.wav", stop=2 * SAMPLE_RATE)[0]
    np.testing.assert_allclose(soundfile.read(clip_path)[0], expected_waveform, atol=1e-4)
    differing_files = read_files(tmp_path / "full").items() ^ read_files(tmp_path / "plain").items()
    assert {path.name for path, _ in differing_files} == {"README.md", "unlabeled.jsonl", clip_path.name}


@pytest.mark.parametrize("seed", range(6))
def test_unlabeled_export_is_exactly_the_permitted_audio_after_random_edits(workspace, tmp_path, seed):
    generator = random.Random(seed)
    segments = import_recording(
        workspace, tmp_path, generator.choices(["train", "dev", "test"], [5, 1, 1], k=16)
    )
    # One entry per sample, tracked independently of the query under test.
    held_out_mask = np.zeros(segments[0].recording.sample_count, bool)
    with workspace.database.write() as session:  # audio that was transcribed, but has no split
        unassigned_span = Span(segments[3].end - 1, segments[3].end + 8000)
        session.add(create_segment(session.get_one(Recording, segments[3].recording_id), unassigned_span))
    last_active_statuses = {}
    exported_counts = Counter()
    for step in range(60):
        apply_random_action(workspace, generator, step)
        active_segments = list_segments(workspace)[1:]
        for segment in active_segments:
            held_out_mask[segment.start : segment.end] |= segment.split != "train"
            last_active_statuses[segment.id] = (get_span(segment), segment.status)
        if step % 6 != 5:
            continue
        forbidden_mask = held_out_mask.copy()
        for span, status in last_active_statuses.values():
            forbidden_mask[span.start : span.end] |= status in FLAGGED_STATUSES
        expected_keys = [
            segment.key
            for segment in active_segments
            if segment.status == SegmentStatus.UNREVIEWED
            and not forbidden_mask[segment.start : segment.end].any()
        ]
        export_dataset(workspace, tmp_path / f"export-{step}", include_unlabeled=True)
        assert [row["id"] for row in read_unlabeled_rows(tmp_path / f"export-{step}")] == expected_keys
        exported_counts.update(expected_keys)
    assert exported_counts
    assert len(last_active_statuses) > len(active_segments)  # some boundary edits succeeded


def test_flag_survives_boundary_edit(workspace, tmp_path):
    flagged_segment, other_segment = import_recording(workspace, tmp_path, ["train", "train"])
    submit_review(workspace, flagged_segment.id, "", action="other_language")
    split_segment(workspace, "first", create_segment_edit(list_segments(workspace)[1], "a"), SAMPLE_RATE, "b")
    export_dataset(workspace, tmp_path / "export", include_unlabeled=True)
    assert [row["id"] for row in read_unlabeled_rows(tmp_path / "export")] == [other_segment.key]


@pytest.mark.parametrize(("limit", "value"), [("MAX_UNLABELED_HOURS", 9 / 3600), ("MAX_UNLABELED_CLIPS", 4)])
def test_unlabeled_audio_is_sampled_evenly_up_to_limit(workspace, tmp_path, monkeypatch, limit, value):
    segments = import_recording(workspace, tmp_path, ["train"] * 12)
    monkeypatch.setattr(unlabeled, limit, value)
    assert export_dataset(workspace, tmp_path / "export", include_unlabeled=True).unlabeled_seconds == 8
    exported_keys = [row["id"] for row in read_unlabeled_rows(tmp_path / "export")]
    assert exported_keys == [segment.key for segment in segments[::3]]


def test_push_uploads_unlabeled_clips_outside_the_splits(workspace, tmp_path, run_cli, fake_hub):
    import_recording(workspace, tmp_path, ["train"])
    assert run_cli("export", tmp_path / "export", "--unlabeled").exit_code == 0
    assert run_cli("push", tmp_path / "export", "me/dataset").exit_code == 0
    (row,) = read_unlabeled_rows(tmp_path / "export")
    assert {"unlabeled.jsonl", row["audio_filepath"]} <= set(fake_hub.uploaded_files)
    assert fake_hub.repository_privacy["me/dataset"]
    (config,) = DatasetCard.load(tmp_path / "export/README.md").data["configs"]
    assert config["data_files"] == [{"split": "train", "path": "audio/train/*"}]


def test_export_imports_elsewhere_with_unlabeled_audio_in_train(workspace, tmp_path):
    model_directory = str(tmp_path / "model")
    write_fake_checkpoint(tmp_path / "model", "draft")
    import_recording(workspace, tmp_path, ["train"] * 2)
    manifest_path = write_manifest(
        tmp_path / "speech.jsonl",
        [
            {"audio_filepath": write_speech(tmp_path / f"{seed}.wav", seed=seed).name, "split": "train"}
            for seed in range(3)
        ],
    )
    import_files(workspace, manifest_path, language="en", models=[model_directory])
    export_dataset(workspace, tmp_path / "export", include_unlabeled=True)
    with closing(Workspace(Settings(home=tmp_path / "other"))) as other_workspace:
        status = import_files(other_workspace, tmp_path / "export", reviewed=True, models=[model_directory])
        assert not status.failures
        segments = list_segments(other_workspace)
    assert len(segments) >= 10
    assert {segment.split for segment in segments} == {"train"}


def test_deleting_recording_purges_unlabeled_clips_of_unfinished_run(workspace, tmp_path):
    (segment,) = import_recording(workspace, tmp_path, ["train"])
    export_dataset(workspace, workspace.runs_directory / "run/export", include_unlabeled=True)
    assert list(workspace.directory.rglob(f"{segment.key}*"))
    delete_recordings(workspace, [segment.recording_id])
    assert not list(workspace.directory.rglob(f"{segment.key}*"))


def test_deleting_recording_during_export_leaves_no_clip(workspace, tmp_path):
    (segment,) = import_recording(workspace, tmp_path, ["train"])

    def delete_after_last_clip(event):
        if event.subject == "unlabeled":
            delete_recordings(workspace, [segment.recording_id])

    with pytest.raises(EarmarkError, match="deleted during the export"):
        export_dataset(workspace, tmp_path / "export", None, delete_after_last_clip, include_unlabeled=True)
    assert not list(tmp_path.rglob(f"{segment.key}*"))
