"""Routes for incidents: what keeps cases from going on."""

import re
from typing import Annotated

from fastapi import Path, Query
from typing_extensions import TypedDict

from marina.core.commands import RetryIncident
from marina.core.refusals import Cause, Refusal
from marina.core.views import Done
from marina_router.rest.calls import Call
from marina_router.rest.fields import Paging, Text
from marina_router.rest.resources import Incident, NextCursor, show_incident
from marina_router.rest.routing import routes
from marina_router.services import search
from marina_router.services.cases import whole_case

api = routes("Incidents")


class IncidentSearch(Paging):
    case: Text = ""


class IncidentPage(TypedDict):
    items: list[Incident]
    next_cursor: NextCursor


@api.get("/incidents")
async def list_incidents(call: Call, asked: Annotated[IncidentSearch, Query()]) -> IncidentPage:
    """Those of the oldest case first."""
    number = whole_case(asked.case) if asked.case else 0
    page = await search.find_incidents(call.tenant, number, asked.cursor, asked.limit)
    shown = [show_incident(row.number, row) for row in page.rows]
    return {"items": shown, "next_cursor": page.cursor or None}


@api.post("/incidents/{incident_id}/retry", status_code=204)
async def retry_incident(call: Call, incident_id: Annotated[str, Path(examples=["7:3"])]) -> None:
    """Do again what failed. A failed work item is free again, with its failures forgotten."""
    if not (parts := re.fullmatch(r"([0-9]+):(-?[0-9]{1,15})", incident_id)):
        raise Refusal(Cause.NOT_FOUND, f"There is no incident {incident_id}.")
    await call.run(whole_case(parts[1]), RetryIncident(int(parts[2])), Done)
