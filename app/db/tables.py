"""The tables as they are at the newest migration. A test holds the two together."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    false,
)

metadata = MetaData()

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", String(200), nullable=False, index=True),
    Column("state", String(20), nullable=False, index=True),
    Column("attempt", Integer, nullable=False, default=0),
    Column("times_lost", Integer, nullable=False, default=0),
    Column("cancel_requested", Boolean, nullable=False, default=False),
    Column("created_at", Double, nullable=False),
    Column("heartbeat_at", Double),
    Column("pause_requested", Boolean, nullable=False, server_default=false()),
    Column("lost_in_a_row", Integer, nullable=False, server_default="0"),
    # The step of the run's full checkpoint when it was last lost, to tell whether it has got further.
    Column("lost_at_step", BigInteger, nullable=False, server_default="0"),
    Column("sweep_id", String(200), index=True),
    Column("needs", Text, nullable=False, server_default="{}"),
    Index("ix_jobs_queue", "state", "id"),
    # An id is never used again, or a stale supervisor's fence would match a newer job.
    sqlite_autoincrement=True,
)

submissions = Table(
    "submissions",
    metadata,
    Column("idempotency_key", String(255), primary_key=True),
    Column("fingerprint", String(64), nullable=False),
    Column("run_ids", JSON, nullable=False),
)

annotations = Table(
    "annotations",
    metadata,
    Column("run_id", String(200), primary_key=True),
    Column("name", Text),
    Column("tags", JSON(none_as_null=True)),
    Column("notes", Text),
    # Empty for a run that was moved out of its project.
    Column("project", Text),
)

folder_projects = Table(
    "folder_projects",
    metadata,
    Column("path", Text, primary_key=True),
    Column("project", Text, nullable=False),
)

key_choices = Table(
    "key_choices",
    metadata,
    # A run's id, or the path of a folder or a table.
    Column("scope", Text, primary_key=True),
    Column("step_key", Text),
    Column("return_key", Text),
    Column("seed_key", Text),
    Column("config_key", Text),
    Column("env_key", Text),
    Column("env_name", Text),
)

code_merges = Table(
    "code_merges",
    metadata,
    # `env` or `algorithm`, and which one.
    Column("kind", String(20), primary_key=True),
    Column("name", String(200), primary_key=True),
    Column("version", String(64), primary_key=True),
    Column("same_as", String(64), nullable=False),
)

offers = Table(
    "offers",
    metadata,
    Column("host", String(255), primary_key=True),
    Column("offer", String(1000), primary_key=True),
    Column("seen_at", Double, nullable=False),
)

# It has one row.
service = Table(
    "service",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("folder_id", String(64)),
    Column("edits", BigInteger, nullable=False),
    # The id of the last journal whose change was committed.
    Column("last_change", String(64)),
)
