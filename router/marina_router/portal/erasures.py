"""Erasing one case, and the list of erased cases."""

from fastapi import APIRouter, Response

from marina.core.refusals import Refusal
from marina_router.portal.request_context import Administrator
from marina_router.services import erasures
from marina_router.services.cases import whole_case

routes = APIRouter(prefix="/cases")


@routes.get("/erased")
async def erased(context: Administrator, after: str = "") -> Response:
    return context.page("erasures.html", page=await erasures.list_erasures(context.tenant, after))


# Not `number`, or this form's own reply would be kept as one about the erased case.
@routes.post("/{case_id}/erase")
async def erase(context: Administrator, case_id: str) -> Response:
    number = whole_case(case_id)
    try:
        await erasures.erase(context.tenant, number, context.actor.name)
    except Refusal as refusal:
        return context.redirect(f"/cases/{number}", error=refusal.message)
    return context.redirect("/cases/erased", f"Case {number} is erased.")
