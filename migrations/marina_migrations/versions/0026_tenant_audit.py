"""An audit log for each tenant."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def _string(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), server_default="", nullable=False)


def upgrade() -> None:
    op.create_table(
        "tenant_audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *map(_number, ("tenant_id", "at", "last_at", "times")),
        *map(_string, ("kind", "actor", "via", "address", "action", "subject")),
        _number("case_number"),
        _string("outcome"),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("fold", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("tenant_audit_key")),
        sqlite_autoincrement=True,
    )
    op.create_index("tenant_audit_by_kind", "tenant_audit", ["tenant_id", "kind", "at", "id"])
    has_case, is_folded = sa.text("case_number > 0"), sa.text("fold IS NOT NULL")
    op.create_index(
        "tenant_audit_by_case",
        "tenant_audit",
        ["tenant_id", "case_number"],
        sqlite_where=has_case,
        postgresql_where=has_case,
    )
    op.create_index(
        "tenant_audit_by_fold",
        "tenant_audit",
        ["tenant_id", "fold"],
        unique=True,
        sqlite_where=is_folded,
        postgresql_where=is_folded,
    )
