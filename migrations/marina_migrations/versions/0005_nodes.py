"""Nodes, the key's check and the controller's lease."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "nodes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", sa.JSON(), nullable=False),
        sa.Column("address", sa.Text(), server_default="", nullable=False),
        sa.Column("pid", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("cores", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("engines", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("tenant_port", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("ports", sa.JSON(), nullable=False),
        sa.Column("heartbeat_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("hosting_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("nodes_key")),
    )
    op.create_table(
        "installation",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("key_check", sa.Text(), server_default="", nullable=False),
        sa.Column("policy", sa.JSON(), nullable=False),
        sa.Column("ray_cluster", sa.Text(), server_default="", nullable=False),
        sa.Column("controller", sa.Text(), server_default="", nullable=False),
        sa.Column("controller_until", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("installation_key")),
    )
