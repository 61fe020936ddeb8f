"""The facts and totals of reports, which engines fill, and the tenants that compare theirs."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), autoincrement=False, nullable=False)


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def _text(name: str, default: str | None = None) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), server_default=default, nullable=False)


def upgrade() -> None:
    op.create_table(
        "report_facts",
        *map(_key, ("tenant_id", "number", "sequence")),
        _text("kind"),
        _text("name", ""),
        *map(_number, ("specification_id", "at", "took", "due", "late")),
        sa.PrimaryKeyConstraint(
            "tenant_id", "number", "sequence", "kind", name=op.f("report_facts_key")
        ),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "report_facts_by_name", "report_facts", ["tenant_id", "kind", "name", "at", "number"]
    )
    op.create_table(
        "report_totals",
        _key("tenant_id"),
        _text("kind"),
        *map(_key, ("span", "since", "specification_id")),
        _text("name"),
        *map(_number, ("size", "took", "due", "late")),
        sa.PrimaryKeyConstraint(
            *("tenant_id", "kind", "span", "since", "specification_id", "name"),
            name=op.f("report_totals_key"),
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "report_entries",
        *map(_key, ("tenant_id", "number")),
        _number("sequence"),
        _text("progress", ""),
        sa.PrimaryKeyConstraint("tenant_id", "number", name=op.f("report_entries_key")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "comparisons",
        _key("tenant_id"),
        _text("reference"),
        _text("model", ""),
        sa.PrimaryKeyConstraint("tenant_id", "reference", name=op.f("comparisons_key")),
    )
    op.execute("DELETE FROM search_marks")  # so that engines go through all cases again
