"""Calls about one case on an attached engine."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from marina.core.commands import Adopt
from marina.core.documents import inner_xml, serialize
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from marina.runtime.retry import with_retries
from marina.store import attached_cases
from marina.store.attached_cases import OPEN, AttachedCase, Stage
from marina.store.attached_engines import AttachedEngine
from marina.store.specifications import SpecificationRecord
from marina_router.attached import client, ids
from marina_router.routing.engines import OutcomeUnknown
from marina_router.routing.router import Router, Tenant
from marina_router.services import cases
from marina_router.services.specifications import record_of
from marina_router.services.yawl_xml.markup import SUCCESS
from marina_router.yawl.exported_cases import ExportedCase, cases_in
from marina_router.yawl_import.connection import EngineFailure

_REPLIES_WITH_DATA = ("getCaseData", "getStartingDataSnapshot", "getParameterInstanceSummary")
_STATUS_AFTER = {"suspend": ("Suspended",), "unsuspend": ("Enabled", "Fired", "Executing")}


class HasLeft(Exception):
    """The case has ended or moved since it was looked up. Nothing was sent."""


@dataclass(slots=True)
class RemoteCase:
    """A case that is open on an attached engine. Its replies have the tenant's ids."""

    tenant: Tenant
    engine: AttachedEngine
    case: AttachedCase
    record: SpecificationRecord

    @classmethod
    async def of(cls, tenant: Tenant, engine: AttachedEngine, case: AttachedCase) -> "RemoteCase":
        return cls(tenant, engine, case, await record_of(tenant, case.specification_id))

    def refusal(self, what: str) -> Refusal:
        return Refusal(
            Cause.CONFLICT,
            f"Case {self.case.number} runs on the attached YAWL engine {self.engine.id}, where"
            f" {what}. That ends when the operator drains the engine.",
        )

    async def read(self, action: str, **fields: str) -> str:
        return await self._translated(client.ask, action, fields)

    async def change(self, action: str, **fields: str) -> str:
        """Send a call once. If its reply is lost, look whether it has had its effect."""
        router = self.tenant.router
        write = router.database.write_statement
        if not await with_retries(lambda: write(attached_cases.begin_call, self.case)):
            raise HasLeft
        is_over = False
        try:
            reply = await self._translated(client.send, action, fields)
            is_over = True
        except OutcomeUnknown as unknown:
            reply = await self._find_out(action, fields.get("workItemID", ""), unknown)
            is_over = True
        except Refusal:
            is_over = True
            raise
        finally:
            if is_over:  # otherwise the engine may yet act, so a move has to wait
                router.background.start(write(attached_cases.end_call, self.case))
        if action == "cancelCase":
            await router.database.write(attached_cases.record_end, self.case, CaseState.CANCELLED)
        return reply

    async def _translated(
        self, call: Callable[..., Awaitable[str]], action: str, fields: dict[str, str]
    ) -> str:
        try:
            reply = await call(self.tenant.router, self.engine, "ib", action, **fields)
        except EngineFailure as failure:
            message = ids.failure_in_global(str(failure), self.case, self.record)
            raise Refusal(Cause.CONFLICT, message) from None
        if action in _REPLIES_WITH_DATA or self.case.local_id not in reply + fields.get(
            "caseID", ""
        ):
            return reply
        tree = await client.parsed(reply)
        ids.to_global(tree, self.case, self.record)
        return inner_xml(tree)

    async def _find_out(self, action: str, item_id: str, unknown: OutcomeUnknown) -> str:
        with contextlib.suppress(Refusal):
            if reply := await self._reply_if_done(action, item_id):
                return reply
        message = f"{unknown.message} The call may or may not have taken effect."
        raise OutcomeUnknown(Cause.UNAVAILABLE, message)

    async def _reply_if_done(self, action: str, item_id: str) -> str:
        if action == "cancelCase":
            return "" if await self.export() else SUCCESS
        item_id = f"{self.case.number}{item_id.removeprefix(self.case.local_id)}"
        listed = await self.read("getWorkItemsWithIdentifier", idType="case", id=self.case.local_id)
        path, _, task = item_id.partition(":")
        of_task = [one for one in await client.parsed(listed) if one.findtext("taskid") == task]
        named = [one for one in of_task if one.findtext("caseid") == path]
        if action == "checkin":
            return SUCCESS if all(one.findtext("status") == "Complete" for one in named) else ""
        wanted = _STATUS_AFTER.get(action, ())
        if action in ("checkout", "startOne"):
            wanted = ("Executing",)
            named += [
                one for one in of_task if one.findtext("caseid", "").rpartition(".")[0] == path
            ]
        done = [one for one in named if one.findtext("status") in wanted]
        return f"<success>{serialize(done[0])}</success>" if len(done) == 1 else ""

    async def export(self) -> Adopt | None:
        """The case as it is now, or None if the engine no longer has it."""
        exported = cases_in(await self.read("exportCaseState", caseID=self.case.local_id))
        if not exported:
            return None
        command = ExportedCase(exported[0]).command(await self.tenant.model(self.record.id))
        command.reference = self.case.reference
        command.observer = self.case.observer or command.observer
        return command


async def find_remote(tenant: Tenant, number: int) -> RemoteCase | None:
    """Find a case that is open on an attached engine, and wait while it moves from there."""
    place = tenant.router.places.get((tenant.id, number))
    if place and place.engine_id not in tenant.attached:
        return None

    async def settled() -> AttachedCase | None:
        case = await tenant.read(attached_cases.find_by_number, number)
        if case and case.stage is Stage.MOVING:
            raise Refusal(Cause.UNAVAILABLE, f"Case {number} is moving. Try again.")
        return case

    case = await with_retries(settled) if 0 < number <= cases.HIGHEST_NUMBER else None
    if case is None or case.stage not in OPEN or not tenant.shows(case.specification_id):
        tenant.router.places.pop((tenant.id, number), None)
        return None
    engine = (await client.engines_of(tenant)).get(case.engine_id)
    return await RemoteCase.of(tenant, engine, case) if engine else None


async def record_unannounced_end(
    router: Router, engine: AttachedEngine, case: AttachedCase
) -> None:
    """End a case that the engine no longer has. Only its log tells how it ended."""
    completed = await client.is_logged(router, engine, case.local_id, "CaseComplete")
    state = CaseState.COMPLETED if completed else CaseState.CANCELLED
    await router.database.write(attached_cases.record_end, case, state)
