"""Deletes the entries of tenants' audit logs that are too old, or too many."""

from marina.core.times import DAY
from marina.runtime.background import now_ms
from marina.store import audit_search
from marina.store.audit import Kind
from marina.store.database import Database

_ROWS_AT_ONCE = 5000


async def trim_audit_logs(database: Database, most: int = audit_search.MOST_OF_A_KIND) -> None:
    for tenant_id, days in (await database.read(audit_search.list_audit_retentions)).items():
        before = now_ms() - days * DAY
        for kind in Kind:
            log = (tenant_id, kind)
            due = await database.read(audit_search.has_older, *log, before)
            while due:
                due = (
                    await database.write(audit_search.delete_oldest, *log, _ROWS_AT_ONCE, before)
                    > 0
                )
            excess = await database.read(audit_search.count_excess, *log, most)
            if not excess:
                continue
            excess += most // 100  # so that the next trim is not due at once
            for start in range(0, excess, _ROWS_AT_ONCE):
                await database.write(
                    audit_search.delete_oldest, *log, min(_ROWS_AT_ONCE, excess - start)
                )
