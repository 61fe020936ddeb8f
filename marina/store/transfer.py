"""Exports and imports one tenant's rows, whatever tables there are.

- A table with a `tenant_id` goes along, unless its `info` says `transient`.
- Its own `id`, if that is counted across tenants, is given anew. A column follows it if it is
  named after the table (`specification_id`), or names the table in `info["refers"]`.
- A column named `secret`, or with `info["sealed"]`, is sealed anew: in the archive with a key
  of its own, and then with the target's.

An import takes many short transactions, so that it holds up nobody. Until it is complete the
tenant is suspended and its cases are on no engine.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from graphlib import TopologicalSorter
from itertools import cycle
from typing import IO, Any

from msgspec import Struct
from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.archive import Kind, Record, Rows, Writer, insert_records, records_of
from marina.store.attached_announcements import attached_announcements
from marina.store.attached_cases import attached_cases
from marina.store.backup import header_for, is_transient, streamed
from marina.store.erasure import tenant_tables
from marina.store.fleet import State, list_engines, read_pins
from marina.store.jobs import Stage, advance_job, begin_job, end_job
from marina.store.overview import set_tenant_state
from marina.store.placement import usable_by
from marina.store.schema import DatabaseNow
from marina.store.secrets import Vault, is_sealed
from marina.store.specifications import add_up_versions
from marina.store.tables import admissions, api_keys, cases, engines, tenants
from marina.store.tenants import TenantSettings, TenantState, add_tenant, read_tenant, revise

_NO_ENGINE = 0
# They name engines of this deployment. A tenant that still uses one is not exported.
_STAYING = (attached_announcements, attached_cases)


class Origin(Struct):
    """What an archive's header says of its tenant."""

    name: str
    created_at: int
    last_case: int
    settings: TenantSettings
    timed_ids_since: int | None = None  # an archive of 0.1.0 has none


class Plan(Struct):
    table: Table
    references: dict[str, str]  # column -> table
    sealed: list[str]


@cache
def plans() -> dict[str, Plan]:
    """Returns how to copy each table, those that are referred to first."""
    carried = (one for one in tenant_tables() if not (is_transient(one) or one in _STAYING))
    tables = {table.name: table for table in carried}
    renumbered = {
        f"{name.removesuffix('s')}_id": name
        for name, table in tables.items()
        if table.autoincrement_column is not None
    }
    found = {}
    for name, table in tables.items():
        refers = {c.name: c.info.get("refers", renumbered.get(c.name)) for c in table.c}
        sealed = [c.name for c in table.c if is_sealed(c)]
        found[name] = Plan(table, {one: other for one, other in refers.items() if other}, sealed)
    order = TopologicalSorter({name: plan.references.values() for name, plan in found.items()})
    return {name: found[name] for name in order.static_order()}


def export_tenant(
    connection: Connection,
    tenant_id: int,
    vault: Vault,
    file: IO[bytes],
    archive_vault: Vault,
    encrypted_key: str,
) -> None:
    """Writes a tenant's archive. Run it as a snapshot. `encrypted_key` is `archive_vault`'s key."""
    own = select(*tenants.c[Origin.__struct_fields__]).where(tenants.c.id == tenant_id)
    about = dict(zip(Origin.__struct_fields__, connection.execute(own).one(), strict=True))
    writer = Writer(file, header_for(connection, Kind.TENANT, about, encrypted_key))
    for name, plan in plans().items():
        table = plan.table
        columns = [one.name for one in table.c if one.name != "tenant_id"]
        query = select(*table.c[tuple(columns)]).where(table.c.tenant_id == tenant_id)
        rows = streamed(connection, query.order_by(*table.primary_key))
        if sealed := [columns.index(one) for one in plan.sealed]:
            rows = (_resealed(row, sealed, vault, archive_vault) for row in rows)
        sum(writer.add(name, columns, rows))
    writer.finish()


def _resealed(row: Sequence[Any], sealed: list[int], old: Vault, new: Vault) -> list[Any]:
    return [
        new.seal(old.unseal(one)) if at in sealed and one else one for at, one in enumerate(row)
    ]


def begin_import(connection: Connection, name: str, origin: Origin, rows: int) -> int:
    tenant_id = add_tenant(connection, name, origin.settings)
    _engines_for(connection, tenant_id)
    history = {
        "created_at": origin.created_at,
        "last_case": origin.last_case,
        "timed_ids_since": DatabaseNow()
        if origin.timed_ids_since is None
        else origin.timed_ids_since,
    }
    this = update(tenants).where(tenants.c.id == tenant_id)
    connection.execute(this.values(state=TenantState.SUSPENDED, **history))
    begin_job(connection, tenant_id, Stage.LOADING, rows)
    return tenant_id


