"""Add the number that a renamed speaker keeps."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("speaker_edits", sa.Column("speaker_number", sa.Integer()))
