"""Create a trigram full-text index of the segments' normalized text."""

from alembic import op

revision = "0003"
down_revision = "0002"

ADD = "INSERT INTO trigrams (rowid, search) VALUES (NEW.id, NEW.search);"
REMOVE = "INSERT INTO trigrams (trigrams, rowid, search) VALUES ('delete', OLD.id, OLD.search);"


def upgrade() -> None:
    op.execute(
        "CREATE VIRTUAL TABLE trigrams USING fts5(search, content=segments, content_rowid=id, "
        "detail=none, columnsize=0, tokenize='trigram case_sensitive 1')"
    )
    op.execute("INSERT INTO trigrams (trigrams) VALUES ('rebuild')")
    op.execute(f"CREATE TRIGGER trigrams_insert AFTER INSERT ON segments BEGIN {ADD} END")
    op.execute(f"CREATE TRIGGER trigrams_delete AFTER DELETE ON segments BEGIN {REMOVE} END")
    op.execute(f"CREATE TRIGGER trigrams_update AFTER UPDATE OF search ON segments BEGIN {REMOVE} {ADD} END")
