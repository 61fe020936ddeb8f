"""The buttons that begin and end piled execution."""

from fastapi import APIRouter, Response

from router.operations import piles
from router.operations.work import open_work
from router.pages import text_of
from router.portal.visits import Staff, title_of
from store.worklist import Pile
from workflow.refusals import Refusal

routes = APIRouter(prefix="/piles")


@routes.post("/begin/{number:int}/{serial:int}")
async def begin(visit: Staff, number: int, serial: int) -> Response:
    try:
        work = await open_work(visit.router, visit.tenant, visit.person, number, serial)
        started = await piles.begin(work)
    except Refusal as refusal:
        return visit.redirect("/work", error=refusal.message)
    done = f"{title_of(work.task)} is piled. Work items started for you: {started}."
    return visit.redirect("/work", done)


@routes.post("/end/{model:int}")
async def end(visit: Staff, model: int) -> Response:
    form = await visit.posted()
    pile = Pile(model, text_of(form, "task"), text_of(form, "holder"))
    ending = piles.end(visit.router, visit.tenant, visit.person, pile)
    return await visit.attempt(ending, "/work", "The task is no longer piled.")
