"""Which of a tenant's loaded models take a message, and whether its data fits one of them."""

from dataclasses import dataclass

from marina.core.automation.messages import fields_of, receivers
from marina.core.caching import cached_async
from marina.core.commands import Message
from marina.core.datatypes.json_in import unknown
from marina.core.json_text import parse_json
from marina.core.kernel.messages import check_fit
from marina.core.model import Net
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.runtime.retry import ignoring_refusals
from marina_router.routing.router import Tenant
from marina_router.services.specifications import loaded
from marina_router.services.suggestions import suggestion


@dataclass(frozen=True, slots=True)
class Receiver:
    specification_id: int
    decomposition: str
    fields: tuple[str, ...]
    launches: bool


@cached_async
async def receivers_by_name(tenant: Tenant) -> dict[str, list[Receiver]]:
    """Newest first. Only the highest version of a model is launched."""
    found: dict[str, list[Receiver]] = {}
    for record in sorted(tenant.specifications.values(), key=lambda one: -one.id):
        is_highest = loaded(tenant, record.key).id == record.id
        with ignoring_refusals():  # a model that cannot be read takes no messages
            for name, takers in receivers(await tenant.model(record.id)).items():
                for one in takers:
                    launches = isinstance(one, Net)
                    if is_highest or not launches:
                        receiver = Receiver(record.id, one.id, tuple(fields_of(one)), launches)
                        found.setdefault(name, []).append(receiver)
    return found


async def receivers_of(tenant: Tenant, name: str) -> list[Receiver]:
    by_name = await receivers_by_name(tenant)
    return by_name.get(name, []) + by_name.get("", [])


async def no_receiver(tenant: Tenant, name: str) -> Refusal:
    hint = suggestion(name, {one: one for one in await receivers_by_name(tenant)})
    return Refusal(Cause.INVALID, f'No loaded specification takes the message "{name}".{hint}')


def refuse_unknown_fields(message: Message, candidates: list[Receiver]) -> None:
    known = dict.fromkeys(field for one in candidates for field in one.fields)
    if faults := [unknown(one, one, known) for one in parse_json(message.data) if one not in known]:
        reason = f'No task takes this data of the message "{message.name}": {faults[0].message}'
        raise Refusal(Cause.INVALID, reason, tuple(faults[:100]))


async def check_data(tenant: Tenant, message: Message, candidates: list[Receiver]) -> None:
    """Refuses data that fits none of them, with the reason of the newest."""
    refusals = []
    for one in candidates:
        try:
            return await _check(tenant, message, one)
        except Refusal as refusal:
            if refusal.cause is not Cause.INVALID:
                raise
            refusals.append(refusal)
    raise refusals[0]


async def _check(tenant: Tenant, message: Message, receiver: Receiver) -> None:
    spec = await tenant.model(receiver.specification_id)
    await tenant.router.sandbox.step(
        lambda context: check_fit(spec, receiver.decomposition, message, context),
        now_ms(),
        tenant.id,
    )
