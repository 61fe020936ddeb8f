"""Create the tables of tenants, the fleet and cases."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "deployment",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("placement", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("deployment_key")),
    )
    op.create_table(
        "tenants",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("state", sa.Text(), server_default="", nullable=False),
        sa.Column("revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("created_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("last_case", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("tenants_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "tenants_by_name",
        "tenants",
        ["name"],
        unique=True,
        postgresql_where=sa.text("state <> 'removed'"),
        sqlite_where=sa.text("state <> 'removed'"),
    )
    op.create_index("tenants_by_revision", "tenants", ["revision"], unique=False)
    op.create_table(
        "accounts",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), server_default="", nullable=False),
        sa.Column("documentation", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "name", name=op.f("accounts_key")),
    )
    op.create_table(
        "handles",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("expires_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "digest", name=op.f("handles_key")),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("tenant_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("digest", sa.Text(), server_default="", nullable=False),
        sa.Column("hint", sa.Text(), server_default="", nullable=False),
        sa.Column("read_only", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("expires_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("api_keys_key")),
        sa.UniqueConstraint("digest", name=op.f("api_keys_digest_unique")),
        sqlite_autoincrement=True,
    )
    op.create_index("api_keys_by_tenant", "api_keys", ["tenant_id"], unique=False)
    op.create_table(
        "destinations",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("tenant_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("kind", sa.Text(), server_default="", nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("url", sa.Text(), server_default="", nullable=False),
        sa.Column("secret", sa.Text(), server_default="", nullable=False),
        sa.Column("documentation", sa.Text(), server_default="", nullable=False),
        sa.Column("assignable", sa.Boolean(), server_default=sa.true(), nullable=False),
        sa.Column("events", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("added_from", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("destinations_key")),
        sa.UniqueConstraint(
            "tenant_id", "kind", "name", name=op.f("destinations_tenant_id_kind_name_unique")
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "specifications",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("tenant_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("key", sa.Text(), server_default="", nullable=False),
        sa.Column("identifier", sa.Text(), server_default="", nullable=False),
        sa.Column("uri", sa.Text(), server_default="", nullable=False),
        sa.Column("version", sa.Text(), server_default="", nullable=False),
        sa.Column("name", sa.Text(), server_default="", nullable=False),
        sa.Column("documentation", sa.Text(), server_default="", nullable=False),
        sa.Column("digest", sa.Text(), server_default="", nullable=False),
        sa.Column("position", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("uploaded_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("unloaded_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("verdict", sa.JSON(), nullable=True),
        sa.Column("document", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("specifications_key")),
        sqlite_autoincrement=True,
    )
    op.create_index("specifications_by_tenant", "specifications", ["tenant_id"], unique=False)
    op.create_index(
        "specifications_loaded",
        "specifications",
        ["tenant_id", "key", "version"],
        unique=True,
        postgresql_where=sa.text("unloaded_at = 0"),
        sqlite_where=sa.text("unloaded_at = 0"),
    )
    op.create_table(
        "admissions",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("specification_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("open_cases", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("launched", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("ceiling", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("admitted", sa.Boolean(), server_default=sa.true(), nullable=False),
        sa.CheckConstraint("admitted", name="admissions_within_ceiling"),
        sa.PrimaryKeyConstraint("tenant_id", "specification_id", name=op.f("admissions_key")),
    )
    op.create_table(
        "engines",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("state", sa.Text(), server_default="", nullable=False),
        sa.Column("node", sa.Text(), server_default="", nullable=False),
        sa.Column("address", sa.Text(), server_default="", nullable=False),
        sa.Column("pid", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("epoch", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("holder", sa.Text(), server_default="", nullable=False),
        sa.Column("heartbeat_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("last_local", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("arrivals", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("requests", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("open_cases", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("figures", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("engines_key")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "routers",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("state", sa.Text(), server_default="", nullable=False),
        sa.Column("node", sa.Text(), server_default="", nullable=False),
        sa.Column("address", sa.Text(), server_default="", nullable=False),
        sa.Column("pid", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("heartbeat_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("seen_revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("requests", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("figures", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("routers_key")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "cases",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("engine_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("local_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("specification_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("state", sa.Text(), server_default="", nullable=False),
        sa.Column("reference", sa.Text(), server_default="", nullable=False),
        sa.Column("started_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("ended_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("due", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("sequence", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("head", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", name=op.f("cases_key")),
    )
    op.create_index(
        "cases_by_end",
        "cases",
        ["tenant_id", "state", "ended_at", "number"],
        unique=False,
        postgresql_where=sa.text("ended_at > 0"),
        sqlite_where=sa.text("ended_at > 0"),
    )
    op.create_index(
        "cases_by_reference",
        "cases",
        ["tenant_id", "reference"],
        unique=False,
        postgresql_where=sa.text("reference <> ''"),
        sqlite_where=sa.text("reference <> ''"),
    )
    op.create_index(
        "cases_by_specification",
        "cases",
        ["tenant_id", "specification_id", "state", "number"],
        unique=False,
    )
    op.create_index(
        "cases_by_specification_end",
        "cases",
        ["tenant_id", "specification_id", "state", "ended_at", "number"],
        unique=False,
        postgresql_where=sa.text("ended_at > 0"),
        sqlite_where=sa.text("ended_at > 0"),
    )
    op.create_index(
        "cases_by_specification_start",
        "cases",
        ["tenant_id", "specification_id", "state", "started_at", "number"],
        unique=False,
    )
    op.create_index(
        "cases_by_start",
        "cases",
        ["tenant_id", "state", "started_at", "number"],
        unique=False,
    )
    op.create_index("cases_by_state", "cases", ["tenant_id", "state", "number"], unique=False)
    op.create_index(
        "cases_due",
        "cases",
        ["engine_id", "due"],
        unique=False,
        postgresql_where=sa.text("due > 0"),
        sqlite_where=sa.text("due > 0"),
    )
    op.create_index(
        "cases_open",
        "cases",
        ["engine_id", "tenant_id", "number", "specification_id"],
        unique=False,
        postgresql_where=sa.text("ended_at = 0"),
        sqlite_where=sa.text("ended_at = 0"),
    )
    op.create_table(
        "case_parts",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("part", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "part", name=op.f("case_parts_key")),
    )
    op.create_table(
        "items",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("specification_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("path", sa.Text(), server_default="", nullable=False),
        sa.Column("net", sa.Text(), server_default="", nullable=False),
        sa.Column("task", sa.Text(), server_default="", nullable=False),
        sa.Column("status", sa.Text(), server_default="", nullable=False),
        sa.Column("holder", sa.Text(), server_default="", nullable=False),
        sa.Column("free", sa.Boolean(), nullable=False),
        sa.Column("offered", sa.Boolean(), nullable=False),
        sa.Column("enabled_at", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "serial", name=op.f("items_key")),
    )
    op.create_index(
        "items_fired",
        "items",
        ["tenant_id", "number", "serial"],
        unique=False,
        postgresql_where=sa.text("status = 'Fired'"),
        sqlite_where=sa.text("status = 'Fired'"),
    )
    op.create_index(
        "items_free",
        "items",
        ["tenant_id", "task", "number", "serial"],
        unique=False,
        postgresql_where=sa.text("free"),
        sqlite_where=sa.text("free"),
    )
    op.create_index(
        "items_taken",
        "items",
        ["tenant_id", "holder", "number", "serial"],
        unique=False,
        postgresql_where=sa.text("NOT free"),
        sqlite_where=sa.text("NOT free"),
    )
    op.create_table(
        "offers",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("party", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "party", "number", "serial", name=op.f("offers_key")),
    )
    op.create_table(
        "incidents",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("message", sa.Text(), server_default="", nullable=False),
        sa.Column("task", sa.Text(), server_default="", nullable=False),
        sa.Column("item", sa.Text(), server_default="", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "serial", name=op.f("incidents_key")),
    )
    op.create_table(
        "steps",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("at", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("actor", sa.Text(), server_default="", nullable=False),
        sa.Column("request_id", sa.Text(), server_default="", nullable=False),
        sa.Column("events", sa.LargeBinary(), nullable=False),
        sa.Column("reply", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "sequence", name=op.f("steps_key")),
    )
    op.create_table(
        "outbox",
        sa.Column("tenant_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("destination_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("sequence", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "number", "destination_id", name=op.f("outbox_key")),
    )
    op.execute("INSERT INTO deployment (id) VALUES (1)")
    if op.get_bind().dialect.name == "postgresql":
        # Room on each page lets a case be rewritten without touching its indexes.
        op.execute("ALTER TABLE cases SET (fillfactor = 70, toast_tuple_target = 4000)")
        # These are queues: by default their dead rows would pile up in step with the live ones.
        for table in ("items", "outbox", "admissions"):
            op.execute(f"ALTER TABLE {table} SET (autovacuum_vacuum_scale_factor = 0.02)")
