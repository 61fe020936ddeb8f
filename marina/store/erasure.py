"""Deletes a removed tenant's data, and finished cases that need not be kept, a batch at a time."""

from collections import Counter
from collections.abc import Collection
from functools import cache
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    delete,
    exists,
    literal_column,
    or_,
    select,
    tuple_,
    update,
)

from marina.store.cases import HAS_ENDED, of_case
from marina.store.jobs import Stage, advance_job, begin_job, jobs
from marina.store.launch_files import bind_launch_files
from marina.store.message_table import State, messages
from marina.store.migrate import all_tables
from marina.store.passed_attachments import hand_over
from marina.store.report_index import remove_facts, report_facts
from marina.store.schema import fetch_all
from marina.store.storage import add_bytes, measure
from marina.store.tables import (
    admissions,
    cases,
    engines,
    offers,
    outbox,
    specifications,
    steps,
    tenants,
)
from marina.store.tenants import CLOSED, WHOLE_TENANT, TenantState, revise

Key = tuple[Any, ...]

# A tenant that is neither being imported nor removed.
_IS_SETTLED = (
    tenants.c.state != TenantState.REMOVED,
    ~exists().where(jobs.c.tenant == tenants.c.id),
)


@cache
def tenant_tables() -> list[Table]:
    return [table for table in all_tables().sorted_tables if "tenant_id" in table.c]


def case_tables() -> list[Table]:
    """The tables that erasure and retention change: those with a case's `number`.

    A table that says `info={"erased": {column: value}}` keeps its rows, with those values.
    Offers are left out, because a finished case has none.
    """
    return [table for table in tenant_tables() if "number" in table.c and table is not offers]


def erasable_tables() -> list[Table]:
    """The tables to empty for a removed tenant. Closed admissions stay, to bar a late launch."""
    return [table for table in tenant_tables() if table is not admissions]


def mark_removed(connection: Connection, tenant_id: int) -> int:
    """Frees the name and the pinned engines, and leaves the rest to a job. Returns the revision."""
    revision = revise(connection, tenant_id)
    this = update(tenants).where(tenants.c.id == tenant_id)
    connection.execute(this.values(state=TenantState.REMOVED, settings={}))
    whole = (admissions.c.tenant_id == tenant_id, admissions.c.specification_id == WHOLE_TENANT)
    launched = connection.scalar(select(admissions.c.launched).where(*whole))
    begin_job(connection, tenant_id, Stage.REMOVING, launched or 0)
    # In the order in which engines lock these rows.
    theirs = select(admissions).where(admissions.c.tenant_id == tenant_id)
    connection.execute(theirs.order_by(admissions.c.specification_id).with_for_update())
    connection.execute(
        update(admissions)
        .where(admissions.c.tenant_id == tenant_id)
        .values(ceiling=CLOSED, open_cases=0, launched=0)
    )
    return revision


def erase_cases(connection: Connection, tenant_id: int, after: int, limit: int) -> int:
    """Deletes the next cases with their rows. Returns the last number, or 0 if there was none."""
    following = select(cases.c.number).where(cases.c.tenant_id == tenant_id, cases.c.number > after)
    numbers = list(connection.scalars(following.order_by(cases.c.number).limit(limit)))
    advance_job(connection, tenant_id, Stage.REMOVING, len(numbers))
    delete_cases(connection, tenant_id, numbers)
    return max(numbers, default=0)


def erase_rows(connection: Connection, table: Table, tenant_id: int, after: Key, limit: int) -> Key:
    """Deletes a tenant's next rows of a table. Returns the last key, or () if there was none."""
    key = tuple_(*table.primary_key)
    rest = [table.c.tenant_id == tenant_id, *([key > after] if after else [])]
    following = select(*table.primary_key).where(*rest).order_by(*table.primary_key)
    keys = connection.execute(following.limit(limit)).all()
    if not keys:
        return ()
    connection.execute(delete(table).where(*rest, key <= tuple(keys[-1])))
    return tuple(keys[-1])


def recount_engines(connection: Connection) -> None:
    """Makes every engine count its open cases again, by telling it of arrivals."""
    for engine_id in connection.scalars(select(engines.c.id).order_by("id")).all():
        this = update(engines).where(engines.c.id == engine_id)
        connection.execute(this.values(arrivals=engines.c.arrivals + 1))


