"""Tenants' secrets, the headers of webhooks, and what a change of the deployment's key needs."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"


def upgrade() -> None:
    op.create_table(
        "tenant_secrets",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), server_default="", nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.Column("token_url", sa.Text(), server_default="", nullable=False),
        sa.Column("client_id", sa.Text(), server_default="", nullable=False),
        sa.Column("scope", sa.Text(), server_default="", nullable=False),
        sa.Column("ca", sa.Text(), server_default="", nullable=False),
        sa.Column("changed_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "name", name=op.f("tenant_secrets_key")),
    )
    op.add_column(
        "destinations", sa.Column("headers", sa.JSON(), server_default="{}", nullable=False)
    )
    for table, column in (("installation", "previous_key"), ("nodes", "next_key_check")):
        op.add_column(table, sa.Column(column, sa.Text(), server_default="", nullable=False))
