"""Handlers that erase cases, and show who has erased which."""

from marina.core.times import as_datetime
from marina.schemas.cases import Cases, Erasure, ErasureSearch, OfCase
from marina.schemas.fields import Page
from marina_router.rest.calls import Call
from marina_router.rest.cases import number_of
from marina_router.rest.routing import Routes
from marina_router.services import erasures
from marina_router.services.cases import whole_case

api = Routes("Cases")


def _shown(erasure: erasures.Erasure) -> Erasure:
    return Erasure(str(erasure.case_number), as_datetime(erasure.at), erasure.actor)


@api.serves(Cases.erase)
async def erase_case(call: Call, asked: OfCase) -> Erasure:
    return _shown(await erasures.erase(call.tenant, number_of(asked), call.actor.name))


@api.serves(Cases.erasures)
async def list_erasures(call: Call, asked: ErasureSearch) -> Page[Erasure]:
    if asked.case:
        found = await erasures.erasure_of(call.tenant, whole_case(str(asked.case)))
        return Page([_shown(found)] if found else [], None)
    page = await erasures.list_erasures(call.tenant, call.paging.cursor, call.paging.limit)
    return Page([_shown(one) for one in page.rows], page.cursor or None)
