"""When a webhook was disabled, and how many cases' events a destination never got."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("disabled_at", "dropped_cases"):
        column = sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)
        op.add_column("destinations", column)
