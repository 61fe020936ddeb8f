"""Who has piled a task, and how often and how fast each person has done it."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    for name in ("piled_at", "done", "waited", "worked"):
        op.add_column("turns", sa.Column(name, sa.BigInteger(), server_default="0", nullable=False))
