"""Every table travels in a backup and in a tenant's archive, or is left out for a reason."""

import io

from sqlalchemy import JSON, insert, inspect, select

from marina.store.archive import Kind, Reader
from marina.store.backup import header_for, restore_backup, write_backup
from marina.store.connect import open_database
from marina.store.jobs import Stage, begin_job
from marina.store.migrate import all_tables, migrate
from marina.store.secrets import Vault
from marina.store.transfer import Loader, export_tenant

IN_NO_ARCHIVE = {
    "describe the running deployment": {"alembic_version", "fleet_events", "installation", "nodes"},
    "count only the present hour": {"mail_counts"},
    "only mark work as new": {"handovers"},
    "end with a login": {"logins", "operator_sessions", "visits"},
    "hold a consent that may since have been withdrawn": {"comparisons"},
    "are built again from the specifications": {"packed_models"},
    "are built again from the cases": {
        *("search_entries", "search_marks", "search_terms"),
        *("report_entries", "report_facts", "report_totals"),
    },
}
ONLY_IN_A_BACKUP = {
    "belong to the deployment": {
        *("audit", "deployment", "engines", "jobs", "reference_models", "routers", "usage_marks")
    },
    "belong to the deployment, and bar their tenants' export": {
        *("attached_announcements", "attached_cases", "attached_engines")
    },
    "go in the archive's header": {"tenants"},
}
VAULT = Vault("a key")


def sample(column):
    if column.info.get("sealed", column.name == "secret"):
        return ""
    if isinstance(column.type, JSON):
        return {"name": column.name}
    return {int: 1, bool: True, str: column.name, bytes: b"\0\xff"}[column.type.python_type]


def fill(connection):
    """Puts one row in every table. Returns the names of the tables that the migrations made."""
    migrate(connection)
    for table in all_tables().sorted_tables:
        if not connection.execute(select(table)).first():
            connection.execute(insert(table).values({one: sample(one) for one in table.c}))
    return set(inspect(connection).get_table_names())


def rows(connection):
    tables = all_tables().tables.items()
    found = {name: connection.execute(select(table)).all() for name, table in tables}
    return {name: listed for name, listed in found.items() if listed}


def import_rows(connection, file):
    migrate(connection)
    connection.execute(insert(all_tables().tables["tenants"]).values(id=1, name="e", settings={}))
    begin_job(connection, 1, Stage.LOADING, 0)
    loader = Loader(1, VAULT, VAULT)
    for frame in Reader(file, Kind.TENANT):
        loader.load(connection, frame.table, loader.translate(frame))
    return set(+loader.loaded)


async def test_every_table_travels_or_is_left_out_on_purpose(tmp_path):
    source, restored, imported = (open_database(f"sqlite:///{tmp_path}/{one}") for one in "abc")
    backup, export = io.BytesIO(), io.BytesIO()
    backed_up = await source.write(fill) - set().union(*IN_NO_ARCHIVE.values())
    exported = backed_up - set().union(*ONLY_IN_A_BACKUP.values())

    await source.snapshot(
        lambda c: write_backup(c, backup, header_for(c, Kind.BACKUP, {}), lambda *_: None)
    )
    await source.snapshot(export_tenant, 1, VAULT, export, VAULT, "")
    await restored.write(restore_backup, Reader(io.BytesIO(backup.getvalue()), Kind.BACKUP), int)
    loaded = await imported.write(import_rows, io.BytesIO(export.getvalue()))
    before, after_restore, after_import = [
        await one.read(rows) for one in (source, restored, imported)
    ]
    for database in (source, restored, imported):
        await database.close()

    assert set(after_restore) - {"installation"} == backed_up
    for name in backed_up - {"engines", "routers"}:  # a restore forgets their processes
        assert after_restore[name] == before[name], name
    assert loaded == exported
    for name in exported - {"cases"}:  # they wait for an engine
        assert after_import[name] == before[name], name
