"""What the import job, its preview and its command report for each kind of input."""

import json
import shutil
import zipfile

import pyarrow.parquet
import pytest
import soundfile

from annotate.ingestion.preview import preview_uploads
from earmark.audio import source
from earmark.audio.samples import to_seconds
from tests.support.calls import create_call_channels, write_channels
from tests.support.factories import (
    import_files,
    list_segments,
    write_clip_dataset,
    write_manifest,
    write_noise,
    write_speech,
)

TEXTGRID_TIER = '"IntervalTier"\n"{name}"\n0\n1\n1\n0\n1\n"{text}"\n'


@pytest.fixture
def table_paths(tmp_path):
    """Return a table whose text column cannot be detected, and its audio file."""
    (tmp_path / "table.csv").write_text("file_name,matn,tarjima\na.wav,salom,hello\n", encoding="utf-8")
    return [tmp_path / "table.csv", write_noise(tmp_path / "a.wav", 1, 0)]


@pytest.fixture
def textgrid_paths(tmp_path):
    """Return a TextGrid with two tiers of the same speech, and its audio file."""
    tiers = [TEXTGRID_TIER.format(name=name, text=text) for name, text in [("x", "salom"), ("y", "hello")]]
    header = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1\n<exists>\n2\n'
    (tmp_path / "b.TextGrid").write_text(header + "".join(tiers), encoding="utf-8")
    return [tmp_path / "b.TextGrid", write_noise(tmp_path / "b.wav", 1, 1)]


def test_command_refuses_unknown_text_column_until_one_is_chosen(workspace, run_cli, table_paths):
    result = run_cli("import", table_paths[0], "--language", "xx")
    assert result.exit_code == 1
    assert "matn, tarjima" in result.stderr
    assert "--text-column NAME" in result.stderr
    assert list_segments(workspace) == []

    arguments = ["import", table_paths[0], "--language", "xx", "--text-column"]
    assert run_cli(*arguments, "tarjima")[:2] == (0, "Added 1 segment.\n")
    assert run_cli(*arguments, "matn")[:2] == (0, "Added 0 segments. Changed: 1.\n")
    assert [segment.text for segment in list_segments(workspace)] == ["salom"]


def test_command_imports_the_chosen_tier(workspace, run_cli, textgrid_paths):
    assert run_cli("import", *textgrid_paths, "--language", "xx", "--tier", "y").exit_code == 0
    assert [segment.text for segment in list_segments(workspace)] == ["hello"]


def test_preview_lists_choices_and_stores_nothing(workspace, table_paths, textgrid_paths):
    paths = table_paths + textgrid_paths
    preview = preview_uploads(workspace, paths)
    assert {source.source: source.available for source in preview.sources} == {
        "table.csv": ("file_name", "matn", "tarjima"),
        "b.TextGrid": ("x", "y"),
    }
    assert preview.errors
    assert not any("--" in message for message in preview.errors + preview.warnings)

    preview = preview_uploads(workspace, paths, "matn", ["x"])
    assert (preview.errors, preview.audio_file_count, preview.transcribed_row_count) == ([], 2, 2)
    assert not any("--" in message for message in preview.warnings)
    assert list_segments(workspace) == []
    assert list(workspace.inbox_directory.iterdir()) == []
    assert all(path.exists() for path in paths)


@pytest.mark.parametrize("uploaded", [False, True])
def test_zip_messages_name_members_and_leave_no_files(workspace, tmp_path, uploaded):
    with zipfile.ZipFile(tmp_path / "talks.zip", "w") as archive:
        archive.write(write_noise(tmp_path / "a.wav", 1, 0), "talks/a.wav")
        archive.writestr("talks/a.txt", "hello")
        archive.writestr("talks/b.wav", "")
        archive.writestr("talks/photo.png", "")
    status = import_files(workspace, tmp_path / "talks.zip", language="xx", uploaded=uploaded)
    prefix = "" if uploaded else f"{tmp_path}/"
    assert status.errors == [f"{prefix}talks.zip/talks/b.wav: This file is empty."]
    assert (status.added_segment_count, status.skipped_count) == (1, 2)
    assert list(workspace.inbox_directory.iterdir()) == []


def test_reviewed_import_without_any_text_fails_and_stores_nothing(workspace, tmp_path):
    status = import_files(workspace, write_speech(tmp_path / "a.wav"), language="xx", reviewed=True)
    assert status.state == "failed"
    assert "no text was found" in status.errors[0]
    assert list_segments(workspace) == []


