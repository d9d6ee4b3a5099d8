"""Create the initial tables, indexes and triggers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


# Subtracts the OLD segment from its totals, or adds the NEW one.
COUNT = """
    INSERT INTO tallies (language, split, status, segments, samples)
    VALUES ({row}.language, coalesce({row}.split, ''), {row}.status,
            {sign}1, {sign}({row}."end" - {row}.start))
    ON CONFLICT (language, split, status)
    DO UPDATE SET segments = segments + excluded.segments, samples = samples + excluded.samples;
"""


def upgrade() -> None:
    op.create_table(
        "recordings",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("file", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.Column("language", sa.String(), nullable=False),
        sa.Column("speaker", sa.String(), nullable=True),
        sa.Column("models", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("recordings", schema=None) as batch_op:
        batch_op.create_index("recordings_by_language", ["language"], unique=False)

    op.create_table(
        "tallies",
        sa.Column("language", sa.String(), nullable=False),
        sa.Column("split", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("segments", sa.Integer(), nullable=False),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("language", "split", "status"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("order", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("progress", sa.JSON(), nullable=False),
        sa.Column("recording_id", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["recording_id"], ["recordings.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "segments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("recording_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("end", sa.Integer(), nullable=False),
        sa.Column("language", sa.String(), nullable=False),
        sa.Column("speaker", sa.String(), nullable=True),
        sa.Column("split", sa.String(), nullable=True),
        sa.Column("ancestors", sa.JSON(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("search", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=True),
        sa.Column("corrected_by", sa.String(), nullable=True),
        sa.Column("rank", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["recording_id"], ["recordings.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("segments", schema=None) as batch_op:
        batch_op.create_index("segments_by_age", ["language", "status", "split"], unique=False)
        batch_op.create_index("segments_by_key", ["key"], unique=False)
        batch_op.create_index(
            "segments_by_rank", ["language", "status", "split", "rank", "corrected_by"], unique=False
        )
        batch_op.create_index("segments_in_recording", ["recording_id", "start", "status"], unique=False)

    op.create_table(
        "drafts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("segment_id", sa.Integer(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("language", sa.String(), nullable=False),
        sa.Column("model_languages", sa.JSON(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("words", sa.JSON(), nullable=False),
        sa.Column("looping", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["segment_id"], ["segments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("segment_id", "model", "language", name="one_draft"),
    )
    op.create_table(
        "leases",
        sa.Column("segment_id", sa.Integer(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["segment_id"], ["segments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("segment_id"),
    )
    op.create_table(
        "revisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("segment_id", sa.Integer(), nullable=False),
        sa.Column("token", sa.String(), nullable=False),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("reviewer", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("text_before", sa.String(), nullable=False),
        sa.Column("status_before", sa.String(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("batch", sa.String(), nullable=True),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("edits", sa.Integer(), nullable=True),
        sa.Column("length", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["segment_id"], ["segments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("token"),
    )
    with op.batch_alter_table("revisions", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_revisions_batch"), ["batch"], unique=False)
        batch_op.create_index(batch_op.f("ix_revisions_segment_id"), ["segment_id"], unique=False)

    add, remove = COUNT.format(row="NEW", sign="+"), COUNT.format(row="OLD", sign="-")
    op.execute(f"CREATE TRIGGER tally_insert AFTER INSERT ON segments BEGIN {add} END")
    op.execute(f"CREATE TRIGGER tally_delete AFTER DELETE ON segments BEGIN {remove} END")
    op.execute(
        f"CREATE TRIGGER tally_update AFTER UPDATE OF language, split, status ON segments "
        f"BEGIN {remove} {add} END"
    )
    op.execute(
        "CREATE TRIGGER split_is_final BEFORE UPDATE OF split ON segments WHEN OLD.split IS NOT NULL "
        "AND NEW.split IS NOT OLD.split BEGIN SELECT RAISE(ABORT, 'a segment never changes split'); END"
    )
