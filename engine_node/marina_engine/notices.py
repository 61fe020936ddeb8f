"""Tells routers at once of new work and ended cases, while they have callers waiting for those."""

from time import monotonic

from msgspec.structs import replace

from marina.core.events import (
    CaseCancelled,
    CaseCompleted,
    CaseDeadlocked,
    CaseMigrated,
    CaseResumed,
)
from marina.core.kernel import Outcome
from marina.core.model import Specification
from marina.core.views import CaseState
from marina.protocol.link import Link
from marina.protocol.messages import Notice, Watch
from marina_engine.cache import LiveCase

_STATE_AFTER: dict[type, CaseState] = {
    CaseCompleted: CaseState.COMPLETED,
    CaseCancelled: CaseState.CANCELLED,
    CaseDeadlocked: CaseState.DEADLOCKED,
    CaseResumed: CaseState.RUNNING,
}


class Notices:
    def __init__(self) -> None:
        self._watchers: dict[int, dict[Link, float]] = {}

    def watch(self, link: Link, watch: Watch) -> None:
        self._watchers.setdefault(watch.tenant_id, {})[link] = monotonic() + watch.seconds

    def committed(self, live: LiveCase, _: Specification, outcome: Outcome) -> None:
        watchers = self._watchers.get(live.tenant_id)
        if not watchers:
            return
        # After a move, all free work is new to those who wait for that version or task.
        moved = any(type(event) is CaseMigrated for event in outcome.events)
        free = [
            replace(after, data=None, draft=None) if after.data or after.draft else after
            for before, after in outcome.items
            if after and after.is_free and (moved or not (before and before.is_free))
        ]
        states = [state for event in outcome.events if (state := _STATE_AFTER.get(type(event)))]
        if not free and not states:
            return
        newest = states[-1].value if states else ""
        notice = Notice(live.tenant_id, live.number, live.specification_id, free, newest)
        for link, until in list(watchers.items()):
            if link.closed or until < monotonic():
                del watchers[link]
            else:
                link.tell(notice)
