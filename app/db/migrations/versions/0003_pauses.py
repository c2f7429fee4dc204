"""Pausing a job, and counting the restarts that gained nothing."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("pause_requested", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("jobs", sa.Column("lost_in_a_row", sa.Integer, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("lost_at_step", sa.BigInteger, nullable=False, server_default="0"))
