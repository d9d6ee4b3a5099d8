import zipfile
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile

from annotate.ingestion import recordings
from earmark.audio.samples import Span
from earmark.audio.segmentation import find_speech_segments
from earmark.errors import EarmarkError
from earmark.formats.manifest import ManifestEntry
from earmark.utils.progress import ignore_progress
from tests.support.factories import (
    import_files,
    list_segments,
    submit_review,
    write_clip_dataset,
    write_manifest,
    write_noise,
    write_speech,
)
from tests.support.media import EXAMPLE_WAVEFORM, MEDIA_WRITERS, decode_file


def list_audio_file_names(workspace):
    return [path.name for path in workspace.audio_store.directory.iterdir()]


def test_import_deduplicates_audio_and_preserves_source_file(workspace, add_fake_model, tmp_path):
    recognizer = add_fake_model()
    source_path = write_speech(tmp_path / "دەنگ o'n.wav")
    source_bytes = source_path.read_bytes()
    copy_path = tmp_path / "copy.flac"
    soundfile.write(copy_path, soundfile.read(source_path, dtype="int16")[0], 16000)

    assert import_files(workspace, source_path, models=["fake"]).added_segment_count == 3
    assert import_files(workspace, source_path, copy_path, models=["fake"]).added_segment_count == 0

    (stored_name,) = list_audio_file_names(workspace)
    assert stored_name.isascii()
    assert len(recognizer.clip_lengths) == 3
    assert source_path.read_bytes() == source_bytes
    assert {
        (segment.recording.display_name, segment.language, segment.status)
        for segment in list_segments(workspace)
    } == {(source_path.name, "en", "new")}


@pytest.mark.parametrize("file_name", ["float far too loud.wav", "very quiet.wav", "mislabeled cover.mp3"])
def test_stored_audio_has_no_clipping_or_quantization_noise(workspace, tmp_path, file_name):
    MEDIA_WRITERS[file_name](tmp_path / file_name, EXAMPLE_WAVEFORM)
    import_files(workspace, tmp_path / file_name, language="xx")
    recording = list_segments(workspace)[0].recording
    waveform = workspace.audio_store.read_clip(recording.file_name, Span(0, len(EXAMPLE_WAVEFORM)))
    assert np.corrcoef(waveform, EXAMPLE_WAVEFORM[: len(waveform)])[0, 1] > 0.99


def test_import_reports_invalid_and_silent_files_and_continues(workspace, add_fake_model, tmp_path):
    add_fake_model()
    directory = tmp_path / "input"
    directory.mkdir()
    write_speech(directory / "a.wav")
    (directory / "b.wav").touch()
    soundfile.write(directory / "c.wav", np.zeros(160_000), 16000)
    write_speech(directory / "d.wav", seed=1)

    status = import_files(workspace, directory, models=["fake"])

    assert status.added_segment_count == 6
    assert status.errors == [f"{directory}/b.wav: This file is empty."]
    assert status.warnings == [f"{directory}/c.wav: No speech was found."]


