"""Temporary directories that a later process can delete if their owner was killed.

The owner holds a file lock in the directory, which the operating system releases when the owner exits.
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

TEMPORARY_PREFIX = ".earmark-partial-"
CONTENT_DIRECTORY_NAME = "staging"
LOCK_FILE_NAME = "owner.lock"
MAX_LOCK_DELAY_SECONDS = 60  # between the creation of a directory and the acquisition of its lock


@contextmanager
def create_temporary_directory(parent: Path, prefix: str = TEMPORARY_PREFIX) -> Iterator[Path]:
    """Yield an empty directory inside an owner-only subdirectory of `parent`, and delete both afterward."""
    root = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
    try:
        with FileLock(root / LOCK_FILE_NAME, thread_local=False):
            content_directory = root / CONTENT_DIRECTORY_NAME
            content_directory.mkdir()
            try:
                yield content_directory
            finally:
                shutil.rmtree(content_directory, ignore_errors=True)
    finally:
        shutil.rmtree(root, ignore_errors=True)


def delete_abandoned_directories(
    parent: Path,
    prefix: str = TEMPORARY_PREFIX,
    *,
    is_parent_private: bool = False,
    before_delete: Callable[[Path], None] | None = None,
) -> int:
    """Delete the temporary directories in `parent` whose owner has exited, and return the number in use.

    A directory must have the layout of `create_temporary_directory`, unless `is_parent_private` states that
    only Earmark writes to `parent`. `before_delete` receives the directory that the owner was given.
    """
    in_use_count = 0
    for root in parent.glob(f"{prefix}*"):
        # An OSError means that the directory belongs to another user, or that its owner just deleted it.
        with suppress(OSError):
            if not _is_deletable(root, is_parent_private):
                continue
            try:
                with FileLock(root / LOCK_FILE_NAME, blocking=False):
                    if before_delete:
                        before_delete(root / CONTENT_DIRECTORY_NAME)
                    shutil.rmtree(root / CONTENT_DIRECTORY_NAME, ignore_errors=True)
            except Timeout:
                in_use_count += 1
            else:
                shutil.rmtree(root)
    return in_use_count


def _is_deletable(root: Path, is_parent_private: bool) -> bool:
    if root.is_symlink() or not root.is_dir():
        return False
    names = {path.name for path in root.iterdir()}
    if not is_parent_private and not {LOCK_FILE_NAME} <= names <= {LOCK_FILE_NAME, CONTENT_DIRECTORY_NAME}:
        return False
    # An owner creates content only after locking, so without content it may not have locked yet.
    has_content = bool(names - {LOCK_FILE_NAME})
    return has_content or time.time() - root.stat().st_mtime > MAX_LOCK_DELAY_SECONDS
