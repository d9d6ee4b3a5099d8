"""The migration that derives authors, decisions and undone revisions from a released database's history."""

from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import create_engine, select

from storage.database import Database
from storage.schema import create_alembic_config
from storage.tables import Revision, Segment

ACCEPT = ("accept", "Ann", "corrected")
SEND_BACK = ("send_back", "Bob", "new")


def write_released_database(path, history):
    """Write one segment with the revisions `history`, whose keys are their indices."""
    engine = create_engine(f"sqlite:///{path}")
    with engine.begin() as connection:
        command.upgrade(create_alembic_config(connection), "0004")
        connection.exec_driver_sql("INSERT INTO recordings VALUES (1, 'f', 'a', 'd', 9, 'en', NULL, '[]', 0)")
        connection.exec_driver_sql(
            "INSERT INTO segments (id, recording_id, key, start, end, language, split, ancestors, status, "
            "text, search, corrected_by, rank) "
            "VALUES (1, 1, 'k', 0, 9, 'en', 'train', '[]', ?, '', '', 'Bob', 0)",
            (history[-1][2],),
        )
        status_before = "new"
        for index, (action, reviewer, status) in enumerate(history):
            connection.exec_driver_sql(
                "INSERT INTO revisions (segment_id, token, action, reviewer, text, status, text_before, "
                "status_before, seconds, note, created_at) VALUES (1, ?, ?, ?, '', ?, '', ?, 0, '', 0)",
                (str(index), action, reviewer, status, status_before),
            )
            status_before = status
    engine.dispose()


@pytest.mark.parametrize(
    ("history", "expected_author", "expected_decision", "expected_undone_keys"),
    [
        ([ACCEPT, ("accept", "Bob", "corrected"), ("undo", "Bob", "corrected")], "ann", "0", ["1"]),
        ([ACCEPT, SEND_BACK, ("replace", "Bob", "new")], "ann", "1", []),
        ([ACCEPT, ("approve", "Bob", "approved"), ("undo", "Ann", "new")], None, None, ["0", "1"]),
    ],
)
def test_migration_replays_history(
    tmp_path, history, expected_author, expected_decision, expected_undone_keys
):
    write_released_database(tmp_path / "earmark.db", history)
    with closing(Database(tmp_path / "earmark.db")) as database, database.read() as session:
        segment = session.get_one(Segment, 1)
        assert (segment.corrected_by, segment.decision_key) == (expected_author, expected_decision)
        undone_keys = session.scalars(select(Revision.idempotency_key).where(Revision.is_undone))
        assert sorted(undone_keys) == expected_undone_keys
