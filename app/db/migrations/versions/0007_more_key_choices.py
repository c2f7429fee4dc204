"""The columns that users name for a table's seed, configuration and environment."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("seed_key", "config_key", "env_key", "env_name"):
        op.add_column("key_choices", sa.Column(name, sa.Text))
