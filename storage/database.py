"""The SQLite engine and its read, write and snapshot transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from earmark.errors import EarmarkError
from storage.read_only import create_private_copy, is_database_read_only
from storage.replication.journal import JournalPosition, Statement, StatementJournal
from storage.schema import upgrade_schema

BUSY_TIMEOUT_SECONDS = 15  # shorter than the browser's request timeout


class Database:
    """The database at `path`, which is created or migrated on opening.

    With `allow_read_only`, a database that cannot be written is read from a temporary copy.
    """

    def __init__(self, path: Path, *, allow_read_only: bool = False) -> None:
        self.path = path
        self.is_read_only = is_database_read_only(path)
        if self.is_read_only and not allow_read_only:
            raise EarmarkError(f"{path.parent} is read-only. Only backup, export and status work on it.")
        self._exit_stack = ExitStack()
        self._opened_path = (
            self._exit_stack.enter_context(create_private_copy(path)) if self.is_read_only else path
        )
        self.journal = StatementJournal()
        url = URL.create("sqlite", database=str(self._opened_path))
        self.engine = create_engine(url, connect_args={"timeout": BUSY_TIMEOUT_SECONDS}, max_overflow=-1)
        event.listen(self.engine, "connect", _configure_connection)
        event.listen(self.engine, "begin", _begin_transaction)
        self._write_engine = self.engine.execution_options(begin_statement="BEGIN IMMEDIATE")
        # SQLite's busy handler polls with long sleeps, whereas a lock wakes the next writer immediately.
        self._write_lock = threading.Lock()
        self._uncommitted_statements: list[Statement] = []
        upgrade_schema(self._opened_path, self.engine)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Open a read transaction, which sees one consistent state and blocks no writer."""
        try:
            with Session(self.engine) as session:
                yield session
        except OperationalError as error:
            raise EarmarkError(f"The database cannot be read: {error.orig}.") from error

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a write transaction, which is exclusive from its start and durable when the block exits."""
        if self.is_read_only:
            raise EarmarkError(f"The database cannot be written: {self.path.parent} is read-only.")
        if not self._write_lock.acquire(timeout=BUSY_TIMEOUT_SECONDS):
            raise EarmarkError(
                f"The database cannot be written: it is locked (timed out after {BUSY_TIMEOUT_SECONDS:g} s)."
            )
        try:
            with Session(self._write_engine, expire_on_commit=False) as session, session.begin():
                yield session
            self.journal.append_transaction(self._uncommitted_statements)
        except OperationalError as error:
            raise EarmarkError(f"The database cannot be written: {error.orig}.") from error
        finally:
            self._uncommitted_statements.clear()
            self._write_lock.release()

    def truncate_wal(self) -> None:
        """Checkpoint and truncate the write-ahead log, which still contains the text of deleted rows."""
        with self._write_lock, closing(self.engine.raw_connection()) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.journal.record_truncation()

    def enable_journal(self) -> None:
        """Append every modifying statement that this instance commits from now on to `journal`."""

        @event.listens_for(self._write_engine, "after_cursor_execute", named=True)
        def record_statement(statement: str, parameters: Any, **_: Any) -> None:
            if not statement.startswith(("SELECT", "BEGIN")):
                self._uncommitted_statements.append(Statement(statement, parameters))

    @contextmanager
    def open_snapshot(self) -> Iterator[sqlite3.Connection]:
        """Open a raw connection whose view no later commit changes."""
        with self.open_snapshot_with_position() as (connection, _):
            yield connection

    @contextmanager
    def open_snapshot_with_position(self) -> Iterator[tuple[sqlite3.Connection, JournalPosition]]:
        """Open a snapshot, together with the journal position that corresponds to it exactly."""
        with closing(sqlite3.connect(self._opened_path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
            with self._write_lock:
                connection.execute("BEGIN")
                connection.execute("SELECT * FROM identity").fetchall()  # the first read pins the snapshot
                position = self.journal.get_position()
            yield connection, position

    def close(self) -> None:
        """Close the pooled connections, and delete any temporary copy."""
        self.engine.dispose()
        self._exit_stack.close()


def _configure_connection(connection: sqlite3.Connection, _connection_record: object) -> None:
    connection.isolation_level = None  # _begin_transaction opens transactions explicitly
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_transaction(connection: Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options().get("begin_statement", "BEGIN"))
