"""The id of the last change to the data folder that was committed."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("service", sa.Column("last_change", sa.String(64)))
