"""Routes for event logs, as process mining tools read them."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from marina.core.refusals import Cause, Refusal
from marina_router.rest.calls import Call
from marina_router.rest.fields import CaseId
from marina_router.rest.routing import routes
from marina_router.rest.specifications import INERT, Named, media, name_in_path
from marina_router.services import search, xes
from marina_router.services.cases import whole_case

api = routes("Event logs")

WithData = Annotated[bool, Query(description="Whether events carry their data.")]


async def _log(chunks: AsyncIterator[bytes]) -> Response:
    """A refusal that comes before the first chunk is still answered as a problem."""
    first = await anext(chunks)

    async def all_chunks() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(all_chunks(), headers=INERT, media_type="application/xml")


@api.get("/cases/{case_id}/xes", **media("application/xml"))
async def export_case_log(call: Call, case_id: CaseId, data: WithData = True) -> Response:
    case = await search.case_row(call.tenant, whole_case(case_id))
    return await _log(xes.export(call.tenant, number=case.number, with_data=data))


@api.get("/specifications/{specification}/xes", **media("application/xml"))
async def export_specification_log(
    call: Call,
    specification: Named,
    version: Annotated[str, Query(description="All, unloaded ones too, by default.")] = "",
    data: WithData = True,
) -> Response:
    name = name_in_path(call, specification)
    ids = await search.specification_ids(call.tenant, name, version)
    if not ids:
        raise Refusal(Cause.NOT_FOUND, f"There is no specification {name} {version}".strip() + ".")
    return await _log(xes.export(call.tenant, ids, with_data=data))
