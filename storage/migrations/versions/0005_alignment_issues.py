"""Add the reason for which forced alignment sent a segment to review."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("segments", sa.Column("alignment_issue", sa.String()))
