"""Erases the ended cases that their model, or else their tenant, no longer keeps."""

import asyncio
import logging
from collections import defaultdict

from cachetools import LRUCache
from sqlalchemy import Connection

from marina.core.reader import read_stored
from marina.core.retention import KEEP_DAYS, keep_days
from marina.core.times import DAY
from marina.core.views import ENDED
from marina.runtime.background import now_ms
from marina.store import attachments, erasure, overview
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.cases import DAMAGED
from marina.store.database import Database
from marina.store.destinations import count_dropped_cases
from marina.store.erased_cases import RETENTION, erase_ended
from marina.store.fleet import reported_failures
from marina.store.specifications import read_document
from marina.store.tenants import revise
from marina_management.context import ManagementContext

DELIVERY_DAYS = 7  # for which a failing destination can keep a finished case from being deleted
_CASES_AT_ONCE = 100
# By a file's digest and a specification's position in it, so that each is read once.
_model_days: LRUCache[tuple[str, int], int | None] = LRUCache(200_000)
log = logging.getLogger(__name__)


async def _days_of_model(database: Database, model: erasure.StoredModel) -> int | None:
    key = (model.digest, model.position)
    if key not in _model_days:
        document, days = await database.read(read_document, model.id), None
        if KEEP_DAYS in document:
            days = keep_days((await asyncio.to_thread(read_stored, document))[model.position])
        _model_days[key] = days
    return _model_days[key]


async def _rules(database: Database) -> list[tuple[int, int, int]]:
    """Lists a tenant, a specification or 0 for all, and the days for which its cases are kept."""
    of_tenants = await database.read(erasure.list_retentions)
    of_models: dict[int, dict[int, int | None]] = defaultdict(dict)
    for model in await database.read(erasure.list_models):
        of_models[model.tenant_id][model.id] = await _days_of_model(database, model)
    rules = []
    for tenant_id, own in of_models.items():
        scopes = own if any(own.values()) else {0: None}
        for specification_id, days in scopes.items():
            if (days := days or of_tenants.get(tenant_id)) is not None:
                rules.append((tenant_id, specification_id, days))
    return rules


async def apply_retention(management: ManagementContext) -> None:
    database = management.database
    for tenant_id in await database.read(attachments.tenants_with_unlaunched):
        await database.write(attachments.expire_unlaunched, tenant_id)
    failures = await database.read(reported_failures)
    for tenant_id, specification_id, days in await _rules(database):
        # At least a day, for which a repeated call must still find its first reply.
        before = max(0, now_ms() - max(1, days) * DAY)
        # Marina's own destinations, such as a parent case, have ids below 0 and are never given up.
        failing = {
            one.destination_id
            for one in failures
            if one.tenant_id == tenant_id and one.destination_id > 0
        }
        given_up_before = now_ms() - DELIVERY_DAYS * DAY
        limits = (before, _CASES_AT_ONCE, failing, given_up_before, specification_id)
        for state in (*ENDED, DAMAGED):
            found: list[erasure.Key] = [()]
            while found := await database.read(
                erasure.expired_cases, tenant_id, state, found[-1], *limits
            ):
                await database.write(_delete_expired, tenant_id, [one[1] for one in found])


def _delete_expired(connection: Connection, tenant_id: int, numbers: list[int]) -> None:
    """Deletes cases, and tells the tenant and the operator of any events left undelivered."""
    if owing := erasure.count_undelivered(connection, tenant_id, numbers):
        revise(connection, tenant_id)
        tenant = overview.tenant_names(connection).get(tenant_id)
        for destination in overview.destination_rows(connection, set(owing)):
            name, count = destination.name, owing[destination.id]
            count_dropped_cases(connection, destination.id, count)
            log.warning("%s of %s never got the events of %s expired cases", name, tenant, count)
            details = {destination.kind: name, "cases": count}
            record_audit_entry(
                connection, AuditEntry("Marina", "events.drop", f"tenant/{tenant}", details)
            )
    erase_ended(connection, tenant_id, numbers, RETENTION)
