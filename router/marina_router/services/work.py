"""What a person does with one work item."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from marina.core import commands
from marina.core.audiences import Audience, Performers, barred_by_four_eyes, unknown_partners
from marina.core.automation.errors import catchable_errors
from marina.core.items import STARTABLE, Actor, Item, Status
from marina.core.kernel.four_eyes import check_partners_known
from marina.core.model import Gateway, Resourcing, Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView, Items, Text
from marina.runtime.background import now_ms
from marina.store.people import Person
from marina.store.steps import first_reply
from marina.store.worklist import count_completion, find_item
from marina_router.routing.router import Tenant
from marina_router.services.absences import covered_by
from marina_router.services.cases import HIGHEST_NUMBER, Answer, IdempotentRequest, run
from marina_router.services.data import Json, as_document
from marina_router.services.destinations import outside_worklist, recipients_of
from marina_router.services.handovers import note_handover
from marina_router.services.offering import (
    is_offered_to,
    offers_of,
    start_for,
    start_if_automatic,
    until_distributed,
)
from marina_router.services.people import organisation_of, release_command
from marina_router.services.resourcing import allocation
from marina_router.services.resourcing.organisation import Organisation
from marina_router.services.resourcing.privileges import (
    ItemAction,
    allowed_actions,
    keeps_draft_on_delegation,
    why_not,
)
from marina_router.services.rights import Right, may

_HANDING_OUT = {ItemAction.CLAIM, ItemAction.START, ItemAction.DELEGATE, ItemAction.OFFER}
_PLAIN: dict[ItemAction, Callable[[str], commands.AnyCommand]] = {
    ItemAction.SUSPEND: commands.SuspendItem,
    ItemAction.RESUME: commands.ResumeItem,
    ItemAction.SKIP: commands.SkipItem,
}


def actor_of(person: Person) -> Actor:
    return Actor(person.login, person.holder, overrides=person.administrator)


@dataclass
class Work:
    """A work item as one person has just seen it. The kernel checks its holder again."""

    tenant: Tenant
    organisation: Organisation
    person: Person
    number: int
    specification_id: int
    spec: Specification
    item: Item
    is_left: bool  # somebody has it for whom the person stands in
    leads: bool  # the person leads the team of its model
    once: IdempotentRequest | None = None  # names the command that the person's action is

    @property
    def task(self) -> Task:
        return self.spec.task(self.item.net, self.item.task)

    @property
    def gateway(self) -> Gateway:
        return self.spec.gateways[self.task.decomposition]

    @property
    def resourcing(self) -> Resourcing:
        return self.task.resourcing or Resourcing()

    @property
    def acts(self) -> set[ItemAction]:
        acts = allowed_actions(
            self.organisation, self.resourcing, self.person, self.item, self.leads
        )
        if self.is_left:
            acts.add(ItemAction.CLAIM)
        return acts if self._is_for_people else acts - _HANDING_OUT

    @property
    def _is_for_people(self) -> bool:
        ours = recipients_of(self.tenant).is_for_portal(self.spec, self.task)
        return ours or self.item.holder.startswith("person:")

    @property
    def errors(self) -> list[str]:
        """The business errors that this person may end the task with. `*` stands for any."""
        waits = self.item.is_waiting
        allowed = ItemAction.FILL in self.acts or (self.person.administrator and not waits)
        return catchable_errors(self.spec, self.task) if allowed else []

    async def throw(self, error: str, message: str) -> Item:
        if {error.strip(), "*"}.isdisjoint(self.errors):
            raise Refusal(Cause.FORBIDDEN, "You cannot end this item with that error.")
        await self.check_four_eyes(self.person)
        command = commands.ThrowError(self.item.id, error, message)
        return await self._run(command, actor_of(self.person))

    async def input(self) -> str:
        if self.item.data:
            return self.item.data
        command = commands.ReadInput(self.item.id)
        answer = await run(self.tenant, self.number, self._own, command, Text)
        return answer.reply.text

    async def claim(self) -> Item:
        await self._check(ItemAction.CLAIM, self.person)
        in_their_place = Actor(self.person.login, self.item.holder, performer=self.person.holder)
        return await self._assign(self.person, in_their_place if self.is_left else self._own, True)

    async def start(self) -> Item:
        await self._check(ItemAction.START, self.person)
        return await self._start_with(commands.StartItem(self.item.id))

    async def delegate(self, to: Person, override_four_eyes: bool = False) -> Item:
        """The override is an administrator's word that `to` did no task whose doer is unknown."""
        await self._check(ItemAction.DELEGATE)
        if override_four_eyes and not self.person.administrator:
            raise Refusal(Cause.FORBIDDEN, "Only an administrator can override four eyes.")
        await self.check_four_eyes(to, override_four_eyes)
        keep_draft = self.leads or keeps_draft_on_delegation(
            self.organisation, self.resourcing, self.person
        )
        return await self._assign(to, self._overseeing, keep_draft, override_four_eyes)

    async def offer(self, audience: Audience) -> None:
        await self._check(ItemAction.OFFER)
        barred = tuple(sorted(await self.barred()))
        offers = await offers_of(self.tenant)
        parties = offers.parties(Audience(audience.people, audience.roles, barred=barred))
        await self._run(commands.OfferItem(self.item.id, parties), self._overseeing)
        await note_handover(self.tenant, self.number, [self.item])

    async def do(self, act: ItemAction) -> Item:
        """Release, suspend, resume or skip."""
        await self._check(act, self.person if act is ItemAction.SKIP else None)
        item = self.item
        command = (
            release_command(item.id, item.status)
            if act is ItemAction.RELEASE
            else _PLAIN[act](item.id)
        )
        return await self._run(command, self._overseeing)

    async def save_draft(self, draft: str) -> None:
        """Save the holder's draft, also while the item is suspended.

        It is refused if the item's draft has changed since this was opened.
        """
        await self._run(commands.SaveDraft(self.item.id, draft, self.item.draft or ""), self._own)

    async def complete(self, data: str, is_current: bool = False) -> None:
        """Complete the item. `is_current` says that the person has seen its present input."""
        await self._check(ItemAction.FILL, self.person)
        based_on = self.item.data if is_current else None
        await self._run(commands.CompleteItem(self.item.id, data, based_on=based_on), self._own)
        await self._after_completion(self.item)

    async def complete_with(self, output: Json, note: str) -> Item:
        """Complete the item with data from a program. If need be, the same step starts it."""
        starts = ItemAction.START in self.acts
        await self._check(ItemAction.START if starts else ItemAction.FILL, self.person)
        gateway = self.gateway
        variables = gateway.inputs | gateway.outputs
        data = await as_document(self.tenant, self.spec, variables, gateway.id, output)
        command = commands.CompleteItem(self.item.id, data, start=starts, merge=True, note=note)
        item = await (self._start_with(command) if starts else self._run(command, self._own))
        await self._after_completion(item)
        return item

    async def _start_with(self, command: commands.AnyCommand) -> Item:
        place = (self.tenant, self.number, self.item.id, self.task)
        return await start_for(*place, self.person, command, self.once)

    async def _after_completion(self, item: Item) -> None:
        if allocation.allocator_of(self.resourcing) in allocation.BY_COMPLETIONS:
            done = (self.tenant.id, self.specification_id, item, now_ms())
            with suppress(Refusal):  # the work is done, whatever becomes of the figures
                await self.tenant.router.database.write(count_completion, *done)
        await until_distributed(self.tenant, self.spec, self.number)

    async def barred(self) -> set[str]:
        """The ids of the people whom a four-eyes rule keeps from this item."""
        return barred_by_four_eyes(self.task, await self._performers())

    async def unknown_partners(self) -> list[Task]:
        """The tasks, apart from this one by four eyes, of which it is not known who did them."""
        ids = unknown_partners(self.task, await self._performers())
        return list(filter(None, map(self.spec.find_task, ids)))

    async def _performers(self) -> Performers:
        if not self.task.separated_from:
            return {}
        command = commands.ReadCase(detail=False)
        answer = await run(self.tenant, self.number, self._own, command, CaseView)
        return answer.reply.performers

    @property
    def _overseeing(self) -> Actor:
        """The person as an actor who, as a lead or an administrator, may move another's work."""
        return Actor(self.person.login, self.person.holder, overrides=self.leads)

    @property
    def _own(self) -> Actor:
        """The person as an actor without an administrator's rights, for doing the work itself."""
        return Actor(self.person.login, self.person.holder)

    async def _check(self, act: ItemAction, doer: Person | None = None) -> None:
        if act in _HANDING_OUT and not self._is_for_people:
            raise Refusal(Cause.FORBIDDEN, "This work item is for a program or another worklist.")
        if act not in self.acts:
            raise Refusal(Cause.FORBIDDEN, why_not(act, self.resourcing, self.person, self.item))
        if doer:
            await self.check_four_eyes(doer)

    async def check_four_eyes(self, doer: Person, is_cleared: bool = False) -> None:
        # Asked again here, since the other task may have been done after the offer was made.
        performers = await self._performers()
        if doer.id in barred_by_four_eyes(self.task, performers):
            raise Refusal(
                Cause.FORBIDDEN,
                f"{doer} has done a task in this case that must be done by someone else than"
                " this one (four eyes).",
            )
        if not is_cleared:
            check_partners_known(self.task, performers, doer.holder)

    async def _assign(
        self, to: Person, actor: Actor, keep_draft: bool, override: bool = False
    ) -> Item:
        command = commands.AssignItem(self.item.id, to.holder, keep_draft, override)
        item = await self._run(command, actor)
        if to.id != self.person.id:
            await note_handover(self.tenant, self.number, [self.item])
        if self.item.status in STARTABLE:
            return (
                await start_if_automatic(self.tenant, self.number, item.id, self.task, to) or item
            )
        return item

    async def _run(self, command: commands.AnyCommand, actor: Actor) -> Item:
        answer = await run(self.tenant, self.number, actor, command, Items, self.once)
        return answer.reply.items[0]


