"""An attempt at an automated item, as its engine remembers it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from marina.core.automation.codelets import Options, codelet_name, options_of
from marina.core.caching import cached
from marina.core.items import Item
from marina.core.model import Gateway, Specification
from marina.store.cases import Address
from marina_engine.automation.calls import pack

_NEWEST_WEIGHT = 0.25
_KEPT_CHARACTERS = 4096


@dataclass(slots=True, eq=False)
class TaskSetup:
    """What all items of one task share."""

    gateway: Gateway
    codelet: str
    options: Options
    declarations: bytes
    measured: dict[str, float]  # seconds, for each task of its net

    def note(self, task: str, seconds: float) -> None:
        before = self.measured.get(task, seconds)
        self.measured[task] = before + _NEWEST_WEIGHT * (seconds - before)


@cached
def measured_in(spec: Specification, net: str) -> dict[str, float]:
    """The seconds that each task of a net has lately taken."""
    return {}


def setup_of(spec: Specification, item: Item) -> TaskSetup:
    return _setup_of(spec, item.net, item.task)


@cached
def _setup_of(spec: Specification, net: str, task: str) -> TaskSetup:
    gateway = spec.gateways[spec.task(net, task).decomposition]
    codelet, options = codelet_name(gateway), options_of(gateway)
    return TaskSetup(gateway, codelet, options, pack(spec, gateway), measured_in(spec, net))


@dataclass(slots=True, eq=False)
class CodeletAttempt:
    address: Address
    specification_id: int
    item: Item
    setup: TaskSetup
    tenant: str
    zone: str = "UTC"
    trace: str = ""  # its case's `traceparent`
    rank: float = 0.0  # the highest of a case goes first
    dropped: bool = False  # its item has ended, or its case has left
    alone: bool = False  # it was in a batch whose worker died
    running: asyncio.Task[None] | None = field(default=None, repr=False)  # for this job only
    forgotten: int = 0  # the size of the item's data, if that has to be read again

    @property
    def size(self) -> int:
        return self.forgotten or len(self.item.data or "")

    def forget_large_data(self) -> None:
        """Drops large input from memory: any number of jobs may wait, and their cases have it."""
        if self.size > _KEPT_CHARACTERS:
            self.forgotten, self.item = self.size, replace(self.item, data=None)

    def drop(self) -> None:
        self.dropped = True
        if self.running:
            self.running.cancel()


# Gives a job's item with its data, or None if its case no longer has it.
ReadItem = Callable[[CodeletAttempt], Awaitable[Item | None]]
GONE = "Its work item could not be read."
