import pytest
from huggingface_hub import HfApi, constants

from tests.compatibility.released_data import query_database, read_json, read_stored_files
from tests.support.mocks.fake_space import BUCKET_NAME, FakeSpaceHub

ROW_COUNTS = {
    "recordings": 22,
    "segments": 24,
    "revisions": 15,
    "jobs": 19,
    "runs": 3,
    "promotions": 2,
    "accounts": 2,
}


@pytest.fixture
def released_bucket(released_files, tmp_path, monkeypatch):
    """Upload the released bucket's files to a mock Hub, and return the bucket's URI."""
    hub = FakeSpaceHub(tmp_path / "hub")
    for name in ("HF_ENDPOINT", "HF_XET_CACHE", "HF_TOKEN"):
        monkeypatch.setenv(name, hub.get_environment()[name])
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    root = released_files / "bucket"
    files = [(path, path.relative_to(root).as_posix()) for path in root.rglob("*") if path.is_file()]
    HfApi().batch_bucket_files(BUCKET_NAME, add=files)
    yield f"hf://buckets/{BUCKET_NAME}"
    hub.shutdown()
    hub.server_close()


def test_backup_passes_verification(run_cli, released_files):
    exit_code, stdout, _ = run_cli("restore", released_files / "backup", "--check")
    assert exit_code == 0
    assert "47 files" in stdout


def test_backup_restores_every_row_and_file(run_cli, released_files, data_directory, empty_data_directory):
    assert run_cli("restore", released_files / "backup").exit_code == 0
    for table, row_count in ROW_COUNTS.items():
        rows = query_database(empty_data_directory, f"SELECT * FROM {table}")
        assert len(rows) == row_count
        assert rows == query_database(data_directory, f"SELECT * FROM {table}")
    restored_files = read_stored_files(empty_data_directory)
    assert len(restored_files) == 46
    assert restored_files == read_stored_files(data_directory)


def test_backup_accepts_incremental_update(run_cli, released_files):
    assert run_cli("glossary", "uz", "--add", "Samarqand").exit_code == 0
    assert run_cli("backup", released_files / "backup").exit_code == 0
    assert run_cli("restore", released_files / "backup", "--check").exit_code == 0
    stored_files = read_json(released_files / "backup/backup.json")["files"]
    assert len(stored_files) == 47
    assert stored_files["glossaries/uz.txt"]["size"] == 32


def test_bucket_restores_snapshot_and_journals(
    run_cli, released_bucket, data_directory, empty_data_directory
):
    exit_code, _, stderr = run_cli("restore", released_bucket)
    assert exit_code == 0, stderr
    corrections = query_database(
        empty_data_directory,
        "SELECT text FROM segments WHERE language = 'uz' AND status = 'corrected' ORDER BY id",
    )
    assert corrections == [("Salom, dunyo.",), ("Ertaga boramiz.",), ("Xayr.",)]
    restored_files = read_stored_files(empty_data_directory)
    assert len(restored_files) == 47
    assert restored_files.items() >= read_stored_files(data_directory).items()
