"""Add the Hugging Face Jobs of training runs."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "remote_jobs",
        sa.Column("run_name", sa.String(), primary_key=True),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("namespace", sa.String(), nullable=False),
        sa.Column("flavor", sa.String(), nullable=False),
        sa.Column("timeout_minutes", sa.Integer(), nullable=False),
        sa.Column("max_cost_micro_usd", sa.Integer(), nullable=False),
        sa.Column("recording_ids", sa.JSON(), nullable=False),
        sa.Column("job_id", sa.String()),
        sa.Column("job_url", sa.String()),
        sa.Column("last_error", sa.String()),
    )
