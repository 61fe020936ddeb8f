"""Who is away, and who stands in for them."""

from datetime import date

from marina.core.caching import cached_async
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.store import attendance
from marina.store.attendance import Absence
from marina.store.people import Kind, Person
from marina_router.routing.router import Tenant
from marina_router.services.people import organisation_of
from marina_router.services.resourcing.organisation import Organisation


@cached_async
async def _stored(tenant: Tenant) -> list[Absence]:
    people = (await organisation_of(tenant)).people
    return [one for one in await tenant.read(attendance.read_absences) if one.person in people]


def today(tenant: Tenant) -> str:
    return tenant.record.settings.calendar.local(now_ms()).date().isoformat()


async def absence_of(tenant: Tenant, person: Person) -> Absence | None:
    """A person's present or coming absence."""
    own = (one for one in await _stored(tenant) if one.person == person.id)
    return next((one for one in own if not "" < one.last_day < today(tenant)), None)


async def away(tenant: Tenant) -> dict[str, Absence]:
    """Today's absences, by the id of the person."""
    stored = await _stored(tenant)
    day = today(tenant) if stored else ""
    return {one.person: one for one in stored if one.first_day <= day <= (one.last_day or day)}


async def covered_by(tenant: Tenant, person: Person) -> list[Person]:
    """Those for whom a person stands in today. A stand-in's own stand-in does not inherit them."""
    people = (await organisation_of(tenant)).people
    return [people[id] for id, one in (await away(tenant)).items() if one.stand_in == person.id]


def possible_stand_ins(organisation: Organisation, person: Person, chooser: Person) -> list[Person]:
    """An administrator may name anyone. Others choose among those who share one of their roles."""
    roles = {role.id for role in organisation.of_kind(Kind.ROLE, person)}
    others = (one for one in organisation.staff if one.id != person.id)
    return [one for one in others if chooser.administrator or roles.intersection(one.units)]


async def plan_absence(tenant: Tenant, chooser: Person, absence: Absence) -> None:
    """Store a person's absence, in place of any earlier one."""
    organisation = await organisation_of(tenant)
    possible = possible_stand_ins(organisation, organisation.people[absence.person], chooser)
    if absence.stand_in not in {one.id for one in possible}:
        raise Refusal(Cause.INVALID, "Choose a stand-in from the list.")
    first = _day(absence.first_day or today(tenant))
    last = absence.last_day and _day(absence.last_day)
    if last and last < max(first, today(tenant)):
        raise Refusal(Cause.INVALID, "The last day cannot be before the first, or before today.")
    checked = Absence(absence.person, absence.stand_in, first, last)
    await tenant.change(attendance.put_absence, absence.person, checked)


async def end_absence(tenant: Tenant, person: Person) -> None:
    await tenant.change(attendance.put_absence, person.id, None)


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise Refusal(Cause.INVALID, f'"{text:.40}" is not a day such as 2027-01-31.') from None
