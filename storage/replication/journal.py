"""An in-memory log of committed SQL statements, and their replay on another database."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Statement(NamedTuple):
    """One SQL statement with its parameters, which are a list of rows for `executemany`."""

    sql: str
    parameters: Sequence[Any]


@dataclass(frozen=True)
class JournalPosition:
    """A point in a journal's history. Both counters only increase."""

    statement_count: int = 0
    # A WAL truncation erases deleted rows locally. Replicas erase them by taking a full snapshot.
    truncation_count: int = 0

    def has_reached(self, other: "JournalPosition") -> bool:
        """Return whether this position is at or after `other`."""
        return (
            self.statement_count >= other.statement_count and self.truncation_count >= other.truncation_count
        )


class StatementJournal:
    """The committed statements that have not been replicated yet. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._statements: list[Statement] = []
        self._discarded_count = 0
        self._truncation_count = 0

    def append_transaction(self, statements: Sequence[Statement]) -> None:
        """Append the `statements` of one committed transaction."""
        with self._lock:
            self._statements.extend(statements)

    def record_truncation(self) -> None:
        """Record that the database truncated its write-ahead log."""
        with self._lock:
            self._truncation_count += 1

    def get_position(self) -> JournalPosition:
        """Return the position after the latest transaction."""
        with self._lock:
            return JournalPosition(self._discarded_count + len(self._statements), self._truncation_count)

    def get_statements(self, position: JournalPosition) -> list[Statement]:
        """Return the retained statements up to `position`."""
        with self._lock:
            return self._statements[: position.statement_count - self._discarded_count]

    def discard_statements(self, position: JournalPosition) -> None:
        """Drop the statements up to `position`, once they are replicated."""
        with self._lock:
            del self._statements[: position.statement_count - self._discarded_count]
            self._discarded_count = position.statement_count


def serialize_statements(statements: Sequence[Statement]) -> bytes:
    """Encode `statements` as a JSON array of `[sql, parameters]` arrays."""
    return json.dumps(statements).encode()


def replay_statements(connection: sqlite3.Connection, serialized: bytes) -> None:
    """Execute the output of `serialize_statements` on `connection`."""
    for sql, parameters in json.loads(serialized):
        if parameters and isinstance(parameters[0], list):
            cursor = connection.executemany(sql, parameters)
        else:
            cursor = connection.execute(sql, parameters)
        cursor.fetchall()  # a statement with RETURNING stays open until its rows are read
