"""Turns a step of the kernel into the rows that store it."""

from marina.core.automation.codelets import WAITING
from marina.core.automation.messages import unique_among
from marina.core.events import IncidentRaised, IncidentResolved
from marina.core.items import UNFINISHED, Item
from marina.core.kernel import Outcome
from marina.core.model import Specification
from marina.core.views import ENDED, Incident
from marina.store import commits
from marina.store.commits import Write
from marina.store.steps import ROW_BYTES
from marina.store.tenants import WHOLE_TENANT, all_versions
from marina_engine.cache import LiveCase


def case_row(live: LiveCase, engine_id: int, head: bytes, new: bool = False) -> Write:
    case = live.case
    return commits.ADD_CASE if new else commits.PUT_CASE, (
        live.tenant_id, live.number, engine_id, live.local_id, live.specification_id,
        str(case.state), case.reference, case.started_at, case.ended_at,
        live.stored_due, live.sequence, head, case.due_at,
    )  # fmt: skip


def outcome_rows(
    live: LiveCase, specification: Specification, engine_id: int, outcome: Outcome, new: bool
) -> tuple[list[Write], int]:
    """Returns the writes for an outcome, and the bytes by which the snapshot has grown."""
    tenant_id, number, sizes = live.tenant_id, live.number, live.part_sizes
    growth = 0
    writes: list[Write] = []
    for part, body in outcome.parts.items():
        if part in sizes:
            growth -= ROW_BYTES + sizes[part]
        if body is None:
            sizes.pop(part, None)
            writes.append((commits.DROP_PART, (tenant_id, number, part)))
            continue
        sizes[part] = size = len(body)
        growth += ROW_BYTES + size
        if part:
            writes.append((commits.PUT_PART, (tenant_id, number, part, body)))
        else:
            writes.append(case_row(live, engine_id, body, new))
    for before, after in outcome.items:
        before = before if before and before.status in UNFINISHED else None
        after = after if after and after.status in UNFINISHED else None
        if before or after:
            _index_item(live, before, after, writes)
    for event in outcome.events:
        if type(event) is IncidentRaised:
            writes.append(_incident_row(live, event.incident))
        elif type(event) is IncidentResolved:
            writes.append((commits.DROP_INCIDENT, (tenant_id, number, event.incident.serial)))
    ended = live.case.state in ENDED
    if new or ended:
        total = all_versions(specification.identifier or specification.uri)
        for scope in (WHOLE_TENANT, live.specification_id, total):
            writes.append((commits.COUNT_CASES, (tenant_id, scope, new - ended, int(new))))
    return writes, growth


def migration_rows(live: LiveCase, previous_id: int, sequence: int) -> list[Write]:
    """For a case that has moved to `live.specification_id` at the event with this sequence.

    It counts as a launch there, so that a version that is unloaded meanwhile is barred.
    """
    tenant_id, number = live.tenant_id, live.number
    return [
        (commits.ADD_VERSION, (tenant_id, number, sequence, previous_id, live.specification_id)),
        (commits.COUNT_CASES, (tenant_id, previous_id, -1, 0)),
        (commits.COUNT_CASES, (tenant_id, live.specification_id, 1, 1)),
        *(_incident_row(live, one) for one in live.case.incidents.values()),  # tasks have new ids
    ]


def reference_rows(live: LiveCase, specification: Specification, moved: bool) -> list[Write]:
    """For a case with a reference that has been launched, has ended or has changed its version."""
    key, model = (live.tenant_id, live.number), unique_among(specification)
    if model and live.case.state not in ENDED:
        return [(commits.PUT_REFERENCE, (*key, model, live.case.reference))]
    return [(commits.DROP_REFERENCE, key)] if model or moved else []


def _incident_row(live: LiveCase, one: Incident) -> Write:
    row = (live.tenant_id, live.number, one.serial, one.at, one.message, one.task, one.item)
    return commits.PUT_INCIDENT, row


def _index_item(
    live: LiveCase, before: Item | None, after: Item | None, writes: list[Write]
) -> None:
    tenant_id, number = live.tenant_id, live.number
    # Only free items are ever listed by offer.
    if before:
        for party in before.offered if before.offered and before.is_free else ():
            writes.append((commits.DROP_OFFER, (tenant_id, party, number, before.serial)))
        if not after:
            writes.append((commits.DROP_ITEM, (tenant_id, number, before.serial)))
        if before.awaits or before.holder == WAITING:
            writes.append((commits.DROP_WAIT, (tenant_id, number, before.serial)))
    if after:
        if after.awaits and after.is_waiting:
            wait = (tenant_id, number, after.serial, *after.awaits, after.enabled_at)
            writes.append((commits.PUT_WAIT, wait))
            if after.awaits[1]:
                writes.append((commits.PUT_AWAITED_KEY, wait[:-1]))
        free = after.is_free
        for party in after.offered if free else ():
            writes.append((commits.PUT_OFFER, (tenant_id, party, number, after.serial)))
        row = (
            tenant_id, number, after.serial, live.specification_id,
            after.path, after.net, after.task, str(after.status), after.holder,
            free, bool(after.offered), after.enabled_at, after.due_at,
        )  # fmt: skip
        writes.append((commits.PUT_ITEM, row))
