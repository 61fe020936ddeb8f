"""The fleet's events, what nodes offer codelets, and open cases over all versions of a model."""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0031"
down_revision = "0030"


def upgrade() -> None:
    op.create_table(
        "fleet_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("subject", sa.Text(), server_default="", nullable=False),
        sa.Column("kind", sa.Text(), server_default="", nullable=False),
        sa.Column("message", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("fleet_events_key")),
        sqlite_autoincrement=True,
    )
    for name in ("pools", "codelets"):
        op.add_column("nodes", sa.Column(name, sa.JSON(), server_default="[]", nullable=False))
    _add_up_versions(op.get_bind())


def _add_up_versions(connection: sa.Connection) -> None:
    """Moves the quota from each version to a row for them all. Unloaded versions count no case."""
    totals = sa.text(
        "SELECT s.tenant_id, s.key, sum(open_cases), sum(launched), max(ceiling)"
        " FROM specifications s JOIN admissions a"
        " ON a.tenant_id = s.tenant_id AND a.specification_id = s.id"
        " GROUP BY s.tenant_id, s.key HAVING max(ceiling) >= 0"
    )
    rows = connection.execute(totals).all()
    op.execute(
        f"UPDATE admissions SET ceiling = {2**62} WHERE specification_id > 0 AND ceiling >= 0"
    )
    add = sa.text(
        "INSERT INTO admissions (tenant_id, specification_id, open_cases, launched, ceiling)"
        " VALUES (:tenant, :scope, :open, :launched, :ceiling)"
    )
    for tenant_id, key, open_cases, launched, ceiling in rows:
        scope = 2**62 + int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
        counts = {"open": int(open_cases), "launched": int(launched), "ceiling": ceiling}
        connection.execute(add, {"tenant": tenant_id, "scope": scope} | counts)
