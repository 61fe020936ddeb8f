"""Cases that launch and meet each other."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "children",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("parent", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("item", sa.Text(), server_default="", nullable=False),
        sa.Column("started_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("codelet", sa.Text(), server_default="", nullable=False),
        sa.Column("state", sa.Text(), server_default="", nullable=False),
        sa.Column("queue", sa.Text(), server_default="", nullable=False),
        sa.Column("room", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("root", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("depth", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("position", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", name=op.f("children_key")),
        sa.UniqueConstraint(
            "tenant_id",
            "parent",
            "item",
            "started_at",
            name=op.f("children_tenant_id_parent_item_started_at_unique"),
        ),
    )
    op.create_index("children_by_root", "children", ["tenant_id", "root", "position"], unique=False)
    op.create_index(
        "children_queued",
        "children",
        ["tenant_id", "queue", "state", "number"],
        unique=False,
        postgresql_where=sa.text("room > 0"),
        sqlite_where=sa.text("room > 0"),
    )
    op.create_table(
        "arrivals",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("started_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("point", sa.Text(), server_default="", nullable=False),
        sa.Column("meeting", sa.Text(), server_default="", nullable=False),
        sa.Column("data", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "item", name=op.f("arrivals_key")),
    )
    op.create_index(
        "arrivals_by_point", "arrivals", ["tenant_id", "point", "meeting"], unique=False
    )
