"""A plan, ready to be written as JSON. Times are in the unit of the costs."""

import msgspec


class Slot(msgspec.Struct, frozen=True):
    """When and where a task runs. One without a task or cores is where many branches meet."""

    id: str  # `Task`, `Task#2` for an instance, `Composite/Task` in a subnet
    net: str
    task: str
    name: str
    start: float
    end: float
    released: float  # later than `end` by the time it takes to re-arrange data for successors
    cores: list[int]  # counted from 1
    after: dict[str, float]  # the slots that it depends on, each with its re-arrangement cost
    alternative: bool  # on a branch of an exclusive choice, so it may share cores with the others


class Plan(msgspec.Struct, frozen=True):
    specification: str
    cores: int
    makespan: float
    lower_bound: float
    parallelism: int
    critical_path: list[str]
    critical_length: float
    schedule: list[Slot]
    chains: list[list[str]]  # linear chains that run as one, on the same cores
    warnings: list[str]
    notes: list[str]
