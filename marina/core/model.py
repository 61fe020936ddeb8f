"""A specification as plain data that pickles. `marina.core.reader` makes it; nothing changes it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal

# Variable name -> that variable's whole element as XML text, in document order.
Values = dict[str, str]


class Gate(StrEnum):
    AND = "and"
    OR = "or"
    XOR = "xor"


@dataclass(eq=False, slots=True)
class Query:
    """A mapping or predicate. `compiled` is a cache that belongs to `marina.core.expressions`."""

    text: str
    line: int = 0
    compiled: Any = field(default=None, repr=False)

    def __reduce__(self) -> tuple[type["Query"], tuple[str, int]]:
        return Query, (self.text, self.line)


@dataclass(eq=False, slots=True, kw_only=True)
class Variable:
    name: str
    index: int = 0
    type: str = ""  # empty when untyped or declared by `element`
    namespace: str = ""
    element: bool = False  # the name refers to a global element of the schema
    initial_value: str | None = None  # a well-formed XML fragment, as is the default value
    default_value: str | None = None
    mandatory: bool = False
    optional: bool = False
    attributes: dict[str, str] = field(default_factory=dict)
    documentation: str = ""
    log_start: str = ""
    log_completion: str = ""
    line: int = 0


@dataclass(eq=False, slots=True)
class Mapping:
    query: Query
    target: str


@dataclass(eq=False, slots=True, kw_only=True)
class Flow:
    """A flow from a task to a condition."""

    condition: str
    target: str  # the element that the file names: that condition, or the task behind it
    predicate: Query | None = None
    ordering: int | None = None
    default: bool = False
    documentation: str = ""


@dataclass(eq=False, slots=True, kw_only=True)
class Condition:
    id: str  # a flow between two tasks hides the condition `c{From_To}`
    name: str = ""
    documentation: str = ""
    implicit: bool = False
    producers: tuple[str, ...] = ()
    consumers: tuple[str, ...] = ()
    line: int = 0


@dataclass(eq=False, slots=True, kw_only=True)
class Instances:
    """What makes a task a multiple-instance task."""

    minimum: Query
    maximum: Query
    threshold: Query
    dynamic: bool
    source: Query
    splitter: Query
    parameter: str
    output: Query | None = None
    joiner: Query | None = None
    result_variable: str = ""


@dataclass(eq=False, slots=True, kw_only=True)
class Timer:
    """Exactly one of `variable`, `expiry` and `duration` is set."""

    trigger: Literal["OnEnabled", "OnExecuting"] = "OnEnabled"
    variable: str = ""
    expiry: int | None = None
    duration: str = ""  # an xs:duration, also where the file gives ticks and an interval
    workdays: bool = False
    local: bool = False  # `expiry` names no zone, so it is on the clock of the tenant


# What the built-in worklist can apply: filters with their parameters, and allocators.
FILTERS = {"CapabilityFilter": {"Capability"}, "OrgFilter": {"Position", "OrgGroup"}}
ALLOCATORS = (
    "RandomChoice",
    "ShortestQueue",
    "RoundRobinByTime",
    "RoundRobinByAllocationTime",
    "RoundRobinByLeastFrequency",
    "RoundRobinByExperience",
    "FastestResource",
    "FastestToStart",
    "FastestToComplete",
)


@dataclass(eq=False, slots=True, kw_only=True)
class Selector:
    """A filter, constraint or allocator of the resource service."""

    name: str
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False, slots=True, kw_only=True)
class Privilege:
    everyone: bool = False
    participants: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()


@dataclass(eq=False, slots=True, kw_only=True)
class Resourcing:
    system_offers: bool = False
    system_allocates: bool = False
    system_starts: bool = False
    participants: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    participant_variables: tuple[str, ...] = ()
    role_variables: tuple[str, ...] = ()
    filters: tuple[Selector, ...] = ()
    constraints: tuple[Selector, ...] = ()
    familiar_task: str = ""
    allocator: Selector | None = None
    privileges: dict[str, Privilege] = field(default_factory=dict)
    secondary: tuple[tuple[str, str], ...] = ()  # what else the work needs: its kind and name
    unknown: tuple[str, ...] = ()  # in words, the filters and constraints that cannot be applied
    xml: str = ""  # the `<resourcing>` element, for resource services


@dataclass(eq=False, slots=True, kw_only=True)
class Port:
    """One way into or out of a configurable task."""

    elements: tuple[str, ...]  # the tasks or conditions at the far end of its flows
    value: str = ""  # "activated", "blocked", "hidden", or empty where the file leaves it open


@dataclass(eq=False, slots=True, kw_only=True)
class InstanceConfiguration:
    """The file's `<nofi>`, with its numbers as they stand there."""

    minimum_increase: int
    maximum_decrease: int
    threshold_increase: int
    restrict_to_static: bool