async def open_work(tenant: Tenant, person: Person, number: int, serial: int) -> Work:
    """Read an item that the person may see, by its serial, which a loop does not use again."""
    gone = Refusal(Cause.NOT_FOUND, "This work item is no longer open, or somebody else has it.")
    in_range = 0 < number <= HIGHEST_NUMBER and 0 <= serial <= HIGHEST_NUMBER
    row = await tenant.read(find_item, (number, serial)) if in_range else None
    if row is None:
        raise gone
    work, is_theirs = await _read_work(tenant, person, number, f"{row.path}:{row.task}")
    if work.item.serial != serial or not is_theirs:
        raise gone
    return work


async def work_named(tenant: Tenant, person: Person, number: int, item_id: str) -> Work:
    """Read an item for a program that acts as the person. It is told why the item is not theirs."""
    work, is_theirs = await _read_work(tenant, person, number, item_id)
    if work.item.status is Status.PARENT:
        message = f"{work.item.task} has been started, and goes on under an id of its own."
        raise Refusal(Cause.CONFLICT, message)
    if not is_theirs:
        if work.item.holder:
            raise Refusal(Cause.FORBIDDEN, "Somebody else has this work item.")
        await work.check_four_eyes(person)
        raise Refusal(Cause.FORBIDDEN, f"{work.item.task} is not offered to {person}.")
    return work


