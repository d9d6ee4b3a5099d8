"""Add accounts, the database ID, and the flag for language model adaptation runs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("password_hash", sa.String(), nullable=False),
        sa.Column("admin", sa.Boolean(), nullable=False),
    )
    op.add_column("runs", sa.Column("from_text", sa.Boolean(), nullable=False, server_default="0"))
    op.create_table("identity", sa.Column("id", sa.String(), primary_key=True))
    op.execute("INSERT INTO identity VALUES (hex(randomblob(16)))")
