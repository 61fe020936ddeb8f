"""The cases that an engine holds in memory. An idle case costs nothing once it has left."""

from collections import OrderedDict
from dataclasses import dataclass, field

from marina.core.kernel import Case
from marina.core.report_facts import Tally

_BUDGET_BYTES = 48 * 1024 * 1024
# What a case takes in memory, estimated from its snapshot.
_BYTES_PER_CASE = 2000
_BYTES_PER_STORED_BYTE = 4
_BYTES_PER_DIGEST = 100


@dataclass(slots=True, eq=False)
class LiveCase:
    tenant_id: int
    number: int
    local_id: int
    specification_id: int
    case: Case
    sequence: int = 0
    stored_due: int = 0
    part_sizes: dict[int, int] = field(default_factory=dict)
    digests: set[bytes] = field(default_factory=set)  # of the texts that its steps have stored
    tally: Tally | None = None  # of its committed steps, if it has been in memory since its launch
    weight: int = 0
    uncommitted: int = 0  # steps that the database does not show yet
    stale: bool = False  # one of those was rejected, so this copy is of no use


class CaseCache:
    def __init__(self) -> None:
        self._cases: OrderedDict[int, LiveCase] = OrderedDict()
        self._weight = 0
        self.get = self._cases.get

    def keep(self, live: LiveCase) -> None:
        self.drop(live.local_id)
        live.weight = _BYTES_PER_CASE + _BYTES_PER_STORED_BYTE * sum(live.part_sizes.values())
        live.weight += _BYTES_PER_DIGEST * len(live.digests)
        while self._cases and self._weight + live.weight > _BUDGET_BYTES:
            oldest = next(iter(self._cases.values()))
            if oldest.uncommitted:
                break
            self.drop(oldest.local_id)
        self._cases[live.local_id] = live
        self._weight += live.weight

    def drop(self, local_id: int) -> None:
        if live := self._cases.pop(local_id, None):
            self._weight -= live.weight
