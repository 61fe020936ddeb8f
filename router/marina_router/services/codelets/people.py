"""Counterparts of YAWL's codelets that ask about the organisation or the case."""

from collections.abc import Awaitable, Callable, Iterable

from marina.core.automation.codelets import CODELET
from marina.core.commands import ReadCase
from marina.core.items import person_in
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView
from marina.store.people import Kind, Person
from marina_router.services.cases import run
from marina_router.services.codelets.attempts import Attempt, texts
from marina_router.services.people import organisation_of
from marina_router.services.resourcing.organisation import Organisation


async def _organisation(attempt: Attempt) -> Organisation:
    return await organisation_of(attempt.tenant)


def _logins(people: Iterable[Person]) -> str:
    return ",".join(sorted(person.login for person in people))


def _holders(organisation: Organisation, units: set[str]) -> list[Person]:
    return [person for person in organisation.staff if not units.isdisjoint(person.units)]


async def _users_with_role(attempt: Attempt) -> Values:
    organisation = await _organisation(attempt)
    members = organisation.members(Kind.ROLE, attempt.settings.text("rolename"))
    return texts({"userids": _logins(organisation.people[id] for id in members)})


async def _users_with_position(attempt: Attempt) -> Values:
    organisation = await _organisation(attempt)
    position = organisation.unit(Kind.POSITION, attempt.settings.text("positionname"))
    return texts({"userids": _logins(_holders(organisation, {position.id} if position else set()))})


async def _direct_reports(attempt: Attempt) -> Values:
    organisation = await _organisation(attempt)
    position = organisation.unit(Kind.POSITION, attempt.settings.text("positionname"))
    units = organisation.of_kind(Kind.POSITION)
    below = {unit.id for unit in units if position and unit.reports_to == position.id}
    return texts({"directreportids": _logins(_holders(organisation, below))})


async def _supervisor(attempt: Attempt) -> Values:
    """Find a person's supervisor: of several, the first by user name."""
    organisation, login = await _organisation(attempt), attempt.settings.text("userid")
    if (person := organisation.person(login)) is None:
        raise Refusal(Cause.NOT_FOUND, f'There is no person "{login}".')
    above = {position.reports_to for position in organisation.of_kind(Kind.POSITION, person)}
    if not (supervisors := _holders(organisation, above)):
        raise Refusal(Cause.NOT_FOUND, f'"{login}" reports to nobody.')
    return texts({"supervisorid": min(one.login for one in supervisors)})


async def _participant(attempt: Attempt) -> Values:
    """Describe a person. As in YAWL, all is empty for one who is not known."""
    organisation, settings = await _organisation(attempt), attempt.settings
    person = organisation.person(settings.text("userid")) or Person(id="", login="")
    first, _, last = person.name.rpartition(" ")
    kinds = {"positions": Kind.POSITION, "roles": Kind.ROLE, "capabilities": Kind.CAPABILITY}
    delimiter = settings.text("delimiter", ",")
    units = {
        output: delimiter.join(unit.name for unit in organisation.of_kind(kind, person))
        for output, kind in kinds.items()
    }
    names = {"userid": person.login, "firstname": first, "lastname": last, "fullname": person.name}
    return texts(
        names
        | units
        | {"email": person.email, "isAdministrator": str(person.administrator).lower()}
        | {"emailOnAllocation": "false", "emailOnOffer": "false", "description": "", "notes": ""}
    )


async def _task_completer(attempt: Attempt) -> Values:
    wanted = attempt.settings.text("taskName")
    tasks = (task for net in attempt.spec.nets.values() for task in net.tasks.values())
    named = [task.id for task in tasks if wanted in (task.id, task.name)]
    read = ReadCase(detail=False)
    answer = await run(attempt.tenant, attempt.number, CODELET, read, CaseView)
    holders = [holder for task in named for holder in answer.reply.performers.get(task, [])]
    ids, people = list(filter(None, map(person_in, holders))), (await _organisation(attempt)).people
    person = people.get(ids[-1]) if ids else None
    if person is None:
        raise Refusal(Cause.NOT_FOUND, f'Nobody has completed a task "{wanted}" in this case.')
    return texts({"name": str(person), "userid": person.login})


async def _item_metadata(attempt: Attempt) -> Values:
    spec, case = attempt.spec, attempt.number
    return texts(
        {"specificationName": spec.uri, "specificationVersion": spec.version, "caseID": case}
    )


CODELETS: dict[str, Callable[[Attempt], Awaitable[Values]]] = {
    "DirectReports": _direct_reports,
    "ItemMetaData": _item_metadata,
    "ParticipantInfo": _participant,
    "SupervisorInfo": _supervisor,
    "TaskCompleterInfo": _task_completer,
    "UsersWithPosition": _users_with_position,
    "UsersWithRole": _users_with_role,
}
