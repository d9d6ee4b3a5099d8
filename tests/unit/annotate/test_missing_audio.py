import json
import os
import zipfile
from contextlib import closing

import pytest

from annotate.corpus.export import export_dataset, export_dataset_archive
from annotate.corpus.recordings import list_recordings, read_clip_flac
from annotate.corpus.segments import get_span
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.settings import Settings
from tests.support.factories import import_files, list_segments, write_clip_dataset


@pytest.fixture(autouse=True)
def manifest_path(workspace, tmp_path):
    path = write_clip_dataset(tmp_path / "clips", ["one", "two", "three"], language="en")
    import_files(workspace, path, reviewed=True)
    return path


def get_audio_path(workspace, index):
    return workspace.audio_store.directory / list_segments(workspace)[index].recording.file_name


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 5000)])
def test_export_omits_unreadable_recording_until_it_is_imported_again(workspace, tmp_path, run_cli, damage):
    expected_summary = export_dataset(workspace, tmp_path / "before")
    damage(get_audio_path(workspace, 1))
    result = run_cli("export", tmp_path / "partial")
    assert result.exit_code == 1
    assert "1.wav" in result.stderr
    manifest_lines = "".join(path.read_text() for path in (tmp_path / "partial").glob("*.jsonl")).splitlines()
    assert {json.loads(line)["text"] for line in manifest_lines} == {"one", "three"}
    assert sum(json.loads((tmp_path / "partial/export.json").read_text())["clips"].values()) == 2

    assert "repaired" in run_cli("import", tmp_path / "clips/1.wav", "--language", "en").stderr
    assert export_dataset(workspace, tmp_path / "after") == expected_summary
    assert len(list(workspace.audio_store.directory.iterdir())) == 3


def test_missing_audio_is_named_by_its_recording(workspace, run_cli):
    get_audio_path(workspace, 1).unlink()
    segment = list_segments(workspace)[1]
    with pytest.raises(EarmarkError, match=r"1\.wav"):
        read_clip_flac(workspace, segment.recording_id, get_span(segment))
    assert "1.wav" in run_cli("status").stdout
    assert json.loads(run_cli("status", "--json").stdout)["missing_audio"] == ["1.wav"]
    recordings = list_recordings(workspace).recordings
    assert [recording.name for recording in recordings if recording.is_audio_missing] == ["1.wav"]
    with zipfile.ZipFile(export_dataset_archive(workspace).path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("omitted.txt"))
        assert "1.wav" in archive.read(name).decode()


def test_export_without_any_readable_audio_writes_nothing(workspace, tmp_path):
    for index in range(3):
        get_audio_path(workspace, index).unlink()
    with pytest.raises(EarmarkError, match="No reviewed clip can be read"):
        export_dataset(workspace, tmp_path / "output/export")
    assert not list((tmp_path / "output").iterdir())


def test_importing_an_export_repairs_its_clips(workspace, tmp_path):
    expected_summary = export_dataset(workspace, tmp_path / "export")
    with closing(Workspace(Settings(home=tmp_path / "other"))) as other_workspace:
        import_files(other_workspace, tmp_path / "export", reviewed=True)
        for index, damaged_workspace in enumerate([workspace, other_workspace]):
            get_audio_path(damaged_workspace, 0).unlink()
            status = import_files(damaged_workspace, tmp_path / "export", reviewed=True)
            assert (status.added_segment_count, status.failures) == (0, [])
            assert export_dataset(damaged_workspace, tmp_path / f"repaired-{index}") == expected_summary
