"""Reserves a partition of a case for one person, and makes the file that goes offline."""

import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from marina.analysis.partitions import Partition
from marina.analysis.partitions.requirements import label
from marina.core import commands
from marina.core.audiences import (
    Offers,
    audience_of,
    barred_by_four_eyes,
    under_four_eyes,
    unknown_partners,
)
from marina.core.caching import cached_async
from marina.core.documents import split_values
from marina.core.items import UNFINISHED, Actor, Item, Status
from marina.core.model import Resourcing, Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, CaseView, Reply, Text
from marina.offline.bundle import FILES_BYTES, Bundle, CheckedOutPartition, File, Work, write_bundle
from marina.offline.excerpt import excerpt, tasks_within
from marina.offline.replica import replay
from marina.offline.running_partitions import (
    RunningPartition,
    as_a_case,
    partitions_with,
    running_partitions_with,
    state_of,
    tasks_around,
)
from marina.runtime.background import now_ms
from marina.schemas.checkouts import MOST_HOURS
from marina.store import checkouts
from marina.store.checkouts import Checkout
from marina.store.passed_attachments import attachment_sizes
from marina.store.people import Person
from marina_router.routing.router import Tenant
from marina_router.services.attachments import find_attachment
from marina_router.services.cases import IdempotentRequest, run
from marina_router.services.destinations import outside_worklist
from marina_router.services.offering import offers_of
from marina_router.services.offline.checkouts import end_reservation
from marina_router.services.specifications import document_of, record_of

_SECONDS = 20.0
_HIGHEST_ID = 10**15 - 1


@cached_async
async def _partitions(
    tenant: Tenant, specification_id: int, net: str, task: str
) -> list[Partition]:
    """Kept, since the page of each work item asks whether it can go offline."""
    spec, sandbox = await tenant.model(specification_id), tenant.router.sandbox
    return await sandbox.run(partitions_with, spec, net, task, tenant=tenant.id, seconds=_SECONDS)


@dataclass
class Option:
    running_partition: RunningPartition
    tasks: list[Task]  # those that somebody does, in subnets too
    obstacle: str  # why this caller cannot take it now