async def earlier_answer(
    tenant: Tenant, number: int, once: IdempotentRequest | None
) -> Answer[Items] | None:
    """The answer that an earlier attempt got, since the item may have gone with it."""
    if not once or once.key:  # a key that goes with the step finds its own first reply
        return None
    found = await tenant.read(first_reply, number, once.request_id)
    if found and isinstance(found[0], Items) and tenant.shows(found[1]):
        return Answer(found[1], found[0])
    return None


async def _read_work(
    tenant: Tenant, person: Person, number: int, item_id: str
) -> tuple[Work, bool]:
    """Also gives whether the person may see it."""
    answer = await run(tenant, number, actor_of(person), commands.ReadItems(item_id), Items)
    if not answer.reply.items:
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {number}{item_id}.")
    item = answer.reply.items[0]
    offers = await offers_of(tenant)
    on_offer = item.is_free and not outside_worklist(tenant)
    covered = await covered_by(tenant, person)
    offered = on_offer and any(is_offered_to(offers, one, person, covered) for one in item.offered)
    is_left = any(item.holder == one.holder for one in covered)
    leads = await may(tenant, person, Right.LEAD, answer.specification_id)
    organisation = await organisation_of(tenant)
    spec = await tenant.model(answer.specification_id)
    work = Work(
        tenant, organisation, person, number, answer.specification_id, spec, item, is_left, leads
    )
    return work, offered or is_left or item.holder == person.holder or leads
