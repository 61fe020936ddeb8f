"""Notes on a case, as its own page and those of its work items add them."""

from fastapi import APIRouter, Response

from marina.web.pages import text_of
from marina_router.portal.case import VisibleCase, case_page
from marina_router.portal.request_context import Staff
from marina_router.services.notes import add_note, notes_of
from marina_router.services.work import open_work

routes = APIRouter()

_ADDED = "Your note is added."


@routes.get("/cases/{number:int}/notes")
async def case_notes(case: VisibleCase, older: str = "") -> Response:
    notes = await notes_of(case.context.tenant, case.row, older)
    return case_page(case, "case_notes.html", notes=notes)


@routes.post("/cases/{number:int}/notes")
async def add_to_case(case: VisibleCase) -> Response:
    context = case.context
    text = text_of(await context.posted(), "note")
    adding = add_note(context.tenant, case.row.number, context.actor, text)
    return await context.attempt(adding, f"{case.path}/notes", _ADDED)


@routes.post("/work/{number:int}/{serial:int}/notes")
async def add_from_item(context: Staff, number: int, serial: int) -> Response:
    text = text_of(await context.posted(), "note")

    async def add() -> None:
        await open_work(context.tenant, context.person, number, serial)
        await add_note(context.tenant, number, context.actor, text)

    return await context.attempt(add(), f"/work/{number}/{serial}", _ADDED)
