"""The map between tenants' case numbers and the ids on attached engines.

Such a case also has a row in `cases`, with a snapshot that holds nothing while it runs. That row
keeps its number taken, counts against quotas and puts it in every list.
"""

from collections import defaultdict
from collections.abc import Collection
from enum import StrEnum

from msgspec import Struct, convert
from msgspec.structs import asdict, astuple, replace
from sqlalchemy import (
    ColumnElement,
    Connection,
    Index,
    Table,
    and_,
    bindparam,
    case,
    delete,
    func,
    insert,
    select,
    update,
)

from marina.core.kernel import Case, save_case
from marina.core.refusals import Cause, Refusal
from marina.core.views import ENDED, CaseState
from marina.store.attached_engines import (
    attached_engines,
    change_attached,
    lock_attached,
    next_local_id,
    set_tenant_attached,
    tenants_of,
)
from marina.store.cases import HAS_ENDED, IS_OPEN, locate_case
from marina.store.erased_cases import find_erasures
from marina.store.fleet import State
from marina.store.schema import DatabaseNow, fetch_all, key, number, string, tenant_table, upsert
from marina.store.search import ItemRow
from marina.store.search_index import Entry, search_entries, write_entries
from marina.store.specifications import count_cases, launch_refusal
from marina.store.storage import add_bytes, measure
from marina.store.tables import cases, items
from marina.store.tenants import next_revision, reserve_case_numbers

UNSETTLED_MS = 60_000  # after which a call that was never answered is taken to be over

attached_cases = tenant_table(
    "attached_cases",
    key("number"),
    number("engine_id"),
    string("local_id"),
    number("specification_id"),
    string("stage"),
    number("started_at"),
    string("reference"),
    string("observer"),
    string("request_id"),  # of its launch
    number("calls"),  # that may change it and are under way
    number("called_at"),
    Index("attached_cases_by_local_id", "engine_id", "local_id", unique=True),
    Index("attached_cases_by_stage", "engine_id", "stage", "tenant_id"),
    # The row stays, or a late announcement would be taken for a new case.
    info={"erased": {"stage": "erased", "reference": "", "observer": ""}},
)


class Stage(StrEnum):
    LAUNCHING = "launching"  # the launch may or may not have arrived
    UNSTARTED = "unstarted"  # it was refused, or has never shown up
    RUNNING = "running"
    ENDED = "ended"
    MOVING = "moving"  # to one of Marina's engines. Calls wait.
    MOVED = "moved"  # the original's last announcements may be under way
    DISCARDED = "discarded"  # the original is being cancelled, which nobody may hear of
    ERASED = "erased"


LIVE = (Stage.LAUNCHING, Stage.RUNNING)
OPEN = (*LIVE, Stage.MOVING)


class AttachedCase(Struct, frozen=True, gc=False):
    tenant_id: int
    number: int
    engine_id: int
    local_id: str
    specification_id: int
    stage: Stage
    started_at: int
    reference: str = ""
    observer: str = ""
    request_id: str = ""


_COLUMNS = attached_cases.c[AttachedCase.__struct_fields__]
_BY_NUMBER = and_(
    attached_cases.c.tenant_id == bindparam("tenant"), attached_cases.c.number == bindparam("case")
)
_FIND = select(*_COLUMNS).where(_BY_NUMBER)
_FIND_LOCAL = select(*_COLUMNS).where(
    attached_cases.c.engine_id == bindparam("engine"),
    attached_cases.c.local_id == bindparam("local"),
)
_IS_SETTLED = attached_cases.c.called_at < DatabaseNow() - UNSETTLED_MS
_IS_IDLE = (attached_cases.c.calls == 0) | _IS_SETTLED
_BEGIN_CALL = (
    update(attached_cases)
    .where(_BY_NUMBER, attached_cases.c.stage.in_([one.value for one in LIVE]))
    .values(calls=case((_IS_SETTLED, 1), else_=attached_cases.c.calls + 1), called_at=DatabaseNow())
)
_END_CALL = (
    update(attached_cases)
    .where(_BY_NUMBER, attached_cases.c.calls > 0)
    .values(calls=attached_cases.c.calls - 1)
)


def _of(table: Table, one: AttachedCase) -> ColumnElement[bool]:
    return and_(table.c.tenant_id == one.tenant_id, table.c.number == one.number)


def _case(row: object) -> AttachedCase:
    return convert(row, AttachedCase, from_attributes=True)


