"""What each job needs and each supervisor offers, and what servers that share a database tell one another."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("needs", sa.Text, nullable=False, server_default="{}"))
    op.create_index("ix_jobs_queue", "jobs", ["state", "id"])
    op.create_table(
        "offers",
        sa.Column("host", sa.String(255), primary_key=True),
        sa.Column("offer", sa.String(1000), primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    service = op.create_table(
        "service",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("folder_id", sa.String(64)),
        sa.Column("edits", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(service, [{"id": 1, "folder_id": None, "edits": 0}])
