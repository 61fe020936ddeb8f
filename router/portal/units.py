"""The pages of roles, positions, capabilities and groups."""

from fastapi import APIRouter, Response

from router.operations.search import PAGE_SIZE
from router.pages import text_of
from router.portal.visits import Administrator
from router.resourcing.edits import PARENT_KINDS, put_unit, remove_unit
from router.resourcing.imports import PLURALS
from store.people import Kind, Unit, edit_roster
from workflow.refusals import Cause, Refusal

routes = APIRouter(prefix="/people/units/{kind}")


@routes.get("")
async def units(visit: Administrator, kind: Kind, after: int = 0, edit: str = "") -> Response:
    organisation, start = visit.organisation, max(after, 0)
    found, end = organisation.of_kind(kind), start + PAGE_SIZE
    unit = organisation.units.get(edit) if edit else Unit(id="", kind=kind, name="")
    if unit is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no such {kind}.")
    parents = organisation.of_kind(PARENT_KINDS[kind]) if kind in PARENT_KINDS else []
    return visit.page(
        "units.html",
        kind=kind,
        kinds=PLURALS,
        units=found[start:end],
        cursor=end if end < len(found) else "",
        edited=unit,
        parent_kind=PARENT_KINDS.get(kind),
        parents=[(one.id, one.name) for one in parents if one is not unit],
        superiors=[
            (one.id, one.name) for one in found if one is not unit and kind is Kind.POSITION
        ],
    )


@routes.post("")
async def save(visit: Administrator, kind: Kind) -> Response:
    form = await visit.posted()
    unit_id, name = text_of(form, "id"), text_of(form, "name")
    above = text_of(form, "parent"), text_of(form, "reports_to")
    change = visit.router.change(
        visit.tenant, edit_roster, lambda roster: put_unit(roster, unit_id, kind, name, *above)
    )
    return await visit.attempt(change, f"/people/units/{kind}", f"{name} is saved.")


@routes.post("/{unit_id}/remove")
async def remove(visit: Administrator, kind: Kind, unit_id: str) -> Response:
    change = visit.router.change(
        visit.tenant, edit_roster, lambda roster: remove_unit(roster, unit_id)
    )
    return await visit.attempt(change, f"/people/units/{kind}", f"The {kind} is removed.")
