"""The step and return keys that users name for other tools' runs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "key_choices",
        sa.Column("scope", sa.Text, primary_key=True),
        sa.Column("step_key", sa.Text),
        sa.Column("return_key", sa.Text),
    )
