"""What a bulk job does to one case. Each action is one command, so it takes effect once."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from marina.core import commands
from marina.core.audiences import barred_by_four_eyes
from marina.core.items import STARTABLE, UNFINISHED, Actor
from marina.core.kernel.four_eyes import check_partners_known
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseChange, CaseView, Reply
from marina.schemas.bulk import BulkOptions
from marina.schemas.cases import PLAIN_ACTIONS, PlainAction
from marina.store.bulk_jobs import CaseResult, Outcome
from marina.store.people import Person
from marina.store.search import CaseRow
from marina_router.routing.router import Tenant
from marina_router.services import case_changes, cases
from marina_router.services.cases import Answer, IdempotentRequest
from marina_router.services.handovers import note_handover
from marina_router.services.offering import start_if_automatic
from marina_router.services.people import organisation_of, release_command
from marina_router.services.search import find_incidents
from marina_router.services.specifications import record_of

_MOST_INCIDENTS = 1000


@dataclass(slots=True)
class Target:
    """One case of a job."""

    tenant: Tenant
    row: CaseRow
    options: BulkOptions
    actor: Actor
    once: IdempotentRequest

    async def run(self, *steps: commands.AnyCommand) -> CaseResult:
        command = steps[0] if len(steps) == 1 else commands.Together(list(steps))
        await cases.run(self.tenant, self.row.number, self.actor, command, Reply, self.once)
        return self.done()

    def done(self, message: str = "") -> CaseResult:
        return CaseResult(self.row.number, Outcome.DONE, message)

    def skipped(self, why: str) -> CaseResult:
        return CaseResult(self.row.number, Outcome.SKIPPED, why)


async def person_called(tenant: Tenant, name: str) -> Person:
    if person := (await organisation_of(tenant)).person(name):
        return person
    raise Refusal(Cause.INVALID, f"There is no person {name}.")


async def _plain(action: PlainAction, case: Target) -> CaseResult:
    if action.skips(case.row.state):
        return case.skipped(action.why_skipped)
    return await case.run(case_changes.command_of(action))


async def _cancel(case: Target) -> CaseResult:
    return await case.run(commands.CancelCase(case.options.reason))


async def _retry(case: Target) -> CaseResult:
    page = await find_incidents(case.tenant, case.row.number, limit=_MOST_INCIDENTS)
    if not page.rows:
        return case.skipped("It has no incident.")
    await case.run(*(commands.RetryIncident(one.serial) for one in page.rows))
    return case.done(f"Only its first {_MOST_INCIDENTS:,} incidents." if page.cursor else "")


async def _reassign(case: Target) -> CaseResult:
    tenant, number, options = case.tenant, case.row.number, case.options
    holder = (await person_called(tenant, options.from_person)).holder
    answer = await cases.run(tenant, number, case.actor, commands.ReadCase(), CaseView)
    items = [
        item
        for item in answer.reply.items
        if item.holder == holder and item.status in UNFINISHED and options.task in ("", item.task)
    ]
    if not items:
        return case.skipped(f"{options.from_person} has no such work in it.")
    if not options.to_person:
        return await case.run(*(release_command(item.id, item.status) for item in items))
    to = await person_called(tenant, options.to_person)
    model = await tenant.model(answer.specification_id)
    tasks = {item.id: model.task(item.net, item.task) for item in items}
    for task in tasks.values():
        if to.id in barred_by_four_eyes(task, answer.reply.performers):
            message = f"{to} may not do {task.id}, having done another task in it (four eyes)."
            raise Refusal(Cause.FORBIDDEN, message)
        check_partners_known(task, answer.reply.performers, to.holder)
    result = await case.run(*(commands.AssignItem(item.id, to.holder) for item in items))
    await note_handover(tenant, number, items)
    for item in items:
        if item.status in STARTABLE:
            await start_if_automatic(tenant, number, item.id, tasks[item.id], to)
    return result


async def _migrate(case: Target) -> CaseResult:
    options = case.options
    if (await record_of(case.tenant, case.row.specification_id)).version == options.version:
        return case.skipped(f"It is on version {options.version} already.")
    return await _change(case, case_changes.migrate)


async def _change(case: Target, send: Callable[..., Awaitable[Answer[CaseChange]]]) -> CaseResult:
    change = (await send(case.tenant, case.row.number, case.actor, case.options, case.once)).reply
    if change.refusal:  # of a dry run
        raise Refusal(Cause.CONFLICT, change.refusal)
    return case.done(" ".join(change.warnings))


# Those on open cases. Erasure needs no engine, and takes many cases in one transaction.
ACTIONS: dict[str, Callable[[Target], Awaitable[CaseResult]]] = {
    **{name: partial(_plain, action) for name, action in PLAIN_ACTIONS.items()},
    "cancel": _cancel,
    "retry": _retry,
    "reassign": _reassign,
    "migrate": _migrate,
    "repair": lambda case: _change(case, case_changes.repair),
}