def test_reviewed_import_names_rows_without_text(workspace, tmp_path):
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["one", ""], offset=0)
    status = import_files(workspace, manifest_path, language="xx", reviewed=True)
    assert f"Not marked as reviewed, for lack of text: {manifest_path} line 2." in status.warnings
    assert [segment.status for segment in list_segments(workspace)] == ["corrected", "new"]


@pytest.mark.parametrize(
    "bad_line",
    [
        "[" * 100_000,
        json.dumps({"audio_filepath": "0.wav", "text": "x", "offset": 1e308}),
        json.dumps({"audio_filepath": "0.wav", "text": "x", "offset": 5}),
        json.dumps({"audio_filepath": "0.wav", "text": "???? ?????"}),
        json.dumps({"audio_filepath": "0.wav", "text": "x" * 200_000}),
        json.dumps({"audio_filepath": "missing\ud800.wav", "text": "x"}),
    ],
    ids=["deep JSON", "huge offset", "late offset", "question marks", "long text", "surrogate"],
)
def test_bad_row_fails_alone(workspace, tmp_path, bad_line):
    manifest_path = write_clip_dataset(tmp_path / "dataset", ["one", "two"])
    first_line, second_line = manifest_path.read_text().splitlines()
    manifest_path.write_text("\n".join([first_line, bad_line, second_line]))
    status = import_files(workspace, manifest_path, language="xx")
    (error,) = status.errors
    assert "line 2" in error
    assert status.skipped_count == 1
    assert [segment.text for segment in list_segments(workspace)] == ["one", "two"]


def test_long_rows_without_text_share_one_vad_pass(workspace, tmp_path, monkeypatch):
    audio_path = write_speech(tmp_path / "a.wav", repeat_count=4)
    half_seconds = soundfile.info(audio_path).duration / 2
    rows = [
        {"audio_filepath": "a.wav", "offset": index * half_seconds, "duration": half_seconds, "speaker": name}
        for index, name in enumerate("ab")
    ]
    vad_inputs = []
    run_vad = source.compute_speech_probabilities
    monkeypatch.setattr(
        source, "compute_speech_probabilities", lambda blocks: vad_inputs.append(blocks) or run_vad(blocks)
    )

    import_files(workspace, write_manifest(tmp_path / "m.jsonl", rows), language="xx")

    assert len(vad_inputs) == 1
    assert [
        (segment.speaker, to_seconds(segment.start) >= half_seconds) for segment in list_segments(workspace)
    ] == 6 * [("a", False)] + 6 * [("b", True)]


@pytest.mark.parametrize("is_text_first", [False, True])
def test_call_is_never_stored_both_mixed_and_by_channel(workspace, tmp_path, is_text_first):
    call_path = write_channels(tmp_path / "call.wav", create_call_channels(delay_seconds=1.5))
    manifest_path = write_manifest(tmp_path / "m.jsonl", [{"audio_filepath": "call.wav", "text": "hello"}])
    first_path, second_path = (manifest_path, call_path) if is_text_first else (call_path, manifest_path)

    import_files(workspace, first_path, language="xx")
    status = import_files(workspace, second_path, language="xx")

    assert status.added_segment_count == 0
    assert len(list(workspace.audio_store.directory.iterdir())) == (1 if is_text_first else 2)
    if not is_text_first:
        assert "already stored as “call.wav (channel 1)” and “call.wav (channel 2)”" in status.errors[0]


def test_evaluate_reads_a_zip_with_a_chosen_column(run_cli, add_fake_model, table_paths, tmp_path):
    add_fake_model(text="salom")
    (tmp_path / "dataset").mkdir()
    for path in table_paths:
        shutil.move(path, tmp_path / "dataset")
    archive_path = shutil.make_archive(tmp_path / "dataset", "zip", tmp_path / "dataset")
    result = run_cli("evaluate", archive_path, "--model", "fake", "--text-column", "matn", "--json")
    assert json.loads(result.stdout)["wer"] == 0


def test_command_imports_parquet_by_hub_id(workspace, run_cli, fake_hub, tmp_path):
    files = fake_hub.repositories["team/speech"] = {}
    for seed, split in enumerate(["train", "test"]):
        audio_bytes = write_noise(tmp_path / "a.wav", 1, seed).read_bytes()
        row = {"audio": {"bytes": audio_bytes, "path": "a.wav"}, "sentence": f"in {split}"}
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / split)
        files[f"data/{split}-00000-of-00001.parquet"] = tmp_path / split
    assert run_cli("import", "team/speech", "--language", "xx", "--reviewed").exit_code == 0
    assert {segment.split: segment.text for segment in list_segments(workspace)} == {
        "train": "in train",
        "test": "in test",
    }
