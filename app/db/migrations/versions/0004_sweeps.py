"""The sweep that a job belongs to, so that a population's jobs can be locked together."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("sweep_id", sa.String(200)))
    op.create_index("ix_jobs_sweep_id", "jobs", ["sweep_id"])
