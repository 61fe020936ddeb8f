"""One call on one of YAWL's interfaces, and the table of all actions."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from marina.core.commands import AnyCommand, ReadCase
from marina.core.items import Actor
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal, no_such_case
from marina.core.views import ENDED, CaseState, CaseView
from marina_router.routing.router import Tenant
from marina_router.services import cases, specifications
from marina_router.services.cases import Answer, Expected
from marina_router.services.records import SpecificationRecord
from marina_router.services.yawl_clients import sessions
from marina_router.yawl.forms import Form

A, B, E, X = "ia", "ib", "logGateway", "ix"
ANONYMOUS = Actor("", "")
Result = TypeVar("Result")


@dataclass(slots=True)
class Call:
    tenant: Tenant
    form: Form
    address: str
    actor: Actor = ANONYMOUS

    @property
    def caller(self) -> sessions.Caller:
        return sessions.Caller(self.actor.name, self.form.get("sessionHandle", ""), self.address)

    async def authenticate(self) -> None:
        """Set `actor` from the call's handle, and count the call against the tenant's rate."""
        tenant, handle = self.tenant, self.form.get("sessionHandle", "")
        self.actor = sessions.cached_actor(tenant, handle) or await sessions.renew(tenant, handle)
        await tenant.admit()

    def run(
        self, number: int, command: AnyCommand, expected: type[Expected]
    ) -> Awaitable[Answer[Expected]]:
        return cases.run(self.tenant, number, self.actor, command, expected)

    def model(self, specification_id: int) -> Awaitable[Specification]:
        return self.tenant.model(specification_id)

    async def running_case(self, number: int, detail: bool = True) -> Answer[CaseView]:
        """Read a case. To YAWL's clients, it exists only from its start to its end."""
        answer = await self.run(number, ReadCase(detail), CaseView)
        if answer.reply.state in ENDED or answer.reply.state is CaseState.SCHEDULED:
            raise no_such_case(number)
        return answer

    def specification(self) -> SpecificationRecord:
        form = self.form
        name = form.get("specidentifier") or form["specuri"]
        return specifications.loaded(self.tenant, name, form.get("specversion", ""))


async def unless_gone(work: Awaitable[Result]) -> Result | None:
    """The result of `work`, or None for an unknown id, which YAWL often answers with nothing."""
    try:
        return await work
    except Refusal as refusal:
        if refusal.cause is not Cause.NOT_FOUND:
            raise
        return None


Perform = Callable[[Call], Awaitable[str | AsyncIterator[bytes]]]
Performer = TypeVar("Performer", bound=Perform)


@dataclass(frozen=True, slots=True)
class Action:
    perform: Perform
    needs_handle: bool


# By interface, then by the value of the field `action`.
ACTIONS: dict[str, dict[str, Action]] = {A: {}, B: {}, E: {}, X: {}}


def action(
    interface: str, *names: str, needs_handle: bool = True
) -> Callable[[Performer], Performer]:
    def enter(perform: Performer) -> Performer:
        ACTIONS[interface].update(dict.fromkeys(names, Action(perform, needs_handle)))
        return perform

    return enter
