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

_STATE_AFTER: dict[type, str] = {
    CaseCompleted: CaseState.COMPLETED.value,
    CaseCancelled: CaseState.CANCELLED.value,
    CaseDeadlocked: CaseState.DEADLOCKED.value,
    CaseResumed: CaseState.RUNNING.value,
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
        newest, moved, free = "", False, []
        for event in outcome.events:
            newest = _STATE_AFTER.get(type(event), newest)
            moved = moved or type(event) is CaseMigrated
        for before, after in outcome.items:
            # After a move, all free work is new to those who wait for that version or task.
            if after and after.is_free and (moved or not (before and before.is_free)):
                has_data = after.data or after.draft
                free.append(replace(after, data=None, draft=None) if has_data else after)
        if not free and not newest:
            return
        notice = Notice(live.tenant_id, live.number, live.specification_id, free, newest)
        for link, until in list(watchers.items()):
            if link.closed or until < monotonic():
                del watchers[link]
            else:
                link.tell(notice)