def find_by_number(connection: Connection, tenant_id: int, number: int) -> AttachedCase | None:
    row = connection.execute(_FIND, {"tenant": tenant_id, "case": number}).first()
    return _case(row) if row else None


def find_by_local_id(connection: Connection, engine_id: int, local_id: str) -> AttachedCase | None:
    row = connection.execute(_FIND_LOCAL, {"engine": engine_id, "local": local_id}).first()
    return _case(row) if row else None


def cases_at(
    connection: Connection, engine_id: int, stages: Collection[Stage], tenant_id: int = 0
) -> dict[str, AttachedCase]:
    """Returns an engine's cases at these stages by local id: all, or one tenant's."""
    query = select(*_COLUMNS).where(
        attached_cases.c.engine_id == engine_id, attached_cases.c.stage.in_(stages)
    )
    if tenant_id:
        query = query.where(attached_cases.c.tenant_id == tenant_id)
    return {one.local_id: one for one in fetch_all(connection, AttachedCase, query)}


def set_stage(connection: Connection, one: AttachedCase, new: Stage, *old: Stage) -> bool:
    """Changes the stage if it is one of `old`, and returns whether it did."""
    this = update(attached_cases).where(_of(attached_cases, one), attached_cases.c.stage.in_(old))
    return connection.execute(this.values(stage=new)).rowcount > 0


def _head(one: AttachedCase, state: CaseState, ended_at: int = 0, output: str = "") -> bytes:
    blank = Case()
    blank.state, blank.serial, blank.reference = state, 1, one.reference
    blank.started_at, blank.ended_at = one.started_at, ended_at
    blank.data, blank.output = output or "<data/>", output or None
    return save_case(blank)[0]


def _count(connection: Connection, one: AttachedCase, opened: int, launched: int) -> None:
    count_cases(connection, one.tenant_id, one.specification_id, opened, launched)


def _add_row(connection: Connection, one: AttachedCase, admit: bool = False) -> bool:
    """Adds the row in `cases`, unless its number is taken. With `admit`, quotas apply."""
    local_id = int(one.local_id) if one.local_id.isdecimal() and len(one.local_id) < 19 else 0
    values = {name: value for name, value in asdict(one).items() if name in cases.c}
    values |= {"local_id": local_id, "state": "running", "head": _head(one, CaseState.RUNNING)}
    if not connection.execute(
        upsert(connection.dialect.name, cases)
        .values(values)
        .on_conflict_do_nothing()
        .returning(cases.c.number)
    ).first():
        return False
    if admit:
        _count(connection, one, 0, 0)  # takes the locks
        if refusal := launch_refusal(connection, one.tenant_id, one.specification_id):
            raise refusal
    _count(connection, one, 1, 1)
    add_bytes(connection, {one.tenant_id: measure(connection, cases, _of(cases, one))})
    return True


def remove_row(connection: Connection, one: AttachedCase) -> None:
    """Removes the row in `cases`, as if the case had never been launched."""
    here = (_of(cases, one), cases.c.engine_id == one.engine_id)
    size = measure(connection, cases, *here)
    for ended_at in connection.scalars(delete(cases).where(*here).returning(cases.c.ended_at)):
        connection.execute(delete(items).where(_of(items, one)))
        _count(connection, one, 0 if ended_at else -1, -1)
        add_bytes(connection, {one.tenant_id: -size})


def begin_launch(connection: Connection, one: AttachedCase) -> AttachedCase | None:
    """Records a launch before it is sent, with a new local id if it has none.

    Returns None if its number is in use.
    """
    if lock_attached(connection, one.engine_id) is not State.SERVING:
        raise Refusal(Cause.UNAVAILABLE, f"Engine {one.engine_id} is draining. Try again.")
    one = replace(one, local_id=one.local_id or str(next_local_id(connection, one.engine_id)))
    if (
        find_by_number(connection, one.tenant_id, one.number)
        or find_by_local_id(connection, one.engine_id, one.local_id)
        or not _add_row(connection, one, admit=True)
    ):
        return None
    connection.execute(insert(attached_cases).values(asdict(one)))
    return one


def undo_launch(connection: Connection, one: AttachedCase, forget: bool) -> None:
    """Frees a launch's quota. Unless `forget`, its local id is never used again."""
    if set_stage(connection, one, Stage.UNSTARTED, Stage.LAUNCHING):
        remove_row(connection, one)
        if forget:
            connection.execute(delete(attached_cases).where(_of(attached_cases, one)))


