"""The search index, which engines fill, and the rights of roles."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), autoincrement=False, nullable=False)


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def upgrade() -> None:
    op.add_column("units", sa.Column("rights", sa.JSON(), server_default="[]", nullable=False))
    by_bytes = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "search_terms",
        _key("tenant_id"),
        _key("number"),
        sa.Column("term", by_bytes, nullable=False),
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "term", name=op.f("search_terms_key")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "search_terms_by_term", "search_terms", ["tenant_id", "block", "term", "number"]
    )
    op.create_table(
        "search_entries",
        _key("tenant_id"),
        _key("number"),
        _number("sequence"),
        _number("digest"),
        sa.PrimaryKeyConstraint("tenant_id", "number", name=op.f("search_entries_key")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_marks",
        _key("tenant_id"),
        _number("ended_before"),
        sa.PrimaryKeyConstraint("tenant_id", name=op.f("search_marks_key")),
    )
