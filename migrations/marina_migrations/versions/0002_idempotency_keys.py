"""Callers' idempotency keys, and what PostgreSQL's planner must know for searches."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "idempotency_keys",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("request_hash", sa.Text(), server_default="", nullable=False),
        sa.Column("request_id", sa.Text(), server_default="", nullable=False),
        sa.Column("case_numbers", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("status", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("reply", sa.LargeBinary(), nullable=False),
        sa.Column("secret", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "digest", name=op.f("idempotency_keys_key")),
    )
    op.create_index("idempotency_keys_by_age", "idempotency_keys", ["created_at"], unique=False)
    if op.get_context().dialect.name == "postgresql":
        # An old specification has few open cases, however many are open and however many it had.
        op.execute(
            "CREATE STATISTICS cases_kinds (mcv) ON tenant_id, specification_id, state FROM cases"
        )
