"""Gets committed events to their destinations, at least once and in order within a case.

The events are in the cases' steps. The outbox adds one row per case and destination, which says
from where on they are still owed. Acknowledgements move those rows on with a later commit.
"""

import asyncio
from collections.abc import Mapping

from marina.core.history import HistoryEvent
from marina.core.model import Specification
from marina.runtime.metrics import FailingDelivery
from marina.store.cases import Address
from marina.store.commits import Batch, Write, merge
from marina.store.destinations import delete_outbox_rows
from marina.store.fleet import reported_failures
from marina.store.steps import destinations_with_undelivered
from marina.store.tenants import TenantState
from marina_engine.cache import LiveCase
from marina_engine.committer import PendingWrites
from marina_engine.context import EpochContext
from marina_engine.mailbox import CaseQueue, Mailbox
from marina_engine.subscriptions import Subscriptions

_SETTLE_SECONDS = 0.25

Posting = tuple[CaseQueue, list[HistoryEvent]]


class Outbox:
    def __init__(self, context: EpochContext) -> None:
        self._context = context
        self._mailboxes: dict[tuple[int, int], Mailbox] = {}

    def _mailbox(self, tenant_id: int, destination_id: int) -> Mailbox:
        key = (tenant_id, destination_id)
        return self._mailboxes.get(key) or self._mailboxes.setdefault(
            key, Mailbox(self._context, *key)
        )

    def post(
        self,
        live: LiveCase,
        models: Mapping[int, Specification],
        subscriptions: Subscriptions,
        history_events: list[HistoryEvent],
        writes: list[Write],
        new: bool,
    ) -> list[Posting]:
        """Adds outbox rows to a step's writes. Returns what to queue once those are committed."""
        owed: dict[int, list[HistoryEvent]] = {}
        for history_event in history_events:
            model = models[history_event.specification_id]
            for destination_id in subscriptions.destinations(model, history_event.event):
                owed.setdefault(destination_id, []).append(history_event)
        expect, postings = Mailbox.expect_launch if new else Mailbox.expect, []
        for destination_id, own in owed.items():
            mailbox = self._mailbox(live.tenant_id, destination_id)
            postings.append((expect(mailbox, live, own[0], writes), own))
        return postings

    def recall(self, live: LiveCase, owed: dict[int, int]) -> None:
        """Notes a loaded case's earlier undelivered events, which must go first."""
        for destination_id in owed:
            mailbox = self._mailbox(live.tenant_id, destination_id)
            if live.number not in mailbox.queues:
                mailbox.request_sweep()

    async def inherit_failures(self) -> None:
        """Takes over the failures that engines have reported, its own predecessor among them.

        Each stands until a delivery succeeds, or it turns out that this engine owes nothing.
        """
        for failure in await self._context.database.read(reported_failures):
            mailbox = self._mailbox(failure.tenant_id, failure.destination_id)
            if mailbox.is_idle():
                mailbox.failure = failure
                mailbox.request_sweep()

    async def find_backlog(self) -> None:
        for tenant_id, destination_id in await self._context.database.read(
            destinations_with_undelivered
        ):
            self._mailbox(tenant_id, destination_id).request_sweep()

    def release(self, leaving: list[Address]) -> None:
        """Leave these cases' rows to another engine."""
        self.settle()
        for (tenant_id, _), mailbox in self._mailboxes.items():
            for address in leaving:
                if address.tenant_id == tenant_id:
                    mailbox.release(address.number)

    def final_writes(self) -> Batch:
        return merge([mailbox.settle(stopping=True) for mailbox in self._mailboxes.values()])

    def settle(self) -> None:
        writes = [write for mailbox in self._mailboxes.values() for write in mailbox.settle()]
        if writes:
            self._context.committer.submit(PendingWrites(writes))

    async def run(self) -> None:
        while True:
            for key, mailbox in list(self._mailboxes.items()):
                known = await self._context.tenants.get(mailbox.tenant_id)
                if known.tenant.state is TenantState.REMOVED or not known.exists(key[1]):
                    await self._abandon(key)
                elif mailbox.is_idle():
                    del self._mailboxes[key]
                else:
                    mailbox.tick()
            self.settle()
            await asyncio.sleep(_SETTLE_SECONDS)

    async def _abandon(self, key: tuple[int, int]) -> None:
        # The destination may be newer than this engine's knowledge of its tenant.
        await self._context.tenants.refresh()
        known = await self._context.tenants.get(key[0])
        if known.tenant.state is TenantState.REMOVED or not known.exists(key[1]):
            self._mailboxes.pop(key).close()
            await self._context.committer.barrier(key[0])
            await self._context.database.write_statement(delete_outbox_rows, *key)

    def backlog(self) -> dict[int, int]:
        waiting: dict[int, int] = {}
        for mailbox in self._mailboxes.values():
            waiting[mailbox.tenant_id] = waiting.get(mailbox.tenant_id, 0) + mailbox.waiting()
        return waiting

    def failing(self) -> list[FailingDelivery]:
        return [mailbox.failure for mailbox in self._mailboxes.values() if mailbox.failure]
