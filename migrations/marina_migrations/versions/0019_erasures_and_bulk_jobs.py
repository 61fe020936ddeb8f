"""Records of erasures, the cases that a kept reply is about, and jobs on many cases."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), autoincrement=False, nullable=False)


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def _string(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), server_default="", nullable=False)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)


def upgrade() -> None:
    op.create_table(
        "erasures",
        *map(_key, ("tenant_id", "case_number")),
        _number("at"),
        _string("actor"),
        sa.PrimaryKeyConstraint("tenant_id", "case_number", name=op.f("erasures_key")),
    )
    op.create_index("erasures_by_time", "erasures", ["tenant_id", "at", "case_number"])

    op.add_column("idempotency_keys", _number("about"))
    op.add_column("idempotency_keys", _string("about_several"))
    by_case = ["tenant_id", "about", "created_at"]
    _partial_index("idempotency_keys_by_case", "idempotency_keys", by_case, "about <> 0")

    op.create_table(
        "bulk_jobs",
        *map(_key, ("tenant_id", "id")),
        *map(_string, ("token", "action", "options", "actor", "holder", "state")),
        *map(_number, ("total", "done", "skipped", "failed", "created_at", "ended_at")),
        _string("runner"),
        _number("leased_until"),
        sa.PrimaryKeyConstraint("tenant_id", "id", name=op.f("bulk_jobs_key")),
    )
    op.create_index("bulk_jobs_by_token", "bulk_jobs", ["tenant_id", "token"])
    op.create_index("bulk_jobs_by_age", "bulk_jobs", ["created_at"])
    is_active = "state IN ('running', 'cancelling')"
    _partial_index("bulk_jobs_active", "bulk_jobs", ["tenant_id", "id"], is_active)
    op.create_table(
        "bulk_results",
        *map(_key, ("tenant_id", "number", "job")),
        *map(_string, ("outcome", "message")),
        sa.PrimaryKeyConstraint("tenant_id", "number", "job", name=op.f("bulk_results_key")),
    )
    by_outcome = ["tenant_id", "job", "outcome", "number"]
    op.create_index("bulk_results_by_outcome", "bulk_results", by_outcome)
