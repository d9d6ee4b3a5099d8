from tests.compatibility.released_data import EXPORT_HASH, query_database, read_json


def test_export_imports_with_same_rows_and_hash(run_cli, released_files, empty_data_directory, tmp_path):
    assert run_cli("import", released_files / "export", "--reviewed").exit_code == 0
    assert set(query_database(empty_data_directory, "SELECT split, speaker, text FROM segments")) == {
        ("train", "speaker-train", "the red hen"),
        ("train", "speaker-train", "a red fox"),
        ("train", "speaker-train", "the big fox"),
        ("train", "speaker-train", "a hen ran"),
        ("dev", "speaker-dev", "the fox ran"),
        ("test", "speaker-test", "a red hen"),
        ("test", "speaker-test", "the big hen"),
    }
    assert run_cli("export", tmp_path / "export").exit_code == 0
    summary = read_json(tmp_path / "export/export.json")
    assert summary["hash"] == EXPORT_HASH
    assert summary == read_json(released_files / "export/export.json")
