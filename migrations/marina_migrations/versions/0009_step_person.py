"""Which person took a step, since a user name can pass to someone else."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("steps", sa.Column("person", sa.Text(), server_default="", nullable=False))
