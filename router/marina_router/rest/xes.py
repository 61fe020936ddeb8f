"""Handlers for event logs, as process mining tools read them."""

from collections.abc import AsyncIterator

from fastapi import Response
from fastapi.responses import StreamingResponse

from marina.core.refusals import Cause, Refusal
from marina.schemas.cases import CaseLog, Cases
from marina.schemas.operations import XML
from marina.schemas.specifications import SpecificationLog, Specifications
from marina_router.rest.calls import INERT, Call
from marina_router.rest.cases import number_of
from marina_router.rest.routing import Routes
from marina_router.rest.specifications import name_in_path
from marina_router.services import search, xes

api = Routes("Event logs")


async def _stream(chunks: AsyncIterator[bytes]) -> Response:
    """Streams a log. A refusal that comes before the first chunk is still answered as a problem."""
    first = await anext(chunks)

    async def all_chunks() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(all_chunks(), headers=INERT, media_type=XML)


@api.serves(Cases.xes)
async def export_case_log(call: Call, asked: CaseLog) -> Response:
    case = await search.case_row(call.tenant, number_of(asked))
    return await _stream(xes.export(call.tenant, number=case.number, with_data=asked.data))


@api.serves(Specifications.xes)
async def export_specification_log(call: Call, asked: SpecificationLog) -> Response:
    name = name_in_path(call, asked.name)
    if not (ids := await search.specification_ids(call.tenant, name, asked.version)):
        which = f"{name} {asked.version}".strip()
        raise Refusal(Cause.NOT_FOUND, f"There is no specification {which}.")
    return await _stream(xes.export(call.tenant, ids, with_data=asked.data))
