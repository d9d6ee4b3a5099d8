import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.repository import cancel_job, create_job
from tests.support.factories import import_files, write_clip_dataset, write_noise
from tests.support.server import REPOSITORY_ROOT


@contextmanager
def start_paused_command(owner, function_name, *arguments):
    command = [sys.executable, "-m", "tests.integration.storage.paused_command", owner, function_name]
    with subprocess.Popen(
        [*command, *arguments], cwd=REPOSITORY_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            yield process
        finally:
            process.kill()


def list_flac_files(directory):
    return set(directory.rglob("*.flac"))


@pytest.fixture(autouse=True)
def reviewed_clips(workspace, tmp_path):
    import_files(
        workspace, write_clip_dataset(tmp_path / "clips", ["one", "two"], language="en"), reviewed=True
    )


@pytest.fixture(params=["import", "export", "restore"])
def paused_command(request, tmp_path, run_cli, monkeypatch):
    """Yield a command that has written an audio file which is not yet committed, and that file."""
    if request.param == "import":
        manifest_path = write_clip_dataset(tmp_path / "more", ["three"], seed=1, language="en")
        arguments = ["storage.audio_store:AudioStore", "write_audio", "import", manifest_path]
    elif request.param == "export":
        arguments = ["annotate.corpus.export", "_write_clip", "export", tmp_path / "output/export"]
    else:
        assert run_cli("backup", tmp_path / "backup").exit_code == 0
        monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "restored"))
        arguments = ["storage.snapshot", "is_database_intact", "restore", tmp_path / "backup"]
    committed_files = list_flac_files(tmp_path)
    with start_paused_command(*arguments) as process:
        uncommitted_files = list_flac_files(tmp_path) - committed_files
        assert uncommitted_files
        yield process, committed_files, uncommitted_files


def test_next_start_deletes_files_of_killed_command_only(paused_command, tmp_path, run_cli):
    process, committed_files, uncommitted_files = paused_command
    assert run_cli("status").exit_code == 0
    assert list_flac_files(tmp_path) == committed_files | uncommitted_files

    process.kill()
    process.wait()
    assert run_cli("status").exit_code == 0
    assert list_flac_files(tmp_path) == committed_files
    assert not [*tmp_path.rglob(".earmark-*"), *tmp_path.rglob(".restoring-*")]


def test_command_completes_after_concurrent_start(paused_command, run_cli):
    process, _, _ = paused_command
    assert run_cli("status").exit_code == 0
    process.communicate()
    assert process.returncode == 0
    assert "missing" not in run_cli("status").stdout


def test_killed_backup_leaves_earlier_backup_valid(workspace, tmp_path, run_cli):
    backup_directory = tmp_path / "backup"
    assert run_cli("backup", backup_directory).exit_code == 0
    import_files(workspace, write_clip_dataset(tmp_path / "more", ["three"], seed=1, language="en"))
    with start_paused_command("storage.backup", "copy_file_durably", "backup", backup_directory):
        pass
    assert "All 3 files" in run_cli("restore", backup_directory, "--check").stdout
    assert run_cli("backup", backup_directory).exit_code == 0
    assert len(list((backup_directory / "earmark-files").iterdir())) == 4


def test_cleanup_keeps_files_that_earmark_did_not_create(workspace, tmp_path, run_cli):
    user_files = [
        workspace.directory / "audio/interview.flac",
        workspace.directory / "inbox/notes/file.txt",
        tmp_path / ".earmark-partial-notes/file.txt",
        tmp_path / "linked/file.txt",
    ]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("kept")
    (workspace.directory / ".restoring-link").symlink_to(tmp_path / "linked")
    assert run_cli("export", tmp_path / "export").exit_code == 0
    assert all(path.exists() for path in user_files)


@pytest.mark.parametrize("is_database_lost", [False, True])
def test_cleanup_keeps_audio_that_a_lost_or_older_database_lacks(
    workspace, tmp_path, run_cli, is_database_lost
):
    workspace.close()
    older_database_path = shutil.copy(workspace.database.path, tmp_path / "older.db")
    import_files(workspace, write_clip_dataset(tmp_path / "more", ["three"], seed=1, language="en"))
    workspace.close()
    audio_files = list_flac_files(workspace.directory)
    if is_database_lost:
        workspace.database.path.unlink()
    else:
        older_database_path.replace(workspace.database.path)

    manifest_path = write_clip_dataset(tmp_path / "later", list("abcd"), seed=2, language="en")
    assert run_cli("import", manifest_path).exit_code == 0
    assert run_cli("status").exit_code == 0
    assert len(audio_files) == 3
    assert list_flac_files(workspace.directory) > audio_files


def test_cleanup_keeps_only_the_uploads_of_resumable_jobs(workspace, tmp_path, run_cli):
    inboxes = []
    for index, is_uploaded in enumerate([True, True, False]):
        upload_path = write_noise(tmp_path / f"upload-{index}.wav", 1, index)
        job_id = create_job(workspace, ImportJobSpec(paths=[str(upload_path)], uploaded=is_uploaded))
        inboxes.append(workspace.get_job_inbox(job_id))
        inboxes[-1].mkdir(exist_ok=True)
    cancel_job(workspace, inboxes[1].name)
    assert run_cli("status").exit_code == 0
    assert [inbox.exists() for inbox in inboxes] == [True, False, False]


def test_cleanup_deletes_leftovers_of_first_release(workspace, run_cli):
    (workspace.directory / "audio-history.json").unlink()
    leftover_paths = [f"audio/{'0' * 32}.flac", ".restoring-abc/audio/a.flac", "inbox/tmpabcd1234/a.flac"]
    expected_files = list_flac_files(workspace.directory)
    for path in leftover_paths:
        (workspace.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace.directory / path).touch()
    assert run_cli("status").exit_code == 0
    assert list_flac_files(workspace.directory) == expected_files