@dataclass
class CheckoutCandidate:
    """A work item with which somebody wants to go offline."""

    tenant: Tenant
    actor: Actor
    person: Person | None  # None where an API key takes the work itself
    number: int
    specification_id: int
    spec: Specification
    case: CaseView
    item: Item

    async def options(self) -> list[Option]:
        """The partitions that begin at this item, the largest first."""
        around = ((net.net, task) for net, task in tasks_around(self.case, self.item))
        known = {at: await _partitions(self.tenant, self.specification_id, *at) for at in around}
        portions = running_partitions_with(self.case, self.item, lambda *at: known[at])
        offers, options = await offers_of(self.tenant), []
        for running_partition in portions:
            within = tasks_within(self.spec, running_partition.partition)
            tasks = [task for task in within if task.decomposition in self.spec.gateways]
            options.append(
                Option(running_partition, tasks, self._obstacle(running_partition, tasks, offers))
            )
        return options

    def _obstacle(
        self, running_partition: RunningPartition, tasks: list[Task], offers: Offers
    ) -> str:
        if self.case.state is CaseState.SUSPENDED:
            return "The case is suspended."
        nets, items = state_of(self.spec, self.case, running_partition)
        live = [item for item in items if item.status in UNFINISHED]
        for item in live:
            name = label(self.spec.task(item.net, item.task))
            if item.holder.startswith("device:"):
                return f"{name} is already checked out."
            if item.holder not in ("", self.actor.holder):
                return f"Somebody else has {name}."
            if item.blocked or item.status is Status.SUSPENDED:
                return f"{name} is suspended, or waits for a retry."
        if (person := self.person) is None:
            apart = [label(task) for task in tasks if task.id in under_four_eyes(self.spec)]
            return f"{apart[0]} is under four eyes. Name the person who does it." if apart else ""
        if outside_worklist(self.tenant):
            return "All work goes to an outside worklist."
        if barred := four_eyes(tasks, self.case, person):
            return barred
        if person.administrator:
            return ""
        # What the partition itself writes can still change to whom its tasks are offered.
        values = split_values(nets[0].data)[1]
        settled = {n: v for n, v in values.items() if n not in running_partition.partition.writes}
        performers = {task.id: [person.holder] for task in tasks} | self.case.performers
        for task in tasks:
            rule = task.resourcing or Resourcing()
            known = settled if task.net == running_partition.partition.net else {}
            audience = audience_of(task, known, performers)
            theirs = [
                bool(item.holder) or any(offers.includes(one, person.id) for one in item.offered)
                for item in live
                if (item.net, item.task) == (task.net, task.id) and (item.holder or item.offered)
            ]
            by_rule = rule.system_offers and person.id in offers.members(audience)
            if not (all(theirs) if theirs else by_rule):
                return f"{label(task)} is not offered to {person}."
        return ""

    async def choose(self, last_task: str) -> Option:
        """Pick the largest partition that the caller may take, and that ends as asked."""
        options = await self.options()
        fitting = [
            one for one in options if last_task in ("", one.running_partition.partition.exit)
        ]
        if chosen := next((one for one in fitting if not one.obstacle), None):
            return chosen
        if fitting:
            raise Refusal(Cause.CONFLICT, f"Cannot check out. {fitting[-1].obstacle}")
        if options:
            ends = ", ".join(one.running_partition.partition.exit for one in options[:20])
            raise Refusal(Cause.INVALID, f"The work can end with {ends}, but not with {last_task}.")
        raise Refusal(Cause.CONFLICT, f"{self.item.task} is in no partition that can go offline.")

    async def check_out(self, last_task: str, hours: float, checkout_id: int) -> Checkout:
        if not 0 < hours <= MOST_HOURS:
            raise Refusal(Cause.INVALID, f"A check-out lasts {MOST_HOURS // 24} days at most.")
        running_partition, now, person = (
            (await self.choose(last_task)).running_partition,
            now_ms(),
            self.person,
        )
        checkout = Checkout(
            id=checkout_id,
            number=self.number,
            specification_id=self.specification_id,
            person=person.id if person else "",
            taker=self.actor.name,
            net=running_partition.partition.net,
            tasks=list(running_partition.partition.tasks),
            created_at=now,
            expires_at=now + round(hours * 3_600_000),
        )
        write, tenant_id = self.tenant.router.database.write, self.tenant.id
        held = [
            item
            for item in state_of(self.spec, self.case, running_partition)[1]
            if item.holder and item.status in UNFINISHED
        ]
        # The row comes first, so that no reservation is ever without one to revoke it by.
        await write(checkouts.add_checkout, tenant_id, checkout)
        try:
            if held:
                await self._run(self.actor, [commands.ReleaseItem(item.id) for item in held])
            package = await self._pack(
                checkout, running_partition, await self._reserve(checkout, running_partition)
            )
            bundle = write_bundle(Bundle(package, Work()))
        except Refusal:
            await end_reservation(self.tenant, checkout, self.actor.name)
            for item in held:
                with suppress(Refusal):
                    await self._run(self.actor, [commands.AssignItem(item.id, item.holder)])
            await write(checkouts.remove_checkout, tenant_id, checkout)
            raise
        await write(checkouts.keep_bundle, tenant_id, checkout, bundle)
        return checkout

    async def _run(self, actor: Actor, steps: list[commands.AnyCommand]) -> Reply:
        command = commands.Together(steps)
        return (await run(self.tenant, self.number, actor, command, Reply)).reply

    async def _reserve(self, checkout: Checkout, running_partition: RunningPartition) -> CaseView:
        partition, own = (
            running_partition.partition,
            state_of(self.spec, self.case, running_partition)[0][0],
        )
        steps: list[commands.AnyCommand] = [
            commands.Reserve(partition.tasks, checkout.expires_at, running_partition.path)
        ]
        if not own.tokens and not own.busy:  # until it starts, a rival can take the entry's token
            steps.append(commands.StartItem(self.item.id))
        device = Actor(self.actor.name, checkout.holder)
        case = await self._run(device, [*steps, commands.ReadCase()])
        assert isinstance(case, CaseView)
        return case

    async def _pack(
        self, checkout: Checkout, running_partition: RunningPartition, case: CaseView
    ) -> CheckedOutPartition:
        router, tenant = self.tenant.router, self.tenant
        nets, items = state_of(self.spec, case, running_partition)
        if not any(item.status in UNFINISHED for item in items):
            raise Refusal(Cause.CONFLICT, "Somebody else has just done this work.")
        nets, items = as_a_case(nets, [await self._with_input(item) for item in items])
        model = await self._excerpt(running_partition)
        seen = [net.data for net in nets] + [f"{item.data} {item.draft}" for item in items]
        package = CheckedOutPartition(
            id=checkout.id,
            tenant=tenant.name,
            case=self.number,
            reference=case.reference,
            person=str(self.person or self.actor.name),
            created_at=checkout.created_at,
            expires_at=checkout.expires_at,
            model=model,
            nets=nets,
            items=items,
            files={},
            language=tenant.record.settings.language,
        )
        # Better to hear now than in the field that it cannot run.
        await router.sandbox.run(replay, package, Work(), tenant=tenant.id, seconds=_SECONDS)
        return replace(package, files=await self._files(" ".join(seen)))

    async def preview(self, running_partition: RunningPartition) -> CheckedOutPartition:
        """The partition as a check-out would give it, but with nothing reserved or started."""
        nets, items = state_of(self.spec, self.case, running_partition)
        if not nets[0].tokens and not nets[0].busy:
            nets, items = [replace(nets[0], tokens={self.spec.nets[nets[0].net].start: 1})], []
        nets, items = as_a_case(nets, items)
        model, now = await self._excerpt(running_partition), now_ms()
        return CheckedOutPartition(1, "", self.number, "", "", now, now, model, nets, items, {})

    async def _excerpt(self, running_partition: RunningPartition) -> str:
        tenant, partition = self.tenant, running_partition.partition
        document = await document_of(tenant, await record_of(tenant, self.specification_id))
        return await tenant.router.sandbox.run(
            excerpt, document, self.spec, partition, tenant=tenant.id, seconds=_SECONDS
        )

    async def _with_input(self, item: Item) -> Item:
        """Read an item's input, which an added instance does not show until it starts."""
        if item.parent is None or item.data is not None:
            return item
        reply = await self._run(self.actor, [commands.ReadInput(item.id)])
        assert isinstance(reply, Text)
        return replace(item, data=reply.text)

    async def _files(self, seen: str) -> dict[int, File]:
        """Pick the attachments that the data names, smallest first, for half of the room."""
        named, room, files = set(re.findall("[0-9]+", seen)), FILES_BYTES // 2, {}
        sizes = await self.tenant.read(attachment_sizes, self.number)
        for file_id, size in sizes.items():
            if str(file_id) in named and (room := room - size) >= 0:
                file = await find_attachment(self.tenant, str(file_id))
                files[file_id] = File(file.name, file.content)
        return files


