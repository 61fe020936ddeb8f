"""One attempt at an automated item, and the way to tell its case what came of it."""

import hashlib
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from marina.core.automation.codelets import (
    CODELET,
    Settings,
    codelet_name,
    gateway_of,
    is_running,
    options_of,
)
from marina.core.commands import CodeletResult, ReadItems, Report
from marina.core.documents import escape, join_values, split_values
from marina.core.items import Item
from marina.core.model import Gateway, Specification, Values
from marina.core.refusals import Cause, Refusal
from marina.core.views import Done, Items
from marina_router.routing.router import Tenant
from marina_router.services.cases import run

_MAY_PASS = (Cause.QUOTA, Cause.RATE)


class RetryableFailure(Exception):
    """A failure that another attempt may not have."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # the fewest seconds until that attempt


@dataclass
class Attempt:
    """One run of a codelet for one work item."""

    tenant: Tenant
    number: int
    spec: Specification
    item: Item

    @classmethod
    async def find(
        cls, tenant: Tenant, number: int, item_id: str, started_at: int
    ) -> "Attempt | None":
        """Get the current attempt of a work item, or None if it is over."""
        try:
            answer = await run(tenant, number, CODELET, ReadItems(item_id), Items)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            return None
        item = answer.reply.items[0]
        if not is_running(item) or item.started_at != started_at:
            return None
        return cls(tenant, number, await tenant.model(answer.specification_id), item)

    @property
    def gateway(self) -> Gateway:
        return gateway_of(self.spec, self.item)

    @property
    def settings(self) -> Settings:
        return Settings(self.gateway, self.item.data)

    @property
    def inputs(self) -> Values:
        return split_values(self.item.data or "<none/>")[1]

    @property
    def idempotency_key(self) -> str:
        """A key that all attempts of one work item share.

        An item's id recurs after a restore, and an import may rename its tenant. Times stay.
        """
        tenant, item = self.tenant.record, self.item
        if item.enabled_at >= tenant.timed_ids_since:
            call = f"{tenant.created_at} {self.number}{item.id} {item.enabled_at}"
        else:
            call = f"{tenant.name} {self.number}{item.id}"
        return hashlib.sha256(call.encode()).hexdigest()[:32]

    async def answer(self, values: Values) -> None:
        """Complete the item with these values, less those that its task has no output for."""
        wanted = {name: value for name, value in values.items() if name in self.gateway.outputs}
        document = join_values(self.gateway.id, wanted)
        await self._report(CodeletResult(self.item.id, self.item.started_at, document))

    async def fail(self, reason: str, final: bool = False, retry_after: float = 0) -> None:
        reason = f"The codelet {codelet_name(self.gateway)} failed. {reason}"
        result = CodeletResult(self.item.id, self.item.started_at, failure=reason)
        if not final:
            options = options_of(self.gateway)
            # The kernel doubles the backoff for each earlier failure.
            asked = math.ceil(retry_after * 1000 / 2 ** min(self.item.failures, 32))
            result.retries, result.backoff = options.retries, max(options.backoff, asked)
        await self._report(result)

    async def _report(self, result: CodeletResult) -> None:
        await run(self.tenant, self.number, CODELET, Report([result]), Done)

    @asynccontextmanager
    async def failing_on_refusal(self) -> AsyncIterator[None]:
        try:
            options_of(self.gateway)
            yield
        except RetryableFailure as setback:
            await self.fail(str(setback), retry_after=setback.retry_after)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            await self.fail(refusal.message, final=refusal.cause not in _MAY_PASS)


def texts(values: Mapping[str, object]) -> Values:
    return {name: f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items()}
