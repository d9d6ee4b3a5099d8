import os
import shutil
import subprocess
import sys

import pytest

from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset
from tests.support.server import REPOSITORY_ROOT

# Root ignores file permissions unless it drops this capability.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def run_unprivileged(data_directory, temporary_directory, *arguments):
    return subprocess.run(
        [*UNPRIVILEGED_PREFIX, sys.executable, "-m", "demo", *arguments],
        cwd=REPOSITORY_ROOT,
        env={**os.environ, "EARMARK_HOME": str(data_directory), "TMPDIR": str(temporary_directory)},
        capture_output=True,
        text=True,
        check=False,
    )


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("log_suffixes", [(), ("-wal",), ("-wal", "-shm")])
def test_backup_and_export_read_a_read_only_directory(
    workspace, tmp_path, run_cli, monkeypatch, log_suffixes
):
    import_files(
        workspace, write_clip_dataset(tmp_path / "clips", ["one", "two"], language="en"), reviewed=True
    )
    submit_review(workspace, list_segments(workspace)[0].id, "latest")  # only the write-ahead log has this
    if not log_suffixes:
        workspace.close()
    directory = shutil.copytree(workspace.directory, tmp_path / "read only?")
    if "-shm" not in log_suffixes:
        (directory / "earmark.db-shm").unlink(missing_ok=True)
    assert {path.name[-4:] for path in directory.glob("earmark.db-*")} == set(log_suffixes)
    original_files = read_files(directory)
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    subprocess.run(["chmod", "-R", "a-w", directory], check=True)
    try:
        for command in ("backup", "export"):
            result = run_unprivileged(directory, temporary_directory, command, tmp_path / command)
            assert result.returncode == 0, result.stderr
        result = run_unprivileged(directory, temporary_directory, "users", "list")
        assert "is read-only" in result.stderr
    finally:
        subprocess.run(["chmod", "-R", "u+w", directory], check=True)
    assert read_files(directory) == original_files
    assert not list(temporary_directory.iterdir())

    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "restored"))
    assert run_cli("restore", tmp_path / "backup").exit_code == 0
    assert run_cli("export", tmp_path / "restored-export").exit_code == 0
    for name in ("export", "restored-export"):
        assert "latest" in "".join(path.read_text() for path in (tmp_path / name).glob("*.jsonl"))
