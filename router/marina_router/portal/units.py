"""The pages of roles, positions, capabilities and groups."""

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.web.pages import merge, seen_in, text_of
from marina_router.portal.request_context import Administrator, RequestContext
from marina_router.services import people
from marina_router.services.records import Kind, Unit
from marina_router.services.resourcing.edits import PARENT_KINDS
from marina_router.services.resourcing.imports import PLURALS
from marina_router.services.search import PAGE_SIZE

routes = APIRouter(prefix="/people/units/{kind}")

_LABELS = {"name": "Name", "parent": "Part of", "reports_to": "Reports to"}


@routes.get("")
async def units(context: Administrator, kind: Kind, after: int = 0, edit: str = "") -> Response:
    return _page(context, kind, after, _unit(context, kind, edit))


def _unit(context: RequestContext, kind: Kind, unit_id: str) -> Unit:
    unit = context.organisation.units.get(unit_id) if unit_id else Unit(id="", kind=kind, name="")
    if unit is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no such {kind}.")
    return unit


def _values(unit: Unit) -> dict[str, str]:
    return {name: getattr(unit, name) for name in _LABELS}


def _page(
    context: RequestContext,
    kind: Kind,
    after: int,
    unit: Unit,
    typed: dict[str, str] | None = None,
    refusal: Refusal | None = None,
) -> Response:
    organisation, start = context.organisation, max(after, 0)
    found, end = organisation.of_kind(kind), start + PAGE_SIZE
    parents = organisation.of_kind(PARENT_KINDS[kind]) if kind in PARENT_KINDS else []
    return context.page(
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
async def save(context: Administrator, kind: Kind) -> Response:
    form = await context.posted()
    unit, known = _unit(context, kind, text_of(form, "id")), context.organisation.units
    merged = merge(seen_in(form), {name: text_of(form, name) for name in _LABELS}, _values(unit))
    try:
        merged.check(_LABELS, lambda value: known[value].name if value in known else value)
        await people.put_unit(context.unchanged_tenant, unit.id, kind, **merged.values)
    except Refusal as refusal:
        return _page(context, kind, 0, unit, merged.values, refusal)
    return context.redirect(f"/people/units/{kind}", f"{merged.values['name']} is saved.")


@routes.post("/{unit_id}/remove")
async def remove(context: Administrator, kind: Kind, unit_id: str) -> Response:
    change = people.remove_unit(context.tenant, unit_id)
    return await context.attempt(change, f"/people/units/{kind}", f"The {kind} is removed.")