@dataclass(eq=False, slots=True, kw_only=True)
class Configuration:
    """What a reference model lets its users choose about one task."""

    join: tuple[Port, ...] = ()
    split: tuple[Port, ...] = ()
    cancellation: str = ""  # "activated", "blocked" or empty
    instances: InstanceConfiguration | None = None


@dataclass(eq=False, slots=True, kw_only=True)
class Task:
    id: str
    net: str
    name: str = ""
    documentation: str = ""
    line: int = 0
    join: Gate = Gate.XOR
    split: Gate = Gate.AND
    inputs: tuple[str, ...] = ()  # conditions
    flows: tuple[Flow, ...] = ()  # by `ordering`, then as in the file
    cancels_tasks: tuple[str, ...] = ()
    cancels_conditions: tuple[str, ...] = ()  # hidden ones included
    input_mappings: tuple[Mapping, ...] = ()  # in parameter order; `instances` holds its own
    output_mappings: tuple[Mapping, ...] = ()
    decomposition: str = ""  # empty for an empty task
    instances: Instances | None = None
    timer: Timer | None = None
    resourcing: Resourcing | None = None
    separated_from: tuple[str, ...] = ()  # tasks, by a four-eyes rule of its own or of theirs
    custom_form: str = ""
    configuration: Configuration | None = None
    default_configuration: Configuration | None = None


@dataclass(eq=False, slots=True, kw_only=True)
class Decomposition:
    id: str
    name: str = ""
    documentation: str = ""
    inputs: dict[str, Variable] = field(default_factory=dict)  # by `index`, as are all variables
    outputs: dict[str, Variable] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    log_start: str = ""
    log_completion: str = ""
    line: int = 0


@dataclass(eq=False, slots=True, kw_only=True)
class Gateway(Decomposition):
    """What an atomic task hands to a service, a person or a codelet."""

    service: str = ""  # the URI of a custom service
    codelet: str = ""
    automated: bool = False


Point = tuple[float, float]
Side = Literal["north", "south", "west", "east"]


@dataclass(eq=False, slots=True, kw_only=True)
class Placement:
    """Where the editor drew a task or condition. It is 32 units wide and high there."""

    centre: Point
    join_side: Side = "west"
    split_side: Side = "east"


@dataclass(eq=False, slots=True, kw_only=True)
class Route:
    """How the editor drew a flow."""

    bends: tuple[Point, ...] = ()
    curved: bool = False
    label: str = ""


@dataclass(eq=False, slots=True, kw_only=True)
class Layout:
    placements: dict[str, Placement]
    routes: dict[tuple[str, str], Route]  # by source and target, hidden conditions skipped


@dataclass(eq=False, slots=True, kw_only=True)
class Net(Decomposition):
    locals: dict[str, Variable] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)  # inputs, locals and outputs
    start: str
    end: str
    tasks: dict[str, Task]
    conditions: dict[str, Condition]
    data_gateway: str = ""
    layout: Layout | None = None


@dataclass(eq=False, slots=True, kw_only=True)
class Specification:
    uri: str
    version: str
    identifier: str = ""
    schema_version: str = "4.0"
    name: str = ""
    documentation: str = ""
    title: str = ""
    description: str = ""
    authors: tuple[str, ...] = ()
    schema: str = ""  # the embedded XSD as a document of its own
    schema_line: int = 0
    root: Net
    nets: dict[str, Net]
    gateways: dict[str, Gateway]
    warnings: tuple[str, ...] = ()
    cache: dict[Hashable, object] = field(default_factory=dict, repr=False)  # see `caching`

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """Leave the cache behind: it need not pickle, and is filled again on demand."""
        return None, {f.name: getattr(self, f.name) for f in fields(self)} | {"cache": {}}

    def task(self, net: str, task: str) -> Task:
        return self.nets[net].tasks[task]

    def decomposition(self, name: str) -> Net | Gateway | None:
        return self.gateways.get(name) or self.nets.get(name)

    def parameters_of(self, task: Task) -> Decomposition:
        """The decomposition that declares a task's parameters.

        An empty task gets one without any.
        """
        return self.decomposition(task.decomposition) or Decomposition(id=task.id)

    def declared_variables(self) -> Iterator[tuple[Decomposition, Variable]]:
        for owner in (*self.nets.values(), *self.gateways.values()):
            own = owner.locals if isinstance(owner, Net) else {}
            for variables in (owner.inputs, owner.outputs, own):
                yield from ((owner, variable) for variable in variables.values())

    def find_task(self, task: str) -> Task | None:
        """Finds a task by id in any net, since YAWL's interfaces name a task without its net."""
        return next((net.tasks[task] for net in self.nets.values() if task in net.tasks), None)
