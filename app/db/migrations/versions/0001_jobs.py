"""Jobs, idempotent submissions and annotations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.String(200), nullable=False, index=True),
        sa.Column("state", sa.String(20), nullable=False, index=True),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("times_lost", sa.Integer, nullable=False),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("heartbeat_at", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "submissions",
        sa.Column("idempotency_key", sa.String(255), primary_key=True),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("run_ids", sa.JSON, nullable=False),
    )
    op.create_table(
        "annotations",
        sa.Column("run_id", sa.String(200), primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("tags", sa.JSON),
        sa.Column("notes", sa.Text),
    )
