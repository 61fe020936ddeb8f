"""Answers the kernel's question whether a case can finish, with one search for each marking."""

import asyncio

from cachetools import LRUCache

from marina.analysis.soundness import SECONDS
from marina.analysis.soundness.completion import check_completion
from marina.core.caching import cached
from marina.core.completion import CaseMarking, Completion
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.runtime.sandbox import Sandbox

_GRACE_SECONDS = 2.0
_PLACES = 50_000  # in the markings that are remembered for one specification
_UNDECIDED = Completion(can_finish=None, can_get_stuck=None)


class NeedsSearch(BaseException):
    """Abandons a step, which is done again once `CompletionChecks.search` has the answer."""

    def __init__(self, spec: Specification, marking: CaseMarking) -> None:
        self.spec, self.marking = spec, marking


@cached
def _remembered(spec: Specification) -> LRUCache[CaseMarking, tuple[Completion, int]]:
    return LRUCache(_PLACES, getsizeof=lambda entry: entry[1])


class KnownCompletions:
    """One command's `CompletionCheck`. It keeps its answers, which the shared cache may drop."""

    def __init__(self) -> None:
        self.answers: dict[tuple[Specification, CaseMarking], Completion] = {}

    def __call__(self, spec: Specification, marking: CaseMarking) -> Completion:
        if answer := self.answers.get((spec, marking)):
            return answer
        if entry := _remembered(spec).get(marking):
            return entry[0]
        raise NeedsSearch(spec, marking)


class CompletionChecks:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._searches: dict[tuple[Specification, CaseMarking], asyncio.Task[Completion]] = {}

    async def search(self, tenant_id: int, needed: NeedsSearch, known: KnownCompletions) -> None:
        """Cases with the same marking wait for the same search."""
        key = (needed.spec, needed.marking)
        if key not in self._searches:
            self._searches[key] = asyncio.create_task(self._search(tenant_id, *key))
            self._searches[key].add_done_callback(lambda _: self._searches.pop(key))
        known.answers[key] = await asyncio.shield(self._searches[key])

    async def _search(
        self, tenant_id: int, spec: Specification, marking: CaseMarking
    ) -> Completion:
        try:
            found = await self._sandbox.run(
                check_completion, spec, marking, tenant=tenant_id, seconds=SECONDS + _GRACE_SECONDS
            )
        except Refusal as refusal:
            if refusal.cause is not Cause.LIMIT:
                raise
            found = _UNDECIDED
        places = sum(1 + len(net.tokens) + len(net.busy) for net in marking)
        places += sum(len(one.instances) for net in marking for one in net.subnets)
        _remembered(spec)[marking] = found, min(places, _PLACES)
        return found
