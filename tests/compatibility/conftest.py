import shutil

import pytest

from tests.compatibility.released_data import DATA_PATH


@pytest.fixture
def released_files(tmp_path):
    """Return a writable copy of data/."""
    return shutil.copytree(DATA_PATH, tmp_path / "released")


@pytest.fixture(autouse=True)
def data_directory(released_files, monkeypatch):
    """Make the copy of the released data directory the one that commands and `workspace` open."""
    directory = released_files / "data-directory"
    monkeypatch.setenv("EARMARK_HOME", str(directory))
    return directory


@pytest.fixture
def empty_data_directory(data_directory, tmp_path, monkeypatch):
    """Make commands use a data directory that does not exist yet."""
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "empty"))
    return tmp_path / "empty"
