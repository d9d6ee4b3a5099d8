"""Record each segment's current decision, and the state that undoing a revision restores."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

FIRST_PASS_ACTIONS = ("accept", "import", "no_speech", "overlap", "other_language", "unsure")
SECOND_PASS_ACTIONS = ("approve", "send_back")
UNDO_ACTIONS = ("undo", "undo_replace")

SELECT_REVISIONS = (
    "SELECT id, segment_id, token, action, reviewer, text, text_before, status, status_before "
    "FROM revisions ORDER BY segment_id, id"
)
UPDATE_REVISION = "UPDATE revisions SET decision_before = ?, corrected_by_before = ? WHERE id = ?"
UPDATE_SEGMENT = "UPDATE segments SET decision = ?, corrected_by = ? WHERE id = ?"


def upgrade() -> None:
    op.add_column("segments", sa.Column("decision", sa.String(), nullable=True))
    op.add_column("revisions", sa.Column("decision_before", sa.String(), nullable=True))
    op.add_column("revisions", sa.Column("corrected_by_before", sa.String(), nullable=True))
    op.add_column("revisions", sa.Column("undone", sa.Boolean(), nullable=False, server_default="0"))
    connection = op.get_bind()
    rows = connection.exec_driver_sql(SELECT_REVISIONS).all()
    for segment_id, segment_rows in groupby(rows, key=lambda row: row.segment_id):
        _replay_revisions(connection, segment_id, list(segment_rows))
    # A rank of 1e6 marked sent-back work, even after the send-back was undone.
    op.execute("UPDATE segments SET rank = 0.5 WHERE rank >= 1e6")
    op.create_index(
        "segments_sent_back",
        "segments",
        ["language", "status", "corrected_by"],
        sqlite_where=sa.text("status = 'new' AND decision IS NOT NULL"),
    )


def _replay_revisions(connection: sa.Connection, segment_id: int, rows: Sequence[sa.Row[Any]]) -> None:
    """Fill in the new columns for one segment from its revisions `rows`, oldest first."""
    decision: str | None = None
    author: str | None = None
    undo_stack: list[tuple[sa.Row[Any], str | None, str | None]] = []
    for row in rows:
        if decision is not None:
            connection.exec_driver_sql(UPDATE_REVISION, (decision, author, row.id))
        if row.action not in UNDO_ACTIONS:
            undo_stack.append((row, decision, author))
        # An undo that overrode a conflict reverted several revisions. Its target preceded the same state.
        while row.action in UNDO_ACTIONS and any(_is_reverted_by(item[0], row) for item in undo_stack):
            undone_row, decision, author = undo_stack.pop()
            connection.exec_driver_sql("UPDATE revisions SET undone = 1 WHERE id = ?", (undone_row.id,))
            if _is_reverted_by(undone_row, row):
                break
        if row.action in FIRST_PASS_ACTIONS + SECOND_PASS_ACTIONS:
            decision = row.token
        if row.action in FIRST_PASS_ACTIONS:
            author = " ".join(unicodedata.normalize("NFKC", row.reviewer).casefold().split())
    connection.exec_driver_sql(UPDATE_SEGMENT, (decision, author, segment_id))


def _is_reverted_by(row: sa.Row[Any], undo_row: sa.Row[Any]) -> bool:
    """Return whether `undo_row` restored the text and status that preceded `row`."""
    status_before = "new" if row.status_before == "outside" else row.status_before
    return bool((row.text_before, status_before) == (undo_row.text, undo_row.status))
