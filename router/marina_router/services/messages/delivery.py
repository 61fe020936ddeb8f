"""Takes stored messages to their cases. Every step here may be repeated, by any router."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import ParamSpec, TypeVar

from msgspec.structs import replace

from marina.core.automation.codelets import CODELET, SEND
from marina.core.automation.messages import values_for
from marina.core.commands import DeliverMessage, Launch, Message, RaiseIncident
from marina.core.documents import join_values
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.core.views import Done, Items
from marina.runtime.background import now_ms
from marina.runtime.memory import Hold
from marina.runtime.retry import ignoring_refusals, with_retries
from marina.store import messages
from marina.store.child_cases import Child, Stage
from marina.store.message_pairing import Wait, waits_after
from marina.store.message_table import UNDER_WAY, MessageRow, State
from marina.store.messages import RESUME_MS
from marina.store.polling import poll_forever
from marina_router.routing.router import Router, Tenant, TenantQuery
from marina_router.services import cases
from marina_router.services.attachments import pass_on
from marina_router.services.families import place_in_family
from marina_router.services.messages.receivers import receivers_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NOT_WAITING = (Cause.NOT_FOUND, Cause.CONFLICT)  # it has gone on, has ended or is set aside
_MAY_PASS = (Cause.QUOTA, Cause.RATE)
_PAGE = 100  # cases that a broadcast goes to at once
_PAGE_BYTES = 4 * 1024 * 1024
_PAGES_AWAITED = 10  # by its sender
_DUE_AT_ONCE = 200
_POLL_SECONDS = 1.0


async def write(
    tenant: Tenant,
    query: TenantQuery[Arguments, Result],
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    return await with_retries(
        lambda: tenant.router.database.write(query, tenant.id, *args, **kwargs)
    )


async def match(tenant: Tenant, name: str, key: str) -> None:
    """Delivers the kept messages with this name and key, for as long as somebody waits."""
    await _go_on_after(tenant, write(tenant, messages.claim_next, name, key, now_ms(), ()))


async def _go_on_after(tenant: Tenant, claiming: Awaitable[MessageRow | None]) -> None:
    if row := await claiming:
        await go_on(tenant, row)


async def go_on(tenant: Tenant, row: MessageRow, sender_waits: bool = False) -> MessageRow | None:
    """Delivers a claimed message, or launches its case. Returns the row if that has ended it.

    The kept messages with its name and key follow, for as long as somebody waits.
    A sender that waits is told of a refusal, which leaves no trace. Otherwise the case is told.
    """
    own, passed = row.id, list[int]()
    following: MessageRow | None = row
    ended = None
    while following:
        row, following = following, None
        try:
            if row.state is State.LAUNCHING:
                row, state = await _launch(tenant, row), State.LAUNCHED
            else:
                await _deliver_claimed(tenant, row, sender_waits and row.id == own)
                state = State.DELIVERED
            ending = write(tenant, messages.end_message, row, state, now_ms())
            if sender_waits:  # the case has it, and a resumed delivery would change nothing
                tenant.router.background.start(_go_on_after(tenant, ending))
            else:
                following = await ending
            ended = replace(row, state=state) if row.id == own else ended
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            if await _is_for_later(tenant, row, refusal):
                passed += [row.number] if refusal.cause is Cause.CONFLICT else []
                following = await write(tenant, messages.keep_again, row, now_ms(), passed)
            elif sender_waits and row.id == own:
                if following := await write(tenant, messages.withdraw_message, row, now_ms()):
                    with contextlib.suppress(Refusal):  # an outage: what is claimed is resumed
                        await go_on(tenant, following)
                raise
            elif refusal.cause not in _MAY_PASS or row.expires_at < now_ms():
                following = await _give_up(tenant, row, refusal)
                ended = replace(row, state=State.REFUSED) if row.id == own else ended
    return ended


async def _is_for_later(tenant: Tenant, row: MessageRow, refusal: Refusal) -> bool:
    if row.state is State.CLAIMED:
        return refusal.cause in NOT_WAITING
    # Another case has just taken its reference, and may come to wait for it.
    waited_for = any(not one.launches for one in await receivers_of(tenant, row.name))
    return refusal.cause is Cause.CONFLICT and waited_for and not row.broadcast


async def _give_up(tenant: Tenant, row: MessageRow, refusal: Refusal) -> MessageRow | None:
    if row.state is State.CLAIMED:
        await _raise_incident(tenant, row.number, refusal)
    return await write(tenant, messages.end_message, row, State.REFUSED, now_ms(), refusal.message)


async def _raise_incident(tenant: Tenant, number: int, refusal: Refusal) -> None:
    command = RaiseIncident("message", f"A message was refused. {refusal.message}")
    with ignoring_refusals():  # the case has ended
        await cases.run(tenant, number, CODELET, command, Done)


def _actor(row: MessageRow) -> Actor:
    return CODELET if row.sender else Actor(row.actor, CODELET.holder)


async def _deliver_claimed(tenant: Tenant, row: MessageRow, from_sender: bool) -> None:
    if from_sender:  # most likely the first attempt, which need not look for an earlier one
        with ignoring_refusals():
            return await _deliver(tenant, row, row.number, repeated=False)
    # A sender's request is counted already. Other large data is dropped until there is room.
    with contextlib.closing(Hold(tenant.traffic.shares.bodies)) as hold:
        size = 0 if from_sender else len(row.data)
        if not hold.try_take(size):
            row.data = ""
            await hold.take(size)
            stored = await tenant.read(messages.find_message, row.id)
            if not (stored and stored.data):  # another router has ended it
                return None
            row.data = stored.data
        return await _deliver(tenant, row, row.number)


async def _pass_files(tenant: Tenant, row: MessageRow, number: int) -> None:
    if row.sender:
        await pass_on(tenant, row.data, cases.split_item_id(row.sender)[0], number)


async def _deliver(tenant: Tenant, row: MessageRow, number: int, repeated: bool = True) -> None:
    await _pass_files(tenant, row, number)
    command = DeliverMessage(
        Message(row.name, row.key, row.data, row.broadcast), row.serial, row.sender
    )
    once = cases.IdempotentRequest(f"message-{row.id}", repeated)
    await cases.run(tenant, number, _actor(row), command, Items, once)


async def _launch(tenant: Tenant, row: MessageRow) -> MessageRow:
    """The number is stored first, so a repeat launches the same case. It changes `row` too."""
    spec = await tenant.model(row.specification_id)
    command = Launch(join_values("data", values_for(spec, spec.root, row.data)), row.key)
    once = cases.IdempotentRequest(f"message-{row.id}")
    if not row.number:
        await _choose_case(tenant, row)
    while True:
        await _pass_files(tenant, row, row.number)
        try:
            launch = (row.number, row.specification_id, _actor(row), command, once)
            await cases.launch_as(tenant, *launch)
            return row
        except cases.NumberInUse:  # a caller has chosen it
            await cases.skip_numbers_in_use(tenant)
            await _choose_case(tenant, row)


async def _choose_case(tenant: Tenant, row: MessageRow) -> None:
    child = None
    if row.sender:  # so that cases which launch each other without end are stopped
        parent, item = cases.split_item_id(row.sender)
        root, depth, position = await place_in_family(tenant, parent, len(row.data))
        child = Child(
            number=0,
            parent=parent,
            item=item,
            started_at=0,
            codelet=SEND,
            state=Stage.ADMITTED,
            root=root,
            depth=depth,
            position=position,
        )
    fresh = await cases.next_number(tenant)
    if child:  # one broadcast can launch several, which must differ in `started_at`
        child.number = child.started_at = fresh
    stored = await write(tenant, messages.choose_case, row, fresh, child)
    if stored is None or stored.state not in (State.LAUNCHING, State.LAUNCHED):
        raise Refusal(Cause.CONFLICT, "Another attempt to launch this case has been refused.")
    row.number = stored.number


async def broadcast(tenant: Tenant, row: MessageRow) -> tuple[list[int], State]:
    """Delivers to the first cases, and returns those. The rest get it in the background."""
    reached: list[int] = []
    after: Wait | None = Wait("", 0, 0)
    for _ in range(_PAGES_AWAITED):
        after = after and await _broadcast_page(tenant, row, after, reached)
    if after:
        tenant.router.background.start(_broadcast_rest(tenant, row, after))
    return sorted(set(reached)), State.BROADCASTING if after else State.DELIVERED


async def _broadcast_rest(tenant: Tenant, row: MessageRow, after: Wait | None) -> None:
    while after:
        after = await _broadcast_page(tenant, row, after, [])


async def _broadcast_page(
    tenant: Tenant, row: MessageRow, after: Wait, reached: list[int]
) -> Wait | None:
    """Returns where to go on, or None once the broadcast has ended."""

    async def deliver(number: int) -> None:
        try:
            await _deliver(tenant, row, number)
            reached.append(number)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            if refusal.cause not in NOT_WAITING:
                await _raise_incident(tenant, number, refusal)

    size = max(1, min(_PAGE, _PAGE_BYTES // len(row.data)))
    page = await tenant.read(waits_after, row, after, size)
    await asyncio.gather(*map(deliver, dict.fromkeys(wait.number for wait in page)))
    if len(page) < size:
        await write(tenant, messages.end_message, row, State.DELIVERED, now_ms())
        return None
    await write(tenant, messages.postpone_check, row, now_ms() + RESUME_MS)
    return page[-1]


async def resume_messages(router: Router) -> None:
    """Expires kept messages, and finishes the deliveries that a router has left half done."""
    resuming: set[tuple[int, str]] = set()

    async def resume(tenant_id: int, message_id: str) -> None:
        try:
            tenant = await router.tenant(tenant_id)
            row = await tenant.read(messages.find_message, message_id)
            if row and row.state is State.BROADCASTING:
                await _broadcast_rest(tenant, row, Wait("", 0, 0))
            elif row and row.state in UNDER_WAY:
                await go_on(tenant, row)
        except Refusal:  # an outage, or a suspended tenant: it is due again soon
            pass
        finally:
            resuming.remove((tenant_id, message_id))

    async def poll() -> None:
        more = await router.database.read(messages.any_due, now_ms())
        while more:
            stalled, more = await router.database.write(messages.take_due, now_ms(), _DUE_AT_ONCE)
            for one in set(stalled) - resuming:
                resuming.add(one)
                router.background.start(resume(*one))

    await poll_forever(poll, _POLL_SECONDS)
