"""Atomic creation of files and directories."""

import pytest

from earmark.errors import EarmarkError
from earmark.utils.files import create_directory_atomically, replace_atomically, write_atomically


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "output").mkdir()
    return tmp_path / "output"


def test_failed_replace_keeps_old_content_and_no_temporary_file(output_directory):
    path = output_directory / "state.txt"
    write_atomically(path, "old")
    with pytest.raises(OSError, match="disk full"), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("disk full")
    assert list(output_directory.iterdir()) == [path]
    assert path.read_text() == "old"


def test_overlapping_writers_do_not_share_temporary_file(output_directory):
    path = output_directory / "state.txt"
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text("outer")
        write_atomically(path, b"inner")
        assert path.read_text() == "inner"
    assert path.read_text() == "outer"


def test_directory_appears_only_on_success_and_is_never_overwritten(output_directory):
    target = output_directory / "export"
    with pytest.raises(OSError, match="disk full"), create_directory_atomically(target):
        raise OSError("disk full")
    assert list(output_directory.iterdir()) == []
    with create_directory_atomically(target) as directory:
        (directory / "a.txt").touch()
        assert not target.exists()
    with pytest.raises(EarmarkError, match="already exists"), create_directory_atomically(target):
        pass
    assert (target / "a.txt").exists()
