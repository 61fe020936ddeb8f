"""When open work items and cases are due."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    for table, last, where in (
        ("items", ["number", "serial"], "due_at > 0"),
        ("cases", ["number"], "due_at > 0 AND ended_at = 0"),
    ):
        column = sa.Column("due_at", sa.BigInteger(), server_default="0", nullable=False)
        op.add_column(table, column)
        op.create_index(
            f"{table}_by_due_at",
            table,
            ["tenant_id", "due_at", *last],
            postgresql_where=sa.text(where),
            sqlite_where=sa.text(where),
        )
