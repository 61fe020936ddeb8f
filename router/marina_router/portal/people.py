"""The pages on which administrators keep the tenant's people."""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Response
from msgspec.structs import replace
from starlette.datastructures import FormData

from marina.core.refusals import Cause, Refusal
from marina.web.pages import merge, seen_in, spreadsheet, text_of
from marina_router.portal.request_context import Administrator, RequestContext
from marina_router.services import people, person_removal
from marina_router.services.records import Kind, Person
from marina_router.services.resourcing.edits import PersonEntry
from marina_router.services.resourcing.imports import COLUMNS, PLURALS, joined_names, split_names
from marina_router.services.resourcing.organisation import FIRST_ADMINISTRATOR, login_key
from marina_router.services.search import PAGE_SIZE

routes = APIRouter(prefix="/people")

_LABELS = {
    "name": "Full name",
    "email": "Email",
    "administrator": "Is an administrator",
    "launches": "May launch cases",
    "subject": "Subject at the provider",
}


@routes.get("")
async def staff(context: Administrator, q: str = "", after: int = 0) -> Response:
    return list_page(context, q, max(after, 0))


def list_page(
    context: RequestContext, wanted: str, start: int, refusal: Refusal | None = None
) -> Response:
    organisation, key, end = context.organisation, wanted.strip().casefold(), start + PAGE_SIZE
    units = {id for id, unit in organisation.units.items() if key in unit.name.casefold()}
    found = [
        person
        for person in organisation.staff
        if key in f"{person.login} {person.name}".casefold() or units.intersection(person.units)
    ]
    cursor = end if end < len(found) else ""
    return context.page(
        "people.html", refusal, people=found[start:end], cursor=cursor, q=wanted, kinds=PLURALS
    )


@routes.get("/export")
async def export(context: Administrator, format: Literal["csv", "xlsx"] = "csv") -> Response:
    def row(person: Person) -> list[str]:
        may = ("yes" if flag else "no" for flag in (person.administrator, person.launches))
        names = (
            [unit.name for unit in context.organisation.of_kind(kind, person)] for kind in PLURALS
        )
        return [person.login, person.name, person.email, "", *may, *map(joined_names, names)]

    rows = map(row, context.organisation.staff)
    return await asyncio.to_thread(spreadsheet, f"people.{format}", COLUMNS, rows)


def _person(context: RequestContext, person_id: str) -> Person:
    if person_id == "new":
        return Person(id=person_id, login="")
    if person_id == FIRST_ADMINISTRATOR.id or person_id not in context.organisation.people:
        raise Refusal(Cause.NOT_FOUND, "There is no such person.")
    return context.organisation.people[person_id]


def _values(context: RequestContext, person: Person) -> dict[str, Any]:
    subject = person.subject_at(context.tenant.record.settings.sso.issuer)
    plain = {name: getattr(person, name) for name in _LABELS if name != "subject"}
    return plain | {"units": list(person.units), "subject": subject}


@routes.get("/{person_id}")
async def person_page(context: Administrator, person_id: str) -> Response:
    person = _person(context, person_id)
    seen = _values(context, person)
    return context.page(
        "person.html", person=person, seen=seen, subject=seen["subject"], kinds=PLURALS
    )


def _typed(form: FormData) -> dict[str, Any]:
    return {
        "name": text_of(form, "name").strip(),
        "email": text_of(form, "email").strip(),
        "subject": text_of(form, "subject").strip(),
        "administrator": "administrator" in form,
        "launches": "launches" in form,
        "units": list(map(str, form.getlist("units"))),
    }


@routes.post("/{person_id}")
async def save(context: Administrator, person_id: str) -> Response:
    old = _person(context, person_id)
    form = await context.posted()
    organisation = context.organisation
    stored = _values(context, old)
    merged, roles = merge(seen_in(form), _typed(form), stored), text_of(form, "new_roles")
    login = old.login or text_of(form, "login").strip()
    subject = merged.values.pop("subject")
    person = replace(old, login=login, **merged.values | {"units": tuple(merged.values["units"])})
    changes = {name: value for name, value in merged.changes.items() if name in _LABELS}
    entry = PersonEntry(login=login, password=text_of(form, "password"), **changes)
    if "units" in merged.changes or roles:
        entry.units = {
            kind: [unit.name for unit in organisation.of_kind(kind, person)] for kind in Kind
        }
        entry.units[Kind.ROLE] += split_names(roles)
    try:
        merged.check(_LABELS)
        if not old.login and login_key(login) in organisation.by_login:
            raise Refusal(Cause.CONFLICT, f'The user name "{login}" is taken.')
        await people.put_people(context.unchanged_tenant, [entry], [])
    except Refusal as refusal:
        shown: dict[str, Any] = {"person": person, "seen": stored, "new_roles": roles}
        return context.page("person.html", refusal, kinds=PLURALS, subject=subject, **shown)
    return context.redirect("/people", f"{person} is saved.")


@routes.post("/{person_id}/remove")
async def remove(context: Administrator, person_id: str) -> Response:
    person = _person(context, person_id)
    removal = person_removal.remove_person(context.tenant, person, context.actor)
    return await context.attempt(removal, "/people", f"{person} is removed.")
