"""What a codelet is given, and what passes between an engine and its workers."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Protocol

from marina.core.datatypes import to_json, values_from_json
from marina.core.documents import join_values
from marina.core.model import Gateway, Net, Specification
from marina.core.refusals import Cause, Refusal


@dataclass
class CodeletCall:
    """One attempt at one work item."""

    codelet: str
    tenant: str
    item: str  # such as 7.1:Check. It is the same in every attempt, so use it to act only once
    attempt: int  # from 1
    xml: str  # the input document
    cores: int
    timeout: float
    declarations: bytes = field(repr=False)
    zone: str = "UTC"  # the tenant's time zone
    traceparent: str = ""  # of its case, if Marina is tracing

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """The task's inputs, as the JSON API shows them."""
        spec, gateway = _unpack(self.declarations)
        return to_json(spec, gateway.inputs, self.xml)

    @property
    def attributes(self) -> dict[str, str]:
        return dict(_unpack(self.declarations)[1].attributes)

    def document(self, outputs: Mapping[str, Any] | str | None) -> str:
        """Turns a codelet's outputs into XML, less those that the task does not declare."""
        if isinstance(outputs, str):
            return outputs
        if not isinstance(outputs, Mapping | None):
            kind = type(outputs).__name__
            raise Refusal(Cause.INVALID, f"It must return a dict, XML text or None, not a {kind}.")
        spec, gateway = _unpack(self.declarations)
        wanted = {name: value for name, value in (outputs or {}).items() if name in gateway.outputs}
        return join_values(gateway.id, values_from_json(spec, gateway.outputs, wanted))


Codelet = Callable[[CodeletCall], Mapping[str, Any] | str | None]


@dataclass(slots=True)
class CallResult:
    data: str = ""
    failure: str = ""
    final: bool = False  # another attempt would fail too
    seconds: float = 0.0
    error: str = ""  # a business error, whose message is in `data`


@dataclass(frozen=True, slots=True)
class ResourceDemand:
    pool: str
    cores: int
    urgent: bool  # it does not queue behind other engines' work


class WorkerLost(Exception):
    """The process that ran a batch has died."""


class Workers(Protocol):
    def pools(self) -> Mapping[str, list[int]]:
        """Returns the cores of each node, by pool."""

    async def refresh(self) -> None: ...

    async def run(self, calls: list[CodeletCall], demand: ResourceDemand) -> list[CallResult]:
        """Runs the calls, or the first few, and returns their results. Cancelling stops them."""


def pack(spec: Specification, gateway: Gateway) -> bytes:
    """Pickles as much of a specification as converting a task's data takes."""
    root = Net(id=spec.root.id, start="", end="", tasks={}, conditions={})
    types = Specification(
        uri=spec.uri, version=spec.version, schema=spec.schema, root=root, nets={}, gateways={}
    )
    return pickle.dumps((types, gateway))


@lru_cache(maxsize=256)
def _unpack(declarations: bytes) -> tuple[Specification, Gateway]:
    unpacked: tuple[Specification, Gateway] = pickle.loads(declarations)
    return unpacked
