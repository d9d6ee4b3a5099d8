"""Add the order of the models whose drafts a recording shows before it enters review."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column(
        "recordings", sa.Column("transcription_models", sa.JSON(), nullable=False, server_default="[]")
    )
