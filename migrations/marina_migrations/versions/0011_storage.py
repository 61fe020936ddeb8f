"""Large texts apart from their steps, the bytes that each tenant stores, and a full disk."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column(
        "steps", sa.Column("text_size", sa.BigInteger(), server_default="0", nullable=False)
    )
    op.add_column(
        "engines", sa.Column("disk_full", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_table(
        "texts",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "digest", name=op.f("texts_key")),
    )
    op.create_table(
        "storage",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", name=op.f("storage_key")),
    )
    _count_what_is_stored()
    _give_large_tenants_room()


_DEFAULT_QUOTA = 20 * 2**30


def _count_what_is_stored() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    document = "length(CAST(document AS blob))" if on_sqlite else "octet_length(document)"
    sizes = {
        "cases": "length(head)",
        "case_parts": "length(body)",
        "steps": "length(events) + length(reply)",
        "attachments": "size",
        "specifications": document,
    }
    each = " UNION ALL ".join(
        f"SELECT tenant_id, sum(100 + {size}) AS bytes FROM {table} GROUP BY tenant_id"
        for table, size in sizes.items()
    )
    op.execute(f"INSERT INTO storage SELECT tenant_id, sum(bytes) FROM ({each}) AS t GROUP BY 1")


def _give_large_tenants_room() -> None:
    """The new quota must stop nobody: one that uses over half of it gets twice what it uses."""
    tenants = sa.table("tenants", sa.column("id"), sa.column("settings", sa.JSON))
    storage = sa.table("storage", sa.column("tenant_id"), sa.column("bytes", sa.BigInteger))
    large = sa.select(tenants.c.id, tenants.c.settings, storage.c.bytes).where(
        storage.c.tenant_id == tenants.c.id, storage.c.bytes > _DEFAULT_QUOTA // 2
    )
    for tenant_id, settings, used in op.get_bind().execute(large).all():
        settings["quotas"] = settings.get("quotas", {}) | {"storage_bytes": 2 * used}
        op.execute(tenants.update().where(tenants.c.id == tenant_id).values(settings=settings))
