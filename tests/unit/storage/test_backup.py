import gc
import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from annotate.corpus.recordings import delete_recordings
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.settings import DataDirectory, Settings
from storage.backup import create_backup, restore_backup, verify_backup
from storage.backup_manifest import BLOB_DIRECTORY_NAME, MANIFEST_FILE_NAME, get_blob_path
from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset


@pytest.fixture
def populated_workspace(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "clips", ["one", "two", "three"], language="en"))
    (workspace.models_directory / "tuned").mkdir(parents=True)
    (workspace.models_directory / "tuned/earmark.json").write_text("{}")
    return workspace


@pytest.fixture
def backup_directory(tmp_path):
    return tmp_path / "backup"


def read_segments(directory):
    with closing(Workspace(Settings(home=directory))) as workspace:
        return list_segments(workspace)


def corrupt_file(path):
    """Flip one bit and keep the size and mtime, as a failing disk does."""
    stat = path.stat()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def get_audio_path(workspace, index):
    return f"audio/{list_segments(workspace)[index].recording.file_name}"


def read_texts(directory):
    return [segment.text for segment in read_segments(directory)]


def test_backup_is_incremental_and_restores_everything(
    populated_workspace, backup_directory, tmp_path, run_cli, monkeypatch
):
    assert "5 files, of which 5" in run_cli("backup", backup_directory).stdout
    import_files(populated_workspace, write_clip_dataset(tmp_path / "more", ["four"], seed=1, language="en"))
    delete_recordings(populated_workspace, [1])
    assert "5 files, of which 2" in run_cli("backup", backup_directory).stdout
    assert len(list((backup_directory / BLOB_DIRECTORY_NAME).iterdir())) == 5

    restored_directory = tmp_path / "restored"
    monkeypatch.setenv("EARMARK_HOME", str(restored_directory))
    assert run_cli("status").exit_code == 0  # creates an empty database, which needs no --replace
    gc.collect()  # closes the connections of the previous command
    assert run_cli("restore", backup_directory).exit_code == 0
    assert read_texts(restored_directory) == ["two", "three", "four"]
    assert (restored_directory / "models/tuned/earmark.json").exists()
    for path in populated_workspace.audio_store.directory.iterdir():
        assert (restored_directory / "audio" / path.name).read_bytes() == path.read_bytes()


def test_backup_is_consistent_during_concurrent_writes(populated_workspace, backup_directory, tmp_path):
    stop_event = threading.Event()

    def import_and_delete_recordings():
        for seed in range(1, 1000):
            manifest_path = write_clip_dataset(tmp_path / "more", ["more"], seed, language="en")
            import_files(populated_workspace, manifest_path)
            delete_recordings(populated_workspace, [seed])
            if stop_event.is_set():
                return

    writer_thread = threading.Thread(target=import_and_delete_recordings)
    writer_thread.start()
    try:
        for index in range(8):
            assert not create_backup(populated_workspace.database, backup_directory).missing_files
            restored = DataDirectory(tmp_path / f"restored-{index}")
            restore_backup(backup_directory, restored, replace=False)
            referenced_names = {segment.recording.file_name for segment in read_segments(restored.root)}
            assert referenced_names == {path.name for path in restored.audio_directory.iterdir()}
    finally:
        stop_event.set()
        writer_thread.join()


def test_backup_retries_after_concurrent_deletion(populated_workspace, backup_directory, monkeypatch):
    copy_file = shutil.copyfile

    def delete_recording_then_copy(source_path, target_path):
        monkeypatch.setattr(shutil, "copyfile", copy_file)
        delete_recordings(populated_workspace, [2])
        return copy_file(source_path, target_path)

    monkeypatch.setattr(shutil, "copyfile", delete_recording_then_copy)
    result = create_backup(populated_workspace.database, backup_directory)
    assert (result.file_count, result.missing_files) == (4, [])
    assert len(verify_backup(backup_directory)) == 4


def test_restore_never_overwrites_live_data(populated_workspace, backup_directory, run_cli, data_directory):
    run_cli("backup", backup_directory)
    submit_review(populated_workspace, 1, "newer")
    assert "is running" in run_cli("restore", backup_directory, "--replace").stderr
    populated_workspace.close()
    gc.collect()  # closes the connections of the previous commands
    assert "--replace" in run_cli("restore", backup_directory).stderr
    assert run_cli("restore", backup_directory, "--replace").exit_code == 0
    assert read_texts(data_directory)[0] == "one"
    (replaced_directory,) = data_directory.glob("replaced-*")
    assert read_texts(replaced_directory)[0] == "newer"
    assert str(replaced_directory) in run_cli("status").stdout
    assert json.loads(run_cli("status", "--json").stdout)["replaced"] == [str(replaced_directory)]


@pytest.mark.parametrize("damage", [corrupt_file, os.unlink])
def test_backup_repairs_every_damaged_copy(populated_workspace, backup_directory, run_cli, damage):
    create_backup(populated_workspace.database, backup_directory)
    for path in [*(backup_directory / BLOB_DIRECTORY_NAME).iterdir(), backup_directory / MANIFEST_FILE_NAME]:
        damage(path)
    (backup_directory / MANIFEST_FILE_NAME).write_text('{"format": 1, "of')
    assert run_cli("restore", backup_directory, "--check").exit_code == 1
    result = run_cli("backup", backup_directory)
    assert (result.exit_code, result.stderr.count("repaired")) == (0, 4)
    assert run_cli("restore", backup_directory, "--check").exit_code == 0