def record_running(connection: Connection, found: list[AttachedCase]) -> list[AttachedCase]:
    """Records cases that were found running on one engine, and returns them as they are known.

    A new one keeps its `number` if that is free. No quota applies, since they exist already.
    """
    if not found or lock_attached(connection, found[0].engine_id) is State.REMOVED:
        return []
    recorded = []
    for one in found:
        if known := find_by_local_id(connection, one.engine_id, one.local_id):
            if known.stage in (Stage.UNSTARTED, Stage.ENDED):  # it was late, or away
                remove_row(connection, known)
                if _add_row(connection, known):
                    set_stage(connection, known, Stage.RUNNING, known.stage)
            recorded.append(known)
            continue
        while (
            not one.number
            or find_by_number(connection, one.tenant_id, one.number)
            or find_erasures(connection, one.tenant_id, [one.number])
            or not _add_row(connection, one)
        ):
            (spare,) = reserve_case_numbers(connection, one.tenant_id, 1)
            one = replace(one, number=spare)
        connection.execute(insert(attached_cases).values(asdict(one)))
        recorded.append(one)
    return recorded


def record_end(
    connection: Connection, one: AttachedCase, state: CaseState, output: str = ""
) -> None:
    """Ends a case. An announcement that comes later may still correct its state and output."""
    assert state in ENDED
    was_open = set_stage(connection, one, Stage.ENDED, *LIVE)
    here = (_of(cases, one), cases.c.engine_id == one.engine_id)
    if not was_open and (
        not output or connection.scalar(select(IS_OPEN).where(*here)) is not False
    ):
        return
    now = connection.execute(select(DatabaseNow())).scalar_one()
    before = measure(connection, cases, *here)
    ended = {"state": state.value, "ended_at": now, "head": _head(one, state, now, output)}
    connection.execute(update(cases).where(*here).values(ended))
    if was_open:
        connection.execute(delete(items).where(_of(items, one)))
        _count(connection, one, -1, 0)
    add_bytes(connection, {one.tenant_id: measure(connection, cases, *here) - before})


def begin_call(connection: Connection, one: AttachedCase) -> bool:
    """Keeps a case from moving until `end_call`. Returns whether it is still there."""
    this = {"tenant": one.tenant_id, "case": one.number}
    return connection.execute(_BEGIN_CALL, this).rowcount > 0


def end_call(connection: Connection, one: AttachedCase) -> None:
    connection.execute(_END_CALL, {"tenant": one.tenant_id, "case": one.number})


def begin_move(connection: Connection, one: AttachedCase) -> bool:
    """Makes further calls wait, if the engine is still draining."""
    is_draining = lock_attached(connection, one.engine_id) is State.DRAINING
    return is_draining and set_stage(connection, one, Stage.MOVING, Stage.RUNNING)


def is_idle(connection: Connection, one: AttachedCase) -> bool:
    return bool(connection.scalar(select(_IS_IDLE).where(_of(attached_cases, one))))


def end_move(connection: Connection, one: AttachedCase) -> None:
    """Settles a move, however far it came. Taking the number back bars an adoption that is late."""
    lock_attached(connection, one.engine_id)
    known = find_by_number(connection, one.tenant_id, one.number)
    if known and known.stage is Stage.MOVING:
        _add_row(connection, one)
        place = locate_case(connection, one.tenant_id, one.number)
        stays = place and place.engine_id == one.engine_id
        set_stage(connection, one, Stage.RUNNING if stays else Stage.MOVED, Stage.MOVING)


def replace_items(
    connection: Connection, tenant_id: int, engine_id: int, listed: list[ItemRow]
) -> None:
    """Makes the index of items agree with what an engine has listed for a tenant."""
    lock_attached(connection, engine_id)
    live = select(attached_cases.c.number).where(
        attached_cases.c.engine_id == engine_id,
        attached_cases.c.stage.in_(LIVE),
        attached_cases.c.tenant_id == tenant_id,
    )
    wanted: dict[int, set[tuple[object, ...]]] = {one: set() for one in connection.scalars(live)}
    for row in listed:
        if row.number in wanted:
            wanted[row.number].add(astuple(row))
    names, mine = ItemRow.__struct_fields__, items.c.tenant_id == tenant_id
    present = defaultdict(set)
    for stored in connection.execute(select(*items.c[names]).where(mine, items.c.number.in_(live))):
        present[stored.number].add(tuple(stored))
    changed = [one for one, rows in wanted.items() if rows != present[one]]
    if stale := [{"case": one} for one in changed if present[one]]:
        connection.execute(delete(items).where(mine, items.c.number == bindparam("case")), stale)
    if new := [dict(zip(names, row, strict=True)) for one in changed for row in wanted[one]]:
        connection.execute(insert(items).values(tenant_id=tenant_id, offered=False), new)


