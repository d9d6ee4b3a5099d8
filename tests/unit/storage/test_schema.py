import json
import sqlite3
from contextlib import closing

import pytest
from alembic import command
from sqlalchemy import create_engine, update

from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from earmark.transcript import Word
from storage.column_types import ProcessIdentity
from storage.database import Database
from storage.schema import SCHEMA_VERSIONS, create_alembic_config, read_schema_version
from storage.tables import Draft, Recording, Segment, SegmentStatus, TrainingRun


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "earmark.db")) as database:
        yield database


def select_raw_row(database, query):
    with database.open_snapshot() as connection:
        return connection.execute(query).fetchone()


@pytest.fixture
def old_database_path(tmp_path):
    database_path = tmp_path / "earmark.db"
    engine = create_engine(f"sqlite:///{database_path}")
    with engine.begin() as connection:
        command.upgrade(create_alembic_config(connection), SCHEMA_VERSIONS[0])
        connection.exec_driver_sql(
            "INSERT INTO recordings VALUES (1, 'f', 'old.wav', 'd', 1, 'en', NULL, '[]', 0)"
        )
    engine.dispose()
    return database_path


def test_verified_migration_leaves_no_copy(old_database_path):
    with closing(Database(old_database_path)) as database, database.read() as session:
        assert session.get_one(Recording, 1).display_name == "old.wav"
    assert read_schema_version(old_database_path) == SCHEMA_VERSIONS[-1]
    assert not list(old_database_path.parent.glob("*version*"))


def test_migration_that_loses_rows_is_rolled_back_and_keeps_its_copy(old_database_path, monkeypatch):
    upgrade = command.upgrade

    def upgrade_and_lose_rows(config, revision):
        upgrade(config, revision)
        config.attributes["connection"].exec_driver_sql("DELETE FROM recordings")

    monkeypatch.setattr(command, "upgrade", upgrade_and_lose_rows)
    with pytest.raises(EarmarkError, match="failed verification"):
        Database(old_database_path)
    for path in (old_database_path, old_database_path.with_suffix(f".version-{SCHEMA_VERSIONS[0]}.db")):
        assert read_schema_version(path) == SCHEMA_VERSIONS[0]
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("SELECT name FROM recordings").fetchall() == [("old.wav",)]


@pytest.mark.parametrize("is_database_lost", [False, True])
def test_earlier_migration_copy_is_deleted_only_if_superseded(old_database_path, is_database_lost):
    old_content = old_database_path.read_bytes()
    with closing(Database(old_database_path)) as database, database.write() as session:
        session.delete(session.get_one(Recording, 1))
    copy_path = old_database_path.with_suffix(f".version-{SCHEMA_VERSIONS[0]}.db")
    copy_path.write_bytes(old_content)
    if is_database_lost:
        old_database_path.unlink()
    Database(old_database_path).close()
    assert copy_path.exists() == is_database_lost


def test_newer_schema_is_rejected_unmodified(database):
    database.close()
    with closing(sqlite3.connect(database.path)) as connection, connection:
        connection.execute("PRAGMA journal_mode=DELETE")
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    original_content = database.path.read_bytes()
    with pytest.raises(EarmarkError, match="newer Earmark"):
        Database(database.path)
    assert database.path.read_bytes() == original_content


def test_orm_classes_match_the_migrations(database):
    with database.engine.begin() as connection:
        command.check(create_alembic_config(connection))  # raises if autogenerate finds a difference


def test_database_uses_write_ahead_logging(database):
    assert select_raw_row(database, "PRAGMA journal_mode") == ("wal",)


def test_words_and_enums_keep_their_stored_format(database):
    recording = Recording(file_name="f", display_name="n", content_hash="h", sample_count=9, language="en")
    segment = Segment(recording=recording, key="k", start=0, end=9, language="en", split=Split.DEV)
    words = [Word("one", 2, 7, 0.123456)]
    segment.drafts.append(Draft(model="m", language="en", model_languages=["en"], text="one", words=words))
    with database.write() as session:
        session.add(segment)

    assert select_raw_row(database, "SELECT split, status FROM segments") == ("dev", "outside")
    assert json.loads(select_raw_row(database, "SELECT words FROM drafts")[0]) == [["one", 2, 7, 0.1235]]
    with database.read() as session:
        loaded_segment = session.get_one(Segment, segment.id)
        assert loaded_segment.split is Split.DEV
        assert loaded_segment.status is SegmentStatus.NOT_QUEUED
        assert loaded_segment.drafts[0].words == [Word("one", 2, 7, 0.1235)]


def test_process_identity_keeps_its_stored_format(database):
    with database.write() as session:
        session.add(TrainingRun(name="run", language="en", base_model="base"))
    assert select_raw_row(database, "SELECT process FROM runs") == ("[]",)

    for process, expected_json in ((ProcessIdentity(12, 3.5), "[12, 3.5]"), (None, "[]")):
        with database.write() as session:
            session.execute(update(TrainingRun).values(process=process))
        assert select_raw_row(database, "SELECT process FROM runs") == (expected_json,)
        with database.read() as session:
            assert session.get_one(TrainingRun, "run").process == process
