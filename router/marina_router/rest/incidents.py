"""Handlers for incidents."""

import re

from marina.core.commands import RetryIncident
from marina.core.refusals import Cause, Refusal
from marina.core.views import Done
from marina.schemas.fields import Page
from marina.schemas.incidents import Incident, Incidents, IncidentSearch, OfIncident
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import search
from marina_router.services.cases import whole_case
from marina_router.services.representations.cases import show_incident

api = Routes("Incidents")


@api.serves(Incidents.list)
async def list_incidents(call: Call, asked: IncidentSearch) -> Page[Incident]:
    number = whole_case(str(asked.case)) if asked.case else 0
    page = await search.find_incidents(call.tenant, number, call.paging.cursor, call.paging.limit)
    return Page([show_incident(row.number, row) for row in page.rows], page.cursor or None)


@api.serves(Incidents.retry)
async def retry_incident(call: Call, asked: OfIncident) -> None:
    if not (parts := re.fullmatch(r"([0-9]+):(-?[0-9]{1,15})", asked.incident)):
        raise Refusal(Cause.NOT_FOUND, f"There is no incident {asked.incident}.")
    await call.run(whole_case(parts[1]), RetryIncident(int(parts[2])), Done)
