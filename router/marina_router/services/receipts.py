"""What the holder of a receipt's link is told: only what the model has written for the public."""

from dataclasses import dataclass

from marina.core.automation.mail import PUBLIC_OUTCOME, PUBLIC_STATUS
from marina.core.commands import ReadCase
from marina.core.documents import split_values
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, CaseView
from marina.store.public_forms import find_receipt
from marina.store.secrets import token_digest
from marina_router.routing.router import Tenant
from marina_router.services import cases
from marina_router.services.public_forms import PUBLIC
from marina_router.services.templates import filler_for


@dataclass(frozen=True)
class PublicStatus:
    number: int
    spec: Specification
    sent_at: int
    texts: list[str]
    is_closed: bool  # it has ended, and the model's statuses have nothing to say of that


async def public_status(tenant: Tenant, token: str) -> PublicStatus:
    receipt = await tenant.read(find_receipt, token_digest(token))
    if receipt is None:
        raise Refusal(Cause.NOT_FOUND, "There is no such receipt. Check that the link is whole.")
    answer = await cases.run(tenant, receipt.number, PUBLIC, ReadCase(), CaseView)
    case, spec = answer.reply, await tenant.model(answer.specification_id)
    values = split_values(case.data)[1] if case.data else {}
    filler = filler_for(tenant, receipt.number, case.reference, values)
    texts = [filler.fill(template) for template in _templates(spec, case) if template]
    has_statuses = any(
        PUBLIC_STATUS in one.attributes for one in (*spec.nets.values(), *spec.gateways.values())
    )
    is_closed = bool(case.ended_at) and has_statuses and not texts
    return PublicStatus(receipt.number, spec, case.started_at, texts, is_closed)


def _templates(spec: Specification, case: CaseView) -> list[str]:
    """Those of the tasks that are under way, or else of their subnets, or else the model's."""
    if case.ended_at:
        is_complete = case.state is CaseState.COMPLETED
        return [spec.root.attributes.get(PUBLIC_OUTCOME, "")] if is_complete else []
    tasks = [spec.parameters_of(spec.task(item.net, item.task)) for item in case.items]
    subnets = [spec.nets[net.net] for net in case.nets if net.path]
    for owners in (tasks, subnets, [spec.root]):
        if found := [text for one in owners if (text := one.attributes.get(PUBLIC_STATUS))]:
            return list(dict.fromkeys(found))
    return []
