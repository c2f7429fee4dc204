"""The projects that runs were moved to, and those of watched folders."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("annotations", sa.Column("project", sa.Text))
    op.create_table(
        "folder_projects",
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
    )