def four_eyes(tasks: list[Task], case: CaseView, person: Person) -> str:
    """Why the person may not do these tasks, or nothing."""
    for task in tasks:
        if person.id in barred_by_four_eyes(task, case.performers):
            return f"{label(task)} must be done by someone else than {person} (four eyes)."
        if unknown_partners(task, case.performers, person.holder):
            return f"An administrator must assign {label(task)}, and override four eyes."
    return ""


def new_checkout_id(once: IdempotentRequest | None = None) -> int:
    """Make the id of a check-out. A repeated request gets the same one."""
    seed = once.request_id.encode() if once else secrets.token_bytes()
    return 1 + int.from_bytes(hashlib.sha256(seed).digest()) % _HIGHEST_ID


async def checkout_candidate(
    tenant: Tenant, actor: Actor, person: Person | None, number: int, item_id: str
) -> CheckoutCandidate:
    """Prepare to check out from a work item, as `person` if there is one."""
    actor = Actor(person.login, person.holder) if person else actor
    answer = await run(tenant, number, actor, commands.ReadCase(), CaseView)
    case, specification_id = answer.reply, answer.specification_id
    item = next((item for item in case.items if item.id == item_id), None)
    if item is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {number}{item_id}.")
    spec = await tenant.model(specification_id)
    return CheckoutCandidate(tenant, actor, person, number, specification_id, spec, case, item)
