"""Whether a case can finish from where it is: the kernel's question, and the analysis's answer."""

from collections.abc import Callable
from typing import NamedTuple

from marina.core.model import Specification


class Subnets(NamedTuple):
    """The running instances of a busy composite task."""

    task: str
    needed: int  # how many of them must end before the task does
    instances: tuple[int, ...]  # their positions in the case's marking


class NetMarking(NamedTuple):
    net: str
    tokens: frozenset[tuple[str, int]]
    busy: frozenset[str]
    subnets: tuple[Subnets, ...] = ()


# Each subnet comes before the net that it runs in, so the root is last. Equal ones are listed once.
CaseMarking = tuple[NetMarking, ...]


class Completion(NamedTuple):
    """Whether a case can finish, and whether it can get stuck.

    Every choice counts as free, whatever the data. None stands for undecided.
    """

    can_finish: bool | None
    can_get_stuck: bool | None
    stuck_at: str = ""  # the tasks at which it would, in words
    leaves_work: bool = False  # it can reach its end while other work is open


CERTAIN = Completion(can_finish=True, can_get_stuck=False)

CompletionCheck = Callable[[Specification, CaseMarking], Completion]
