"""Attached engines, the map of their case ids, and their announcements."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), autoincrement=False, nullable=False)


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), server_default="", nullable=False)


def upgrade() -> None:
    lists = ("moved_urls", "own_specifications", "direct_services")
    op.create_table(
        "attached_engines",
        _key("id"),
        *map(_text, ("state", "url", "account", "secret")),
        _number("owner"),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in lists),
        sa.Column("exclusive", sa.Boolean(), server_default=sa.false(), nullable=False),
        _text("worklist_url"),
        sa.Column("silent", sa.Boolean(), server_default=sa.false(), nullable=False),
        *map(_text, ("problem", "report")),
        sa.PrimaryKeyConstraint("id", name=op.f("attached_engines_key")),
    )
    op.create_table(
        "attached_cases",
        *map(_key, ("tenant_id", "number")),
        _number("engine_id"),
        _text("local_id"),
        _number("specification_id"),
        _text("stage"),
        _number("started_at"),
        *map(_text, ("reference", "observer", "request_id")),
        *map(_number, ("calls", "called_at")),
        sa.PrimaryKeyConstraint("tenant_id", "number", name=op.f("attached_cases_key")),
    )
    op.create_index(
        "attached_cases_by_local_id", "attached_cases", ["engine_id", "local_id"], unique=True
    )
    op.create_index(
        "attached_cases_by_stage", "attached_cases", ["engine_id", "stage", "tenant_id"]
    )
    op.create_table(
        "attached_announcements",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *map(_number, ("tenant_id", "number", "destination_id")),
        _text("form"),
        *map(_number, ("failures", "retry_at")),
        sa.PrimaryKeyConstraint("id", name=op.f("attached_announcements_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "attached_announcements_by_destination", "attached_announcements", ["destination_id", "id"]
    )
    op.create_index(
        "attached_announcements_by_case",
        "attached_announcements",
        ["tenant_id", "number", "destination_id", "retry_at"],
    )
