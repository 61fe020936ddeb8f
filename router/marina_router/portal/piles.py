"""The buttons that begin and end piled execution."""

from fastapi import APIRouter, Response

from marina.core.refusals import Refusal
from marina.web.pages import text_of
from marina_router.portal.request_context import Staff, title_of
from marina_router.services import piles
from marina_router.services.records import Pile
from marina_router.services.work import open_work

routes = APIRouter(prefix="/piles")


@routes.post("/begin/{number:int}/{serial:int}")
async def begin(context: Staff, number: int, serial: int) -> Response:
    try:
        work = await open_work(context.tenant, context.person, number, serial)
        started = await piles.begin(work)
    except Refusal as refusal:
        return context.redirect("/work", error=refusal.message)
    done = f"{title_of(work.task)} is piled. Work items started for you: {started}."
    return context.redirect("/work", done)


@routes.post("/end/{model:int}")
async def end(context: Staff, model: int) -> Response:
    form = await context.posted()
    pile = Pile(model, text_of(form, "task"), text_of(form, "holder"))
    ending = piles.end(context.tenant, context.person, pile)
    return await context.attempt(ending, "/work", "The task is no longer piled.")