def test_batched_import_stores_each_valid_file_once(workspace, tmp_path):
    batch_size = recordings.MAX_FILES_PER_TRANSACTION
    rows = []
    for index in range(2 * batch_size + 3):
        soundfile.write(
            tmp_path / f"{index}.wav", EXAMPLE_WAVEFORM[: 8000 + index // 2], 16000
        )  # each waveform twice
        rows.append({"audio_filepath": f"{index}.wav", "text": f"clip {index // 2}"})
    (tmp_path / "4.wav").write_text("not audio")

    status = import_files(
        workspace, write_manifest(tmp_path / "all.jsonl", rows), language="en", reviewed=True
    )

    (error,) = status.errors
    assert "4.wav" in error
    segments = list_segments(workspace)
    expected = [(f"clip {index}", 8000 + index) for index in range(batch_size + 2)]
    assert [(segment.text, segment.end) for segment in segments] == expected
    assert {segment.recording.file_name for segment in segments} == set(list_audio_file_names(workspace))


def test_keyboard_interrupt_after_commit_keeps_audio(workspace, tmp_path, monkeypatch):
    open_transaction = workspace.database.write

    @contextmanager
    def interrupt_after_commit():
        with open_transaction() as session:
            yield session
        raise KeyboardInterrupt

    monkeypatch.setattr(workspace.database, "write", interrupt_after_commit)
    entry = ManifestEntry(write_speech(tmp_path / "a.wav"), "a.wav", "hello")
    with pytest.raises(KeyboardInterrupt):
        list(recordings.ingest_files(workspace, [([entry], ignore_progress)], reviewed=True))
    (segment,) = list_segments(workspace)
    assert list_audio_file_names(workspace) == [segment.recording.file_name]


def test_reencoded_clip_is_matched_by_key_within_one_import(workspace, tmp_path):
    rows = []
    for sample_count in (8000, 9000):
        soundfile.write(tmp_path / f"{sample_count}.wav", EXAMPLE_WAVEFORM[:sample_count], 16000)
        rows.append({"audio_filepath": f"{sample_count}.wav", "text": "hello", "id": "em" + 22 * "0"})
    status = import_files(workspace, write_manifest(tmp_path / "m.jsonl", rows), language="en", reviewed=True)
    assert status.added_segment_count == 1
    assert len(list_audio_file_names(workspace)) == 1


def test_failed_transaction_deletes_its_audio(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(
        recordings, "merge_imported_spans", Mock(side_effect=EarmarkError("The disk is full."))
    )
    assert import_files(workspace, write_speech(tmp_path / "a.wav")).errors == ["The disk is full."]
    assert list_audio_file_names(workspace) == []


def test_rows_with_offsets_keep_their_boundaries_and_metadata(workspace, tmp_path):
    write_noise(tmp_path / "a.wav", 30, 0)
    shared_columns = {"audio_filepath": "a.wav", "language": "km", "speaker": "s"}
    rows = [
        shared_columns | {"offset": 1, "duration": 20, "text": "ខ្មែរ", "split": "test"},
        shared_columns | {"offset": 22, "duration": 2, "text": "ភាសា", "split": "dev"},
        shared_columns | {"offset": 40, "duration": 2, "text": "beyond the end"},
    ]
    manifest_path = write_manifest(tmp_path / "m.jsonl", rows)
    assert "line 3" in import_files(workspace, manifest_path).errors[0]
    assert import_files(workspace, manifest_path).added_segment_count == 0
    assert [
        (segment.start, segment.end, segment.text, segment.split, segment.status)
        for segment in list_segments(workspace)
    ] == [(16_000, 336_000, "ខ្មែរ", "test", "new"), (352_000, 384_000, "ភាសា", "dev", "new")]


def test_import_never_overwrites_correction(workspace, tmp_path):
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["draft"], language="en")
    import_files(workspace, manifest_path)
    submit_review(workspace, list_segments(workspace)[0].id, "corrected")
    assert "was kept" in import_files(workspace, manifest_path, reviewed=True).warnings[0]
    assert list_segments(workspace)[0].text == "corrected"


def test_uploaded_archive_cannot_reference_server_files(workspace, tmp_path):
    private_path = write_noise(tmp_path / "private.wav", 1, 99)
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["one"], language="en")
    with manifest_path.open("a") as manifest_file:
        manifest_file.write(f'{{"audio_filepath": "{private_path}", "text": "two"}}\n')
    with zipfile.ZipFile(tmp_path / "dataset.zip", "w") as archive:
        for path in manifest_path.parent.iterdir():
            archive.write(path, f"dataset/{path.name}")

    status = import_files(workspace, tmp_path / "dataset.zip", uploaded=True)

    assert [segment.text for segment in list_segments(workspace)] == ["one"]
    assert "line 2" in status.errors[0]


@pytest.mark.parametrize("is_manifest_first", [False, True])
def test_partially_covered_segment_keeps_its_remainder(workspace, tmp_path, is_manifest_first):
    audio_path = write_speech(tmp_path / "a.wav")
    longest_span = max(find_speech_segments([decode_file(audio_path)]), key=lambda span: span.sample_count)
    row = {"audio_filepath": "a.wav", "text": "part", "offset": longest_span.start / 16000, "duration": 0.5}
    paths = [audio_path, write_manifest(tmp_path / "m.jsonl", [row])]
    if is_manifest_first:
        paths.reverse()

    for path in paths:
        import_files(workspace, path)

    spans = [(segment.start, segment.end) for segment in list_segments(workspace)]
    assert (longest_span.start + 8000, longest_span.end) in spans
    assert [import_files(workspace, path).added_segment_count for path in paths] == [0, 0]


def test_uploads_with_ambiguous_names_receive_no_text(workspace, tmp_path):
    rows = []
    for seed, directory_name in enumerate("ab"):
        write_clip_dataset(tmp_path / directory_name, ["x"], seed)
        rows.append({"audio_filepath": f"{directory_name}/0.wav", "text": directory_name})
    paths = [write_manifest(tmp_path / "m.jsonl", rows), tmp_path / "b/0.wav", tmp_path / "a/0.wav"]

    status = import_files(workspace, *paths, uploaded=True)

    assert len(status.errors) == 2
    assert all("several files are named 0.wav" in error for error in status.errors)
    assert not any(segment.text for segment in list_segments(workspace))
