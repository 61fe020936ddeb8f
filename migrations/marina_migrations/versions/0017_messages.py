"""Messages, the items that wait for them, and references that must be unique."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), autoincrement=False, nullable=False)


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def _string(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text(), server_default="", nullable=False)


def upgrade() -> None:
    op.create_table(
        "waits",
        *map(_key, ("tenant_id", "number", "serial")),
        *map(_string, ("name", "key")),
        _number("since"),
        sa.PrimaryKeyConstraint("tenant_id", "number", "serial", name=op.f("waits_key")),
    )
    op.create_index("waits_by_key", "waits", ["tenant_id", "name", "key", "number", "serial"])
    op.create_table(
        "open_references",
        *map(_key, ("tenant_id", "number")),
        *map(_string, ("model", "reference")),
        sa.PrimaryKeyConstraint("tenant_id", "number", name=op.f("open_references_key")),
    )
    op.create_index(
        "open_references_once", "open_references", ["tenant_id", "model", "reference"], unique=True
    )
    op.create_table(
        "messages",
        _key("tenant_id"),
        sa.Column("id", sa.Text(), nullable=False),
        *map(_string, ("name", "key", "data")),
        sa.Column("broadcast", sa.Boolean(), server_default=sa.false(), nullable=False),
        *map(_string, ("state", "actor", "sender")),
        *map(_number, ("sent_at", "expires_at", "check_at", "number", "serial")),
        _number("specification_id"),
        _string("cause"),
        sa.PrimaryKeyConstraint("tenant_id", "id", name=op.f("messages_key")),
    )
    op.create_index("messages_by_key", "messages", ["tenant_id", "state", "name", "key", "sent_at"])
    op.create_index("messages_by_time", "messages", ["tenant_id", "state", "sent_at", "id"])
    op.create_index("messages_by_check", "messages", ["check_at"])
    op.create_index("messages_by_case", "messages", ["tenant_id", "number"])
