"""Each tenant's own key."""

import sqlalchemy as sa
from alembic import op

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    op.create_table(
        "tenant_keys",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("secret", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", name=op.f("tenant_keys_key")),
    )