def last_calls(connection: Connection, engine_id: int) -> dict[str, int]:
    """Returns when each running case was last called, by local id, unless a call is under way."""
    query = select(attached_cases.c.local_id, attached_cases.c.called_at).where(
        attached_cases.c.engine_id == engine_id, attached_cases.c.stage == Stage.RUNNING, _IS_IDLE
    )
    return dict(connection.execute(query).all())


def with_digests(
    connection: Connection, engine_id: int, local_ids: list[str]
) -> list[tuple[AttachedCase, int | None]]:
    """Returns these cases, each with the digest of what the search index has of it."""
    indexed = select(search_entries.c.digest).where(
        search_entries.c.tenant_id == attached_cases.c.tenant_id,
        search_entries.c.number == attached_cases.c.number,
    )
    query = select(*_COLUMNS, indexed.scalar_subquery().label("digest")).where(
        attached_cases.c.engine_id == engine_id, attached_cases.c.local_id.in_(local_ids)
    )
    return [(_case(row), row.digest) for row in connection.execute(query)]


def replace_entries(
    connection: Connection, entries: dict[AttachedCase, Entry], stage: Stage
) -> None:
    """Puts cases in the search index, if they are still at this stage."""
    for one, entry in entries.items():
        if set_stage(connection, one, stage, stage):  # for its lock
            # Such a case has no steps, so no sequence would show the new entry to be later.
            connection.execute(delete(search_entries).where(_of(search_entries, one)))
            write_entries(connection, {(one.tenant_id, one.number): entry})


def count_unreported(
    connection: Connection, tenant_id: int, versions: tuple[int, ...] | None, start: int, end: int
) -> int:
    """Counts the cases that were open on attached engines in a period, and have not moved."""
    used = select(attached_cases.c.engine_id).where(attached_cases.c.tenant_id == tenant_id)
    engine_ids = connection.scalars(
        select(attached_engines.c.id).where(
            (attached_engines.c.owner == tenant_id) | attached_engines.c.id.in_(used)
        )
    ).all()
    if not engine_ids:
        return 0
    there = select(func.count()).where(
        cases.c.tenant_id == tenant_id, cases.c.engine_id.in_(engine_ids), cases.c.started_at < end
    )
    if versions is not None:
        there = there.where(cases.c.specification_id.in_(versions))
    ended = (HAS_ENDED, cases.c.state.in_([one.value for one in ENDED]), cases.c.ended_at >= start)
    return sum(connection.scalar(there.where(*part)) or 0 for part in (ended, (IS_OPEN,)))


def end_drain(connection: Connection, engine_id: int) -> int:
    """Detaches an engine, unless its drain has been called off. Returns the revision."""
    revision = next_revision(connection)
    if lock_attached(connection, engine_id) is not State.DRAINING:
        return revision
    return revision if cases_at(connection, engine_id, OPEN) else detach(connection, engine_id)


def detach(connection: Connection, engine_id: int, tenant_id: int = 0, problem: str = "") -> int:
    """Forgets an engine, or one tenant's use of it. Cases that are open there count as cancelled.

    Returns the revision.
    """
    revision = next_revision(connection)
    lock_attached(connection, engine_id)
    for one in cases_at(connection, engine_id, [Stage.MOVING], tenant_id).values():
        end_move(connection, one)
    for one in cases_at(connection, engine_id, LIVE, tenant_id).values():
        record_end(connection, one, CaseState.CANCELLED)
    for user in [tenant_id] if tenant_id else tenants_of(connection, engine_id):
        theirs = (attached_cases.c.engine_id == engine_id, attached_cases.c.tenant_id == user)
        connection.execute(delete(attached_cases).where(*theirs))
        set_tenant_attached(connection, engine_id, user, False)
    if not tenant_id:
        gone = {"state": State.REMOVED, "secret": "", "problem": problem}
        revision = change_attached(connection, engine_id, **gone)
    return revision
