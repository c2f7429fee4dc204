"""What each job needs and each supervisor offers, and what servers that share a database tell one another."""

import json
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _copy_devices_from_configs() -> None:
    """Give each unfinished job the device that its run asked for.

    Only SQLite was supported before this revision, so the runs are beside the database's file.
    """
    connection = op.get_bind()
    runs = Path(connection.engine.url.database or "").parent / "runs"
    unfinished = sa.text("SELECT id, run_id FROM jobs WHERE state IN ('queued', 'running', 'held')")
    set_needs = sa.text("UPDATE jobs SET needs = :needs WHERE id = :id")
    for job_id, run_id in connection.execute(unfinished).all():
        with suppress(OSError, ValueError, KeyError, TypeError):
            device = json.loads((runs / run_id / "config.json").read_bytes())["device"]
            if isinstance(device, str):
                connection.execute(set_needs, {"id": job_id, "needs": json.dumps({"device": device})})


def upgrade() -> None:
    op.add_column("jobs", sa.Column("needs", sa.Text, nullable=False, server_default="{}"))
    _copy_devices_from_configs()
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
