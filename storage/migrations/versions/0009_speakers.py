"""Add the results of diarization, and the history of speaker edits."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("has_overlap", "is_speaker_detected"):
        op.add_column("segments", sa.Column(name, sa.Boolean(), nullable=False, server_default="0"))
    op.create_table(
        "speaker_edits",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column(
            "recording_id", sa.Integer(), sa.ForeignKey("recordings.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("speaker", sa.String(), nullable=False),
        sa.Column("previous_speaker", sa.String()),
        sa.Column("segment_ids", sa.JSON(), nullable=False),
        sa.Column("detected_segment_ids", sa.JSON(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_speaker_edits_recording_id", "speaker_edits", ["recording_id"])
