"""The cases behind a report's figure."""

import re

from marina.core.refusals import Cause, Refusal
from marina.core.report_facts import BANDS
from marina.core.times import as_datetime
from marina.runtime.background import now_ms
from marina.schemas.fields import Page
from marina.schemas.reports import CaseQuery, ReportedCase
from marina.store.reports import Drill, Versions, cases_behind
from marina_router.routing.router import Tenant
from marina_router.services.reports.figures import model_title
from marina_router.services.reports.periods import period_of
from marina_router.services.specifications import record_of

_BAND_NAMES = ("", *map(str, range(len(BANDS))))


async def cases_of(
    tenant: Tenant, versions: Versions, asked: CaseQuery, cursor: str, limit: int
) -> Page[ReportedCase]:
    if asked.figure in ("open", "completed"):
        if asked.name not in _BAND_NAMES:
            raise Refusal(Cause.INVALID, f"The name of a band is 0 to {_BAND_NAMES[-1]}.")
    elif asked.figure != "launched" and not asked.name:
        raise Refusal(Cause.INVALID, f'The figure "{asked.figure}" needs a name from the report.')
    period = period_of(tenant.record.settings.calendar, asked.first_day, asked.last_day)
    drill = Drill(versions, asked.figure, asked.name, *period.bounds, asked.late, now_ms())
    if not (place := re.fullmatch("(?:([0-9]{1,15})_([0-9]{1,15}))?", cursor)):
        raise Refusal(Cause.INVALID, "This is not the cursor of a page.")
    after = (int(place[1]), int(place[2])) if cursor else None
    rows = await tenant.read(cases_behind, drill, after, limit + 1)
    page = rows[:limit]
    records = {id: await record_of(tenant, id) for id in {row.specification_id for row in page}}
    listed = [
        ReportedCase(
            str(row.number),
            records[row.specification_id].key,
            model_title(records[row.specification_id]),
            row.reference,
            row.state,
            as_datetime(row.at),
            row.took / 1000,
        )
        for row in page
    ]
    return Page(listed, f"{page[-1].at}_{page[-1].number}" if rows[limit:] else None)
