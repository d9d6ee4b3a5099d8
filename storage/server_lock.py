"""The lock that admits one server process per data directory."""

from filelock import BaseFileLock, FileLock, Timeout

from earmark.errors import EarmarkError
from earmark.settings import DataDirectory

SERVER_LOCK_FILE_NAME = "server.lock"


def acquire_server_lock(data_directory: DataDirectory) -> BaseFileLock:
    """Lock `data_directory` against other server processes, for as long as the caller keeps the result.

    The operating system releases the lock of a killed process, so it never has to be deleted.
    """
    data_directory.create_root()
    # A singleton is reentrant, so a process that builds its app again does not refuse itself.
    lock = FileLock(data_directory.root / SERVER_LOCK_FILE_NAME, thread_local=False, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise EarmarkError(
            f"Another Earmark server is already running on {data_directory.root}. "
            "Use that one, stop it, or set EARMARK_HOME to another directory."
        ) from None
    return lock
