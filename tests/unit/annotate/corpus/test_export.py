import json
import zipfile
from contextlib import closing
from ctypes.util import find_library

import numpy as np
import pytest
import soundfile
from huggingface_hub import DatasetCard

from annotate.corpus.export import export_dataset, export_dataset_archive
from annotate.corpus.recordings import rename_recording
from annotate.workspace import Workspace
from earmark.audio.samples import SAMPLE_RATE
from earmark.errors import EarmarkError
from earmark.settings import Settings
from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset
from tests.support.transcripts import import_recording

TEXTS = ["ភាសា\u200bខ្មែរ", "ئەم ڕۆژە", '=1+1 "<b>"', "line\u2028separator", "NA", "007", *"abcd"]


@pytest.fixture
def reviewed_workspace(workspace, tmp_path):
    named_speaker_manifest = write_clip_dataset(tmp_path / "a", TEXTS[:5], language="km", speaker="s")
    unnamed_speaker_manifest = write_clip_dataset(tmp_path / "b", TEXTS[5:], seed=1, language="km")
    import_files(workspace, named_speaker_manifest, reviewed=True)
    import_files(workspace, unnamed_speaker_manifest, reviewed=True)
    return workspace


def read_manifest_rows(directory):
    return [json.loads(line) for path in directory.glob("*.jsonl") for line in path.read_text().splitlines()]


def test_export_round_trips_through_another_workspace(reviewed_workspace, tmp_path):
    summary = export_dataset(reviewed_workspace, tmp_path / "export")
    moved_directory = (tmp_path / "export").rename(tmp_path / "moved")
    rows = read_manifest_rows(moved_directory)
    assert sorted(row["text"] for row in rows) == sorted(TEXTS)
    assert "ڕۆژە".encode() in b"".join(path.read_bytes() for path in moved_directory.glob("*.jsonl"))
    with closing(Workspace(Settings(home=tmp_path / "other"))) as other_workspace:
        status = import_files(other_workspace, moved_directory, reviewed=True)
        assert (status.added_segment_count, status.failures) == (10, [])
        assert export_dataset(other_workspace, tmp_path / "second") == summary
    second_rows = read_manifest_rows(tmp_path / "second")
    for row in rows + second_rows:  # in the other workspace, each clip is a recording of its own
        del row["recording"], row["recording_id"]
    assert sorted(map(str, second_rows)) == sorted(map(str, rows))


def test_manifests_locate_each_clip_without_changing_content_hash(workspace, tmp_path):
    _, second, _ = import_recording(workspace, tmp_path, "talk.wav", "abc")
    submit_review(workspace, second.id, "b")
    content_hash = export_dataset(workspace, tmp_path / "export", include_unlabeled=True).content_hash
    rows = read_manifest_rows(tmp_path / "export")
    assert sorted((row["recording"], row["recording_offset"], row.get("text")) for row in rows) == [
        ("talk.wav", 0, None),
        ("talk.wav", 1, "b"),
        ("talk.wav", 2, None),
    ]
    rename_recording(workspace, second.recording_id, "renamed")
    assert export_dataset(workspace, tmp_path / "renamed").content_hash == content_hash


def test_content_hash_changes_with_text(reviewed_workspace, tmp_path):
    original_hash = export_dataset(reviewed_workspace, tmp_path / "before").content_hash
    submit_review(reviewed_workspace, list_segments(reviewed_workspace)[0].id, "changed")
    assert export_dataset(reviewed_workspace, tmp_path / "after").content_hash != original_hash


def test_export_excludes_drafts_and_flagged_segments(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "a", "abcd", language="en"))
    accepted, flagged, emptied, _ = list_segments(workspace)
    submit_review(workspace, accepted.id, "a")
    submit_review(workspace, flagged.id, "b", "unsure")
    submit_review(workspace, emptied.id, " ")
    export_dataset(workspace, tmp_path / "export")
    assert [row["text"] for row in read_manifest_rows(tmp_path / "export")] == ["a"]


def test_export_is_atomic_and_never_overwrites(reviewed_workspace, tmp_path):
    with pytest.raises(EarmarkError, match="already exists"):
        export_dataset(reviewed_workspace, tmp_path / "a")

    def interrupt_export(_event):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export_dataset(reviewed_workspace, tmp_path / "exports/export", on_progress=interrupt_export)
    assert not any((tmp_path / "exports").iterdir())


def test_dataset_card_lists_language_and_non_empty_splits(workspace, tmp_path):
    # Unquoted, the code of Norwegian would be the YAML boolean false.
    import_files(
        workspace, write_clip_dataset(tmp_path / "a", "ab", language="no", split="dev"), reviewed=True
    )
    summary = export_dataset(workspace, tmp_path / "export")
    card = DatasetCard.load(tmp_path / "export/README.md")
    assert card.data.to_dict() == {
        "language": ["no"],
        "task_categories": ["automatic-speech-recognition"],
        "configs": [
            {"config_name": "default", "data_files": [{"split": "validation", "path": "audio/dev/*"}]}
        ],
    }
    assert summary.content_hash in card.text


def test_archive_contains_one_dataset_directory(reviewed_workspace):
    archive = export_dataset_archive(reviewed_workspace)
    with zipfile.ZipFile(archive.path) as zip_file:
        stored_summary = json.loads(zip_file.read(f"{archive.path.stem}/export.json"))
        clip_count = sum(name.endswith(".flac") for name in zip_file.namelist())
    assert stored_summary["hash"] == archive.summary.content_hash
    assert clip_count == len(TEXTS)


@pytest.mark.skipif(not find_library("avdevice"), reason="datasets needs FFmpeg's shared libraries")
def test_export_loads_in_hugging_face_datasets(reviewed_workspace, tmp_path):
    import datasets

    summary = export_dataset(reviewed_workspace, tmp_path / "export")
    cache_directory = str(tmp_path / "cache")
    for dataset in (
        datasets.load_dataset(str(tmp_path / "export"), cache_dir=cache_directory),
        datasets.load_dataset(
            "audiofolder", data_dir=str(tmp_path / "export/audio"), cache_dir=cache_directory
        ),
    ):
        row_counts = [len(dataset[split]) for split in ("train", "validation", "test")]
        assert row_counts == list(summary.clip_counts.values())
        rows = [row for split_rows in dataset.values() for row in split_rows]
        assert sorted(row["text"] for row in rows) == sorted(TEXTS)
        assert {len(row["audio"]["array"]) for row in rows} == {SAMPLE_RATE}


def test_export_loads_in_lhotse(reviewed_workspace, tmp_path):
    import lhotse

    export_dataset(reviewed_workspace, tmp_path / "export")
    recordings = lhotse.RecordingSet.from_dir(tmp_path / "export/audio/train", "*.flac")
    train_rows = list(lhotse.serialization.load_jsonl(tmp_path / "export/train.jsonl"))
    field_names = ("id", "duration", "text", "language", "speaker")
    supervisions = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(
            recording_id=row["id"], start=0, **{name: row[name] for name in field_names}
        )
        for row in train_rows
    )
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions)
    source_paths = [
        tmp_path / directory_name / f"{index}.wav" for directory_name in "ab" for index in range(5)
    ]
    source_paths_by_text = dict(zip(TEXTS, source_paths, strict=True))
    assert len(cuts) == len(train_rows) > 0
    for cut in cuts:
        expected_waveform, _ = soundfile.read(source_paths_by_text[cut.supervisions[0].text])
        assert np.array_equal(cut.load_audio()[0], expected_waveform)