def resume_late_writes(connection: Connection) -> None:
    """Restarts the removal of a tenant for which a frozen engine has since committed a step."""
    late = select(tenants.c.id).where(
        tenants.c.state == TenantState.REMOVED,
        exists().where(steps.c.tenant_id == tenants.c.id),
        ~exists().where(jobs.c.tenant == tenants.c.id),
    )
    for tenant_id in connection.scalars(late).all():
        begin_job(connection, tenant_id, Stage.REMOVING, 0)


def list_retentions(connection: Connection) -> dict[int, int]:
    """Returns the days for which finished cases are kept, for each tenant that has set them."""
    days = tenants.c.settings["keep_finished_days"]
    query = select(tenants.c.id, days).where(*_IS_SETTLED)
    return {tenant_id: kept for tenant_id, kept in connection.execute(query) if kept is not None}


class StoredModel(Struct, frozen=True):
    tenant_id: int
    id: int
    digest: str
    position: int


def list_models(connection: Connection) -> list[StoredModel]:
    """Lists the specifications, unloaded ones too, of all tenants that retention applies to."""
    query = select(*specifications.c[StoredModel.__struct_fields__])
    query = query.join(tenants, tenants.c.id == specifications.c.tenant_id).where(*_IS_SETTLED)
    return fetch_all(connection, StoredModel, query)


def expired_cases(
    connection: Connection,
    tenant_id: int,
    state: str,
    after: Key,
    ended_before: int,
    limit: int,
    failing: Collection[int] = (),
    given_up_before: int = 0,
    specification_id: int = 0,
) -> list[Key]:
    """Lists the end and number of the next expired cases that have no undelivered events.

    What a case that ended before `given_up_before` owes the `failing` destinations does not count.
    A message that is kept with a case holds that too, since another case may yet take it.
    """
    counts = or_(outbox.c.destination_id.not_in(failing), cases.c.ended_at >= given_up_before)
    key = (cases.c.ended_at, cases.c.number)
    query = select(*key).where(
        cases.c.tenant_id == tenant_id,
        cases.c.state == state,
        HAS_ENDED,
        cases.c.ended_at < ended_before,
        ~exists().where(of_case(outbox), counts),
        ~exists().where(of_case(messages), messages.c.state.concat("") == State.KEPT),
    )
    if specification_id:
        query = query.where(cases.c.specification_id == specification_id)
    if after:
        query = query.where(cases.c.ended_at >= after[0], tuple_(*key) > after)
    return [tuple(row) for row in connection.execute(query.order_by(*key).limit(limit))]


def count_undelivered(connection: Connection, tenant_id: int, numbers: list[int]) -> Counter[int]:
    """Counts, per destination, how many of these cases have undelivered events for it."""
    theirs = (outbox.c.tenant_id == tenant_id, outbox.c.number.in_(numbers))
    return Counter(connection.scalars(select(outbox.c.destination_id).where(*theirs)))


def delete_cases(connection: Connection, tenant_id: int, numbers: list[int]) -> None:
    bind_launch_files(connection, tenant_id, numbers)
    hand_over(connection, tenant_id, numbers)
    freed = 0
    for table in case_tables():
        if table is report_facts:  # after `cases`, whose locks wait for an engine that is counting
            remove_facts(connection, tenant_id, numbers)
            continue
        for chosen in _of_cases(table, numbers):
            theirs = (table.c.tenant_id == tenant_id, chosen)
            freed += measure(connection, table, *theirs)
            if blanks := table.info.get("erased"):
                connection.execute(update(table).where(*theirs).values(blanks))
                freed -= measure(connection, table, *theirs)
            else:
                connection.execute(delete(table).where(*theirs))
    if freed:
        add_bytes(connection, {tenant_id: -freed})


def _of_cases(table: Table, numbers: list[int]) -> list[ColumnElement[bool]]:
    """Gives conditions that together find these cases' rows, each through an index."""
    number = table.c.number
    if not any(str(one.kwargs.get("sqlite_where")) == "number > 0" for one in table.indexes):
        return [number.in_(numbers)]
    # That index needs its condition spelt out, and SQLite would then prefer it to a list.
    return [(number == one) & (number > literal_column("0")) for one in numbers]
