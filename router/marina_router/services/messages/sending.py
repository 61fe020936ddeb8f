"""Takes a message from a caller or a Send task: it is delivered, launches a case, or is kept."""

import secrets
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from marina.core.automation.messages import unique_among
from marina.core.commands import DeliverMessage, Message
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items
from marina.runtime.background import now_ms
from marina.store import messages
from marina.store.message_pairing import first_wait, unsettled_claim
from marina.store.message_table import MessageRow, State
from marina.store.unique_references import case_with_reference
from marina_router.routing.router import Tenant
from marina_router.services import cases
from marina_router.services.messages import delivery, receivers
from marina_router.services.messages.receivers import Receiver
from marina_router.services.search import Page, page_of, position_of


@dataclass(frozen=True, slots=True)
class Sent:
    id: str
    state: State
    cases: list[int]  # that have taken it or were launched; of a large broadcast, the first
    expires_at: int = 0  # of one that is kept
    key_used_by: int = 0  # the case that it is kept with


async def send(
    tenant: Tenant,
    actor: Actor,
    message: Message,
    message_id: str = "",
    sender: str = "",
    with_key: cases.IdempotentRequest | None = None,
) -> Sent:
    """Sends a message. Calls with the same `message_id` send it once between them.

    `sender` is the id of a Send task's item. Its data may have more than the receiver takes.
    `with_key` names the command that delivers it, and raises `NeedsClaim` if nobody waits.
    """
    candidates = await receivers.receivers_of(tenant, message.name)
    if not candidates:
        if sender and message.broadcast:  # a model may announce what nobody cares about
            return Sent(message_id, State.DELIVERED, [])
        raise await receivers.no_receiver(tenant, message.name)
    if not sender:
        receivers.refuse_unknown_fields(message, candidates)
    models = msgspec.json.encode(tenant.only_models).decode() if tenant.only_models else ""
    tenant, now = tenant.whole, now_ms()  # a delivery goes on with the messages of others
    row = MessageRow(
        id=message_id or secrets.token_hex(12),
        name=message.name,
        key=message.key,
        data=message.data,
        broadcast=message.broadcast,
        actor=actor.name,
        sender=sender,
        sent_at=now,
        expires_at=now + 1000 * message.keep_seconds,
        models=models,
        any_case=message.any_case,
    )
    is_direct = (with_key or not message_id) and not message.broadcast
    if is_direct and (number := await _at_once(tenant, actor, message, models, with_key)):
        return Sent(row.id, State.DELIVERED, [number])
    if with_key:
        raise cases.NeedsClaim
    await receivers.check_data(tenant, message, candidates)
    if message.broadcast:
        return await _broadcast(tenant, row, candidates)
    row.specification_id = await _to_launch(tenant, message, candidates)
    takers = {tenant.specifications[one.specification_id].key for one in candidates}
    return await _store_and_deliver(tenant, row, takers)


async def _at_once(
    tenant: Tenant,
    actor: Actor,
    message: Message,
    models: str,
    once: cases.IdempotentRequest | None,
) -> int:
    """Delivers straight to a case that waits, which takes one commit and stores no message."""
    wait = await tenant.read(first_wait, message.name, message.key, models)
    if wait is None:
        return 0
    try:
        command = DeliverMessage(message, wait.serial)
        await cases.run(tenant, wait.number, actor, command, Items, once)
    except Refusal as refusal:
        if refusal.cause not in delivery.NOT_WAITING:
            raise
        return 0
    return wait.number


async def _to_launch(tenant: Tenant, message: Message, candidates: list[Receiver]) -> int:
    """Chooses the specification that the message launches if nobody waits, or 0."""
    starts = [one.specification_id for one in candidates if one.launches]
    if len(starts) > 1:
        names = " and ".join(sorted(tenant.specifications[one].uri for one in starts))
        raise Refusal(
            Cause.CONFLICT,
            f'The message "{message.name}" would launch {names}. Give each a name of its own,'
            " or broadcast it.",
        )
    if not starts:
        return 0
    # The open case with this reference may come to wait for it.
    model = unique_among(await tenant.model(starts[0])) if len(candidates) > 1 else ""
    if not model:
        return starts[0]
    open_case = await tenant.read(case_with_reference, model, message.key)
    return 0 if open_case else starts[0]


async def _store_and_deliver(tenant: Tenant, new: MessageRow, takers: set[str]) -> Sent:
    if earlier := await tenant.read(unsettled_claim, new.name, new.key):
        await delivery.go_on(tenant, earlier)
    row = await delivery.write(tenant, messages.add_message, new, takers)
    if row.state in (State.CLAIMED, State.LAUNCHING):
        ended = await delivery.go_on(tenant, row, sender_waits=True)
        row = ended or await tenant.read(messages.find_message, row.id) or row
    if row.state is State.REFUSED:
        raise Refusal(Cause.INVALID, row.cause)
    unwanted = row.state is State.KEPT and row.expires_at == row.sent_at
    if unwanted and await delivery.write(tenant, messages.delete_message, row):
        waits = f'the message "{row.name}" with the key "{row.key}"'
        raise Refusal(Cause.NOT_FOUND, f"No case waits for {waits}, and it was not to be kept.")
    if row.state in (State.DELIVERED, State.LAUNCHED):
        return Sent(row.id, row.state, [row.number])
    return Sent(row.id, State.KEPT, [], row.expires_at, row.number)


async def _broadcast(tenant: Tenant, row: MessageRow, candidates: list[Receiver]) -> Sent:
    row.state = State.BROADCASTING
    stored = await delivery.write(tenant, messages.add_message, row)
    reached: list[int] = []
    state = stored.state
    if state is State.BROADCASTING:
        reached, state = await delivery.broadcast(tenant, stored)
    for one in candidates:
        if one.launches:
            launch = replace(row, id=f"{row.id}-{one.specification_id}", state=State.LAUNCHING)
            launch.specification_id = one.specification_id
            launch = await delivery.write(tenant, messages.add_message, launch)
            if launch.state is State.LAUNCHING:
                launch = await delivery.go_on(tenant, launch) or launch
            reached += [launch.number] if launch.state is State.LAUNCHED else []
    return Sent(row.id, state, reached)


async def find_messages(
    tenant: Tenant, state: str, name: str = "", key: str = "", cursor: str = "", limit: int = 50
) -> Page[MessageRow]:
    """Lists stored messages without their data, newest first."""
    before = position_of(cursor)
    rows = await tenant.read(messages.list_messages, State(state), name, key, before, limit + 1)

    def position(last: MessageRow) -> tuple[int, int]:
        earlier = before[1] if before and before[0] == last.sent_at else 0
        return last.sent_at, earlier + sum(row.sent_at == last.sent_at for row in rows[:limit])

    return page_of(rows, limit, position)


async def discard(tenant: Tenant, message_id: str) -> None:
    """Deletes a message that no case has taken."""
    row = None if "\0" in message_id else await tenant.read(messages.find_message, message_id)
    if row is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no message {message_id[:100]}.")
    untaken = row.state in (State.KEPT, State.EXPIRED, State.REFUSED)
    if not (
        untaken and await tenant.router.database.write(messages.delete_message, tenant.id, row)
    ):
        raise Refusal(Cause.CONFLICT, "The message has already gone to a case.")
