"""A launch that is only tried out, and one that happens once however often it is asked for."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from marina.core.commands import Launch
from marina.core.items import Actor
from marina.core.kernel import Case, apply
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.runtime.retry import with_retries
from marina.store import idempotency
from marina.store.launch_files import launching
from marina.store.secrets import token_digest
from marina.store.steps import first_reply
from marina_router.routing.router import Tenant
from marina_router.services import cases


async def check_launch(tenant: Tenant, model: Specification, actor: Actor, command: Launch) -> None:
    """Refuse a launch that an engine would refuse, by trying its first step here."""
    await tenant.router.sandbox.step(
        lambda context: apply(model, Case(), command, actor, context), now_ms(), tenant.id
    )


@dataclass(frozen=True)
class Launched:
    number: int
    earlier: bool  # by an earlier attempt, so this one has done nothing
    differs: bool  # an earlier attempt had other content, and the case may have that


async def launch_once(
    tenant: Tenant,
    specification_id: int,
    actor: Actor,
    command: Launch,
    key: str,
    content_hash: str,
    give_files: Callable[[int], Awaitable[None]],
) -> Launched:
    """Launch a case at most once: all attempts under a key share its number and request id.

    `give_files` binds the form's files to a case or its launch, or with 0 lets them expire.
    """
    row, write = (tenant.id, token_digest(key)), tenant.router.database.write_statement
    spare = await cases.next_number(tenant)
    mine = idempotency.KeyUse(content_hash, secrets.token_hex(12), [spare])
    use = await with_retries(lambda: write(idempotency.claim_key, *row, mine))
    if use.status == idempotency.ERASED:
        tenant.traffic.numbers.appendleft(spare)
        raise Refusal(Cause.NOT_FOUND, "This form has launched a case, which has been erased.")
    once = cases.IdempotentRequest(use.request_id, repeated=use.request_id != mine.request_id)
    (number,), differs = use.case_numbers, use.request_hash != content_hash
    if once.repeated:
        tenant.traffic.numbers.appendleft(spare)
        if await tenant.read(first_reply, number, once.request_id):
            if not differs:
                await give_files(number)
            return Launched(number, True, differs)
    while True:
        await give_files(launching(number))
        try:
            await cases.launch_as(tenant, number, specification_id, actor, command, once)
            break
        except cases.NumberInUse:
            await cases.skip_numbers_in_use(tenant)
            choice = (0, number, await cases.next_number(tenant))
            number = await tenant.router.database.write(
                idempotency.replace_case_number, *row, *choice
            )
        except Refusal as refusal:
            if refusal.cause is not Cause.UNAVAILABLE and not once.repeated:  # surely not launched
                await write(idempotency.delete_key, *row)
                await give_files(0)
                if refusal.cause is Cause.INVALID:
                    tenant.traffic.numbers.appendleft(number)
            raise
    await give_files(number)
    return Launched(number, False, differs)
