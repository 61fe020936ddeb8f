"""The result of a soundness check: its verdict, findings and counterexample runs."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from marina.core.model import Net, Specification


class Verdict(StrEnum):
    SOUND = "sound"
    UNSOUND = "unsound"
    UNDECIDED = "undecided"


class Kind(StrEnum):
    DEADLOCK = "deadlock"
    LIVELOCK = "livelock"
    WORK_LEFT = "work-left"
    UNBOUNDED = "unbounded"
    DEAD_TASK = "dead-task"


class Step(Struct, frozen=True):
    """One step of a counterexample. An empty task passes; any other starts, and finishes later."""

    action: Literal["start", "finish", "pass"]
    net: str
    task: str
    within: tuple[str, ...] = ()  # composite tasks, from the root net down
    takes: tuple[str, ...] = ()  # conditions
    gives: tuple[str, ...] = ()

    def sentence(self, spec: Specification) -> str:
        net = spec.nets[self.net]
        task = net.tasks[self.task]
        text = f"{self.action.capitalize()} {label(net, self.task)}"
        if self.within:
            text += f" in {net.name or net.id}"
        if 0 < len(self.gives) < len(task.flows):
            chosen = (flow.target for flow in task.flows if flow.condition in self.gives)
            text += f", choosing {' and '.join(label(net, name) for name in chosen)}"
        return text


class Finding(Struct, frozen=True):
    kind: Kind
    net: str
    message: str
    tasks: tuple[str, ...] = ()  # those at fault
    run: tuple[Step, ...] = ()  # from the launch of a case; none can show a dead task
    shortest: bool = True  # false if the net was too wide to rule out a shorter run
    repeats_from: int | None = None  # the run can repeat from this index, adding tokens each time
    tokens: dict[str, int] = {}  # in `net`, after the run
    busy: tuple[str, ...] = ()


class Report(Struct, frozen=True):
    verdict: Verdict
    summary: str
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()
    markings: int = 0  # how many were looked at, outside the blocks that were folded


def undecided(why: str) -> Report:
    return Report(Verdict.UNDECIDED, f"Undecided: {why}")


def label(net: Net, name: str) -> str:
    if name in net.tasks:
        return f'"{net.tasks[name].name or name}"'
    condition = net.conditions[name]
    if condition.implicit:
        source, target = condition.producers[0], condition.consumers[0]
        return f"the flow from {label(net, source)} to {label(net, target)}"
    return f'"{condition.name or name}"'


def labels(net: Net, names: list[str], most: int = 6) -> str:
    texts = [label(net, name) for name in names[:most]]
    texts += [f"{len(names) - most} more"] if len(names) > most else []
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
