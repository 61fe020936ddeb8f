"""The page on which a person, or an administrator for them, names a stand-in."""

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.web.pages import text_of
from marina_router.portal.request_context import RequestContext, Staff
from marina_router.services import absences
from marina_router.services.records import Absence, Person

routes = APIRouter(prefix="/away/{person_id}")


def _person(context: RequestContext, person_id: str) -> Person:
    if person_id != context.person.id and not context.person.administrator:
        raise Refusal(Cause.FORBIDDEN, "Only an administrator names somebody else's stand-in.")
    if person_id not in context.organisation.people:
        raise Refusal(Cause.NOT_FOUND, "There is no such person.")
    return context.organisation.people[person_id]


@routes.get("")
async def absence(context: Staff, person_id: str) -> Response:
    person = _person(context, person_id)
    possible = absences.possible_stand_ins(context.organisation, person, context.person)
    return context.page(
        "absence.html",
        person=person,
        absence=await absences.absence_of(context.tenant, person),
        colleagues=[(one.id, str(one)) for one in possible],
        today=absences.today(context.tenant),
    )


@routes.post("")
async def plan(context: Staff, person_id: str) -> Response:
    person, form = _person(context, person_id), await context.posted()
    typed = (text_of(form, name) for name in ("stand_in", "first_day", "last_day"))
    planning = absences.plan_absence(context.tenant, context.person, Absence(person.id, *typed))
    return await context.attempt(planning, f"/away/{person.id}", "The absence is saved.")


@routes.post("/end")
async def end(context: Staff, person_id: str) -> Response:
    ending = absences.end_absence(context.tenant, _person(context, person_id))
    return await context.attempt(ending, f"/away/{person_id}", "The absence has ended.")
