"""The keys that cases have waited for, phones' tokens, counts of mail, and more counted storage."""

import sqlalchemy as sa
from alembic import op

revision = "0034"
down_revision = "0033"


def upgrade() -> None:
    op.create_table(
        "awaited_keys",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("key", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "serial", name=op.f("awaited_keys_key")),
    )
    op.execute(
        "INSERT INTO awaited_keys"
        " SELECT tenant_id, number, serial, name, key FROM waits WHERE key <> ''"
    )
    op.create_index("awaited_keys_by_key", "awaited_keys", ["tenant_id", "name", "key", "number"])
    op.add_column(
        "messages", sa.Column("any_case", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    op.create_index("messages_by_key_alone", "messages", ["tenant_id", "key"])
    op.add_column("checkouts", sa.Column("tokens", sa.Text(), server_default="", nullable=False))
    refused = sa.text("refusal <> ''")
    op.create_index(
        "checkout_returns_refused",
        "checkout_returns",
        ["tenant_id", "checkout"],
        postgresql_where=refused,
        sqlite_where=refused,
    )
    op.create_table(
        "mail_counts",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("hour", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("recipients", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "kind", name=op.f("mail_counts_key")),
    )
    _count_what_is_stored()


def _count_what_is_stored() -> None:
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    sizes = {
        "checkouts": "length(bundle)",
        "checkout_returns": "length(replay)",
        "drafts": "length(CAST(content AS blob))" if on_sqlite else "octet_length(content)",
    }
    for table, size in sizes.items():
        theirs = f"SELECT sum(100 + {size}) FROM {table} WHERE tenant_id = storage.tenant_id"
        op.execute(f"UPDATE storage SET bytes = bytes + coalesce(({theirs}), 0)")
