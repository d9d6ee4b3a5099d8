"""Schema version checks and migration."""

import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DatabaseError

from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from alembic.config import Config

_VERSIONS_DIRECTORY = Path(__file__).parent / "migrations" / "versions"
SCHEMA_VERSIONS = sorted(path.name.partition("_")[0] for path in _VERSIONS_DIRECTORY.glob("0*.py"))
_USER_DATA_TABLES = {
    "recordings",
    "segments",
    "drafts",
    "revisions",
    "jobs",
    "runs",
    "promotions",
    "accounts",
}


def read_schema_version(path: Path) -> str | None:
    """Return the schema version of the database at `path`, or None if it is empty.

    Raises EarmarkError for a version that this release does not know.
    """
    with closing(sqlite3.connect(path)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
            return None
        version: str = connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]
    if version not in SCHEMA_VERSIONS:
        raise EarmarkError(f"{path} was written by a newer Earmark (schema {version}). Upgrade to open it.")
    return version


def upgrade_schema(path: Path, engine: Engine) -> None:
    """Migrate the database at `path` to the latest schema.

    A copy of an older database stays beside it until the migration has been verified.
    """
    try:
        with FileLock(f"{path}.lock"):
            version = read_schema_version(path)
            if version != SCHEMA_VERSIONS[-1]:
                _migrate_database(path, engine, version)
            for copy_path in path.parent.glob(f"{path.stem}.version-[0-9][0-9][0-9][0-9].db"):
                with suppress(sqlite3.Error):  # a copy that cannot be compared is kept
                    _delete_if_superseded(copy_path, path)
    except sqlite3.Error as error:
        raise EarmarkError(f"{path} cannot be opened: {error}.") from error
    except DatabaseError as error:
        raise EarmarkError(f"{path} cannot be opened: {error.orig}.") from error


def _migrate_database(path: Path, engine: Engine, version: str | None) -> None:
    """Migrate from `version` in one transaction, which is rolled back if it loses rows or integrity."""
    from alembic import command  # imported lazily, as it takes 0.25 s

    if version is not None:
        copy_path = path.with_suffix(f".version-{version}.db")
        with closing(sqlite3.connect(path)) as source:
            copy_database(source, copy_path)
    with engine.begin() as connection:
        row_counts = _count_rows(connection)
        command.upgrade(create_alembic_config(connection), "head")
        is_intact = connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        if not is_intact or not row_counts.items() <= _count_rows(connection).items():
            raise EarmarkError(
                f"The migration of {path} from schema {version} failed verification and was rolled back: "
                f"{'it changed row counts' if is_intact else 'the database is damaged'}."
            )


def _count_rows(connection: Connection) -> dict[str, int]:
    table_names = connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'table'").scalars()
    return {
        name: connection.exec_driver_sql(f"SELECT count(*) FROM {name}").scalar_one()
        for name in set(table_names) & _USER_DATA_TABLES
    }


def _delete_if_superseded(copy_path: Path, path: Path) -> None:
    """Delete the pre-migration `copy_path` if the database `path` is intact and descends from it."""
    query = "SELECT id, file FROM recordings"
    with closing(sqlite3.connect(copy_path)) as copy:
        copied_files = dict(copy.execute(query))
    last_copied_id = max(copied_files, default=0)
    with closing(sqlite3.connect(path)) as connection:
        sequences = dict(connection.execute("SELECT name, seq FROM sqlite_sequence"))
        # Recordings may have been deleted since, but their IDs are never reused.
        shared_files = dict(connection.execute(f"{query} WHERE id <= ?", [last_copied_id]))
        is_descendant = (
            sequences.get("recordings", 0) >= last_copied_id and shared_files.items() <= copied_files.items()
        )
        if is_descendant and connection.execute("PRAGMA integrity_check").fetchone() == ("ok",):
            copy_path.unlink()


def copy_database(source: sqlite3.Connection, target_path: Path) -> None:
    """Copy the database that `source` sees to the single, closed file `target_path`."""
    try:
        with closing(sqlite3.connect(target_path)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise EarmarkError(f"The database cannot be copied to {target_path.parent}: {error}.") from error


def create_alembic_config(connection: Connection) -> "Config":
    """Create an Alembic configuration that runs the bundled migrations on `connection`."""
    from alembic.config import Config

    config = Config(stdout=sys.stderr, attributes={"connection": connection})
    config.set_main_option("script_location", "storage:migrations")
    return config