def test_damaged_source_never_replaces_intact_copy(populated_workspace, backup_directory, run_cli):
    create_backup(populated_workspace.database, backup_directory)
    original_files = verify_backup(backup_directory)
    for snapshot_path in (get_audio_path(populated_workspace, 1), "models/tuned/earmark.json"):
        corrupt_file(populated_workspace.directory / snapshot_path)
    for _ in range(2):
        result = run_cli("backup", backup_directory)
        assert (result.exit_code, result.stderr.count("is damaged")) == (1, 2)
        assert "1.wav" in result.stderr
        assert verify_backup(backup_directory) == original_files


@pytest.mark.parametrize("damage", [corrupt_file, os.unlink, lambda path: os.truncate(path, 5000)])
def test_backup_of_unsound_audio_fails_until_it_is_imported_again(
    populated_workspace, backup_directory, run_cli, tmp_path, damage
):
    damage(populated_workspace.directory / get_audio_path(populated_workspace, 1))
    for command in (["backup"], ["backup"], ["restore", "--check"]):
        result = run_cli(*command, backup_directory)
        assert result.exit_code == 1
        assert "1.wav" in result.stderr
    import_files(populated_workspace, tmp_path / "clips/manifest.jsonl")
    assert run_cli("backup", backup_directory).exit_code == 0
    assert len(verify_backup(backup_directory)) == 5


def test_backup_detects_faulty_copy(populated_workspace, backup_directory, monkeypatch):
    copy_file = shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda source, target: corrupt_file(copy_file(source, target)))
    with pytest.raises(EarmarkError, match="differs"):
        create_backup(populated_workspace.database, backup_directory)
    assert not (backup_directory / MANIFEST_FILE_NAME).exists()


def test_restore_saves_intact_files_and_lists_the_rest(
    populated_workspace, backup_directory, tmp_path, run_cli, monkeypatch
):
    create_backup(populated_workspace.database, backup_directory)
    files = verify_backup(backup_directory)
    audio_paths = [get_audio_path(populated_workspace, index) for index in range(3)]
    corrupt_file(get_blob_path(backup_directory, files[audio_paths[0]]))
    get_blob_path(backup_directory, files[audio_paths[1]]).unlink()
    os.truncate(backup_directory / MANIFEST_FILE_NAME, 50)
    restored_directory = tmp_path / "restored"
    monkeypatch.setenv("EARMARK_HOME", str(restored_directory))

    result = run_cli("restore", backup_directory)
    assert result.exit_code == 1
    assert [name in result.stderr for name in ("0.wav", "1.wav", "2.wav")] == [True, True, False]
    assert read_texts(restored_directory) == ["one", "two", "three"]
    assert list((restored_directory / "audio").iterdir()) == [restored_directory / audio_paths[2]]


def test_backup_with_damaged_database_yields_its_files_and_replaces_nothing(
    populated_workspace, backup_directory, tmp_path, run_cli, monkeypatch
):
    create_backup(populated_workspace.database, backup_directory)
    corrupt_file(get_blob_path(backup_directory, verify_backup(backup_directory)["earmark.db"]))
    populated_workspace.close()
    assert "left unchanged" in run_cli("restore", backup_directory, "--replace").stderr
    assert read_texts(populated_workspace.directory) == ["one", "two", "three"]

    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "restored"))
    result = run_cli("restore", backup_directory)
    assert result.exit_code == 1
    assert "earmark.db" in result.stderr
    for _ in range(2):  # the new, empty database must not make orphans of the audio
        assert run_cli("status").exit_code == 0
    assert len(list((tmp_path / "restored/audio").iterdir())) == 3
    assert (tmp_path / "restored/models/tuned/earmark.json").exists()


def test_restore_rejects_path_outside_data_directory(populated_workspace, backup_directory, tmp_path):
    create_backup(populated_workspace.database, backup_directory)
    manifest_path = backup_directory / MANIFEST_FILE_NAME
    manifest_path.write_text(manifest_path.read_text().replace("audio/", "audio/../../"))
    with pytest.raises(EarmarkError, match="damaged"):
        restore_backup(backup_directory, DataDirectory(tmp_path / "restored"), replace=False)
    assert not (tmp_path / "restored").exists()


def test_verify_rejects_newer_format(backup_directory):
    backup_directory.mkdir()
    (backup_directory / MANIFEST_FILE_NAME).write_text(json.dumps({"format": 2, "blobs": []}))
    with pytest.raises(EarmarkError, match="newer Earmark"):
        verify_backup(backup_directory)


def test_backup_rejects_unrelated_target(populated_workspace, backup_directory, tmp_path, run_cli):
    create_backup(populated_workspace.database, backup_directory)
    with pytest.raises(EarmarkError, match="other data"):
        create_backup(Workspace(Settings(home=tmp_path / "empty")).database, backup_directory)
    assert "contains other files" in run_cli("backup", tmp_path / "clips").stderr


def test_backup_retains_audio_that_the_source_lost(populated_workspace, backup_directory, run_cli):
    create_backup(populated_workspace.database, backup_directory)
    shutil.rmtree(populated_workspace.audio_store.directory)
    result = run_cli("backup", backup_directory)
    assert result.exit_code == 1
    assert result.stderr.count("is missing") == 3
    assert len(verify_backup(backup_directory)) == 5


def test_backup_rejects_damaged_database(populated_workspace, backup_directory):
    create_backup(populated_workspace.database, backup_directory)
    original_files = verify_backup(backup_directory)
    with closing(sqlite3.connect(populated_workspace.database.path)) as connection, connection:
        connection.execute("PRAGMA writable_schema=ON")
        connection.execute("DELETE FROM sqlite_master WHERE name = 'segments_by_key'")  # orphans its pages
    with pytest.raises(EarmarkError, match="is damaged"):
        create_backup(populated_workspace.database, backup_directory)
    assert verify_backup(backup_directory) == original_files
