"""The pages of roles, positions, capabilities and groups."""

from fastapi import APIRouter, Response

from router.operations.search import PAGE_SIZE
from router.pages import merge, seen_in, text_of
from router.portal.visits import Administrator, Visit
from router.resourcing.edits import PARENT_KINDS, put_unit, remove_unit
from router.resourcing.imports import PLURALS
from store.people import Kind, Unit, edit_roster
from workflow.refusals import Cause, Refusal

routes = APIRouter(prefix="/people/units/{kind}")

_LABELS = {"name": "Name", "parent": "Part of", "reports_to": "Reports to"}


@routes.get("")
async def units(visit: Administrator, kind: Kind, after: int = 0, edit: str = "") -> Response:
    return _page(visit, kind, after, _unit(visit, kind, edit))


def _unit(visit: Visit, kind: Kind, unit_id: str) -> Unit:
    unit = visit.organisation.units.get(unit_id) if unit_id else Unit(id="", kind=kind, name="")
    if unit is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no such {kind}.")
    return unit


def _values(unit: Unit) -> dict[str, str]:
    return {name: getattr(unit, name) for name in _LABELS}


def _page(
    visit: Visit,
    kind: Kind,
    after: int,
    unit: Unit,
    typed: dict[str, str] | None = None,
    refusal: Refusal | None = None,
) -> Response:
    organisation, start = visit.organisation, max(after, 0)
    found, end = organisation.of_kind(kind), start + PAGE_SIZE
    parents = organisation.of_kind(PARENT_KINDS[kind]) if kind in PARENT_KINDS else []
    return visit.page(
        "units.html",
        refusal,
        kind=kind,
        kinds=PLURALS,
        units=found[start:end],
        cursor=end if end < len(found) else "",
        edited=unit,
        seen=_values(unit),
        typed=typed or _values(unit),
        parent_kind=PARENT_KINDS.get(kind),
        parents=[(one.id, one.name) for one in parents if one is not unit],
        superiors=[
            (one.id, one.name) for one in found if one is not unit and kind is Kind.POSITION
        ],
    )


@routes.post("")
async def save(visit: Administrator, kind: Kind) -> Response:
    form = await visit.posted()
    unit, known = _unit(visit, kind, text_of(form, "id")), visit.organisation.units
    merged = merge(seen_in(form), {name: text_of(form, name) for name in _LABELS}, _values(unit))
    try:
        merged.check(_LABELS, lambda value: known[value].name if value in known else value)
        await visit.router.change(
            visit.tenant,
            edit_roster,
            lambda roster: put_unit(roster, unit.id, kind, **merged.values),
        )
    except Refusal as refusal:
        return _page(visit, kind, 0, unit, merged.values, refusal)
    return visit.redirect(f"/people/units/{kind}", f"{merged.values['name']} is saved.")


@routes.post("/{unit_id}/remove")
async def remove(visit: Administrator, kind: Kind, unit_id: str) -> Response:
    change = visit.router.change(
        visit.tenant, edit_roster, lambda roster: remove_unit(roster, unit_id)
    )
    return await visit.attempt(change, f"/people/units/{kind}", f"The {kind} is removed.")
