"""An attempt at an automated item, as its engine remembers it."""

import asyncio
from dataclasses import dataclass, field

from engine_node.automation.calls import pack
from store.cases import Address
from workflow.automation.codelets import Options, codelet_name, options_of
from workflow.items import Item
from workflow.model import Gateway, Specification

_NEWEST_WEIGHT = 0.25


@dataclass(slots=True, eq=False)
class Routine:
    """What all items of one task share."""

    gateway: Gateway
    codelet: str
    options: Options
    declarations: bytes
    measured: dict[str, float]  # seconds, for each task of its net

    def note(self, task: str, seconds: float) -> None:
        before = self.measured.get(task, seconds)
        self.measured[task] = before + _NEWEST_WEIGHT * (seconds - before)


def measured_in(spec: Specification, net: str) -> dict[str, float]:
    measured: dict[str, float] = spec.derived.setdefault((measured_in, net), {})
    return measured


def routine_of(spec: Specification, item: Item) -> Routine:
    key = (Routine, item.net, item.task)
    known: Routine | None = spec.derived.get(key)
    if known is None:
        gateway = spec.gateways[spec.task(item.net, item.task).decomposition]
        known = spec.derived[key] = Routine(
            gateway,
            codelet_name(gateway),
            options_of(gateway),
            pack(spec, gateway),
            measured_in(spec, item.net),
        )
    return known


@dataclass(slots=True, eq=False)
class Job:
    address: Address
    specification_id: int
    item: Item
    routine: Routine
    tenant: str
    rank: float = 0.0  # the highest of a case goes first
    dropped: bool = False  # its item has ended, or its case has left
    alone: bool = False  # it was in a batch whose worker died
    running: asyncio.Task[None] | None = field(default=None, repr=False)  # for this job only

    def drop(self) -> None:
        self.dropped = True
        if self.running:
            self.running.cancel()
