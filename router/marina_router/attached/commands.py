"""Commands on attached cases, which is how the JSON API and the portal reach them.

A read is answered by Marina's kernel, from the case as its engine exports it.
"""

import contextlib

from marina.core import commands
from marina.core.items import ENGINE
from marina.core.kernel import Case, apply
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.core.views import AnyReply, Done
from marina.protocol.messages import Applied, Apply
from marina.runtime.background import now_ms
from marina.store.attached_cases import Stage
from marina_router.attached import client
from marina_router.attached.calls import HasLeft, RemoteCase, find_remote, record_unannounced_end
from marina_router.attached.launches import launch_if_kept
from marina_router.attached.lists import index_items
from marina_router.attached.sync import sync_cases
from marina_router.routing.router import Tenant
from marina_router.services.cases import NeedsClaim


class AttachedCommands:
    """What `Router.attached` offers to the services."""

    async def launch(self, tenant: Tenant, call: Apply) -> bool:
        return type(call.command) is commands.Launch and await launch_if_kept(tenant, call)

    async def run(self, tenant: Tenant, call: Apply) -> Applied | None:
        while remote := await find_remote(tenant, call.number):
            with contextlib.suppress(HasLeft):
                return Applied(await _run(remote, call), remote.record.id)
        return None

    async def require_own(self, tenant: Tenant, number: int, what: str) -> None:
        if remote := await find_remote(tenant, number):
            raise remote.refusal(what)

    async def index_items(self, tenant: Tenant) -> None:
        await index_items(tenant.whole)

    async def count_cases(self, tenant: Tenant) -> None:
        for engine in (await client.engines_of(tenant)).values():
            with contextlib.suppress(Refusal):  # then the count stays as it was
                await sync_cases(tenant.router, engine)


async def _run(remote: RemoteCase, call: Apply) -> AnyReply:
    if type(call.command) is commands.CancelCase:
        if call.key:
            raise NeedsClaim
        await remote.change("cancelCase", caseID=remote.case.local_id)
        return Done()
    if not isinstance(call.command, commands.Read):
        raise remote.refusal(
            "work is done only through YAWL's Interface B. Here it can be read or cancelled"
        )
    if adoption := await remote.export():
        return await try_out(remote, adoption, call.command)
    if remote.case.stage is Stage.LAUNCHING:
        raise Refusal(Cause.UNAVAILABLE, f"Case {call.number} has not started yet. Try again.")
    await record_unannounced_end(remote.tenant.router, remote.engine, remote.case)
    raise HasLeft


async def try_out(remote: RemoteCase, adoption: commands.Adopt, read: commands.Read) -> AnyReply:
    """Adopt a case in memory only, and read it."""
    tenant = remote.tenant
    model = await tenant.model(remote.record.id)

    def work(context: StepContext) -> AnyReply:
        apply(model, case := Case(), adoption, ENGINE, context)
        return apply(model, case, read, ENGINE, context).reply

    return await tenant.router.sandbox.step(work, now_ms(), tenant.id)