class Loader:
    def __init__(self, tenant_id: int, vault: Vault, archive_vault: Vault | None) -> None:
        """An archive of format 1 has no vault: its secrets are plain."""
        self.tenant_id = tenant_id
        self.loaded: Counter[str] = Counter()
        self.keys_left_out = 0
        self._vault, self._archive_vault = vault, archive_vault
        referred = {name for plan in plans().values() for name in plan.references.values()}
        self._new_ids: dict[str, dict[int, int]] = {name: {} for name in referred}

    def translate(self, frame: Rows) -> list[Record]:
        """Adapts a frame's rows to this deployment, less those that refer to something deleted."""
        plan = plans().get(frame.table)
        records = records_of(frame, plan.table if plan else None)
        assert plan
        fixed = {"tenant_id": self.tenant_id}
        if plan.table is cases:
            fixed |= {"engine_id": _NO_ENGINE, "local_id": 0}
        for record in records:
            record |= fixed
            for name in plan.sealed:
                if record.get(name):
                    record[name] = self._vault.seal(self._unsealed(record[name]))
        return [record for record in records if self._remap_ids(record, plan)]

    def _unsealed(self, value: str) -> str:
        try:
            return self._archive_vault.unseal(value) if self._archive_vault else value
        except (Refusal, ValueError):
            raise Refusal(Cause.INVALID, "The archive's key does not open its secrets.") from None

    def _remap_ids(self, record: Record, plan: Plan) -> bool:
        for name, other in plan.references.items():
            if (record.get(name) or 0) > 0:  # the others mean the same everywhere
                record[name] = self._new_ids[other].get(record[name])
                if record[name] is None:
                    return False
        return True

    def load(self, connection: Connection, name: str, records: list[Record]) -> None:
        table = plans()[name].table
        if name in self._new_ids:
            revise(connection, self.tenant_id)  # or engines would drop what it seems to owe nobody
        self._advance(connection, len(records))
        if table is admissions:
            counted = admissions.c.specification_id.in_(one["specification_id"] for one in records)
            connection.execute(delete(table).where(table.c.tenant_id == self.tenant_id, counted))
        if table is api_keys:
            records = self._unused_keys(connection, records)
        self.loaded[name] += len(records)
        ids = table.autoincrement_column
        old_ids = [record.pop(ids.name) for record in records] if ids is not None else []
        if ids is None or name not in self._new_ids:
            return insert_records(connection, table, records)
        for old, record in zip(old_ids, records, strict=True):
            row = {name: value for name, value in record.items() if value is not None}
            added = connection.execute(insert(table).returning(ids), row)
            self._new_ids[name][old] = added.scalar_one()

    def _unused_keys(self, connection: Connection, records: list[Record]) -> list[Record]:
        """Leaves out API keys that another tenant has here, such as the original of a copy."""
        same = api_keys.c.digest.in_(one["digest"] for one in records)
        removed = select(tenants.c.id).where(tenants.c.state == TenantState.REMOVED)
        connection.execute(delete(api_keys).where(same, api_keys.c.tenant_id.in_(removed)))
        taken = set(connection.scalars(select(api_keys.c.digest).where(same)))
        self.keys_left_out += len(taken)
        return [one for one in records if one["digest"] not in taken]

    def complete(self, connection: Connection) -> None:
        """Ends the loading. From this commit on, an interrupted import is finished, not undone."""
        self._advance(connection, 0)
        add_up_versions(connection, self.tenant_id)
        begin_job(connection, self.tenant_id, Stage.PLACING, self.loaded[cases.name])

    def _advance(self, connection: Connection, rows: int) -> None:
        if not advance_job(connection, self.tenant_id, Stage.LOADING, rows):
            raise Refusal(Cause.CONFLICT, "The tenant was removed while it was being imported.")


def _engines_for(connection: Connection, tenant_id: int) -> frozenset[int]:
    serving = [one.id for one in list_engines(connection) if one.state is State.SERVING]
    if usable := usable_by(tenant_id, serving, read_pins(connection)):
        return usable
    raise Refusal(Cause.UNAVAILABLE, "No engine is serving that could take the tenant's cases.")


def place_cases(connection: Connection, tenant_id: int, after: int, limit: int) -> int:
    """Deals the next cases out to engines. Gives the last one's number, or 0 if there was none."""
    if not advance_job(connection, tenant_id, Stage.PLACING, 0):
        return 0
    mine = cases.c.tenant_id == tenant_id
    waiting = select(cases.c.number).where(mine, cases.c.number > after)
    waiting = waiting.where(cases.c.engine_id + 0 == _NO_ENGINE).order_by(cases.c.number)
    if not (numbers := connection.scalars(waiting.limit(limit)).all()):
        return 0
    # The row locks keep a drain from ending meanwhile.
    chosen = (
        engines.c.id.in_(_engines_for(connection, tenant_id)),
        engines.c.state == State.SERVING,
    )
    locked = select(engines.c.id, engines.c.last_local).where(*chosen).order_by("id")
    if not (last_local := dict(connection.execute(locked.with_for_update()).all())):
        raise Refusal(Cause.UNAVAILABLE, "The engines changed while cases were being placed.")
    places = []
    for number, engine_id in zip(numbers, cycle(list(last_local))):
        last_local[engine_id] += 1
        places.append({"case": number, "engine_id": engine_id, "local_id": last_local[engine_id]})
    connection.execute(update(cases).where(mine, cases.c.number == bindparam("case")), places)
    for engine_id, last in last_local.items():
        this = update(engines).where(engines.c.id == engine_id)
        connection.execute(this.values(last_local=last, arrivals=engines.c.arrivals + 1))
    advance_job(connection, tenant_id, Stage.PLACING, len(numbers))
    return int(numbers[-1])


def open_imported(connection: Connection, tenant_id: int) -> int:
    """Activates a tenant whose cases have all been placed. Returns the revision."""
    revision = revise(connection, tenant_id)
    if end_job(connection, tenant_id, Stage.PLACING):
        settings = read_tenant(connection, tenant_id).settings
        set_tenant_state(connection, tenant_id, settings.unsuspended_state)
    return revision
