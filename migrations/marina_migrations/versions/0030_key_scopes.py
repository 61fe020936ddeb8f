"""The scopes, models and expiry of API keys, and the models that a message may go to."""

import sqlalchemy as sa
from alembic import op

revision = "0030"
down_revision = "0029"


def upgrade() -> None:
    for table, name in (("api_keys", "scopes"), ("api_keys", "models"), ("messages", "models")):
        op.add_column(table, sa.Column(name, sa.Text(), server_default="", nullable=False))
    chosen = sa.Column("chosen_expiry", sa.BigInteger(), server_default="0", nullable=False)
    op.add_column("api_keys", chosen)
