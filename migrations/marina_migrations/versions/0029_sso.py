"""Single sign-on: who people and operators are at a provider, and the dashboard's settings."""

import sqlalchemy as sa
from alembic import op

revision = "0029"
down_revision = "0028"


def upgrade() -> None:
    op.add_column("people", sa.Column("identity", sa.JSON()))
    op.add_column("deployment", sa.Column("sso", sa.JSON()))
    name = sa.Column("name", sa.Text(), server_default="", nullable=False)
    op.add_column("operator_sessions", name)
