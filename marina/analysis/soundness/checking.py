"""Checks each net by itself, subnets first. To its parent, a subnet is a task with a timing."""

import time
from collections.abc import Iterator
from functools import cached_property, partial

from marina.analysis.soundness.counterexamples import CounterexampleBuilder
from marina.analysis.soundness.faults import BUDGETS, Fault, NetResult
from marina.analysis.soundness.reports import (
    Finding,
    Kind,
    Report,
    Verdict,
    label,
    labels,
    undecided,
)
from marina.analysis.soundness.thrown_errors import with_throws_as_cancellations
from marina.analysis.soundness.token_game import timing_of
from marina.analysis.soundness.uninitialized_variables import read_before_written
from marina.core.graphs import postorder
from marina.core.kernel.tokens import waiting_tasks
from marina.core.model import Net, Specification
from marina.core.net_paths import subnets

SECONDS = 7.0
_SUMMARY = "Sound: every case can end, none leaves work behind, and every task can run."


def check(spec: Specification, seconds: float = SECONDS) -> Report:
    """Checks soundness.

    A server calls it in the sandbox: one hard OR-join can overrun `seconds`.
    """
    return _Check(with_throws_as_cancellations(spec), seconds).report()


def nets_in_use(spec: Specification) -> list[Net]:
    """The nets that the root can call. Each comes after those that it calls, recursion aside."""
    return postorder([spec.root], partial(subnets, spec))


class _Check:
    def __init__(self, spec: Specification, seconds: float) -> None:
        self.spec, self.seconds = spec, seconds
        self.deadline = time.monotonic() + seconds
        self.nets = nets_in_use(spec)
        self.endings: dict[str, set[bool]] = {net.id: set() for net in self.nets}
        self.examined: dict[Net, NetResult] = {}

    @cached_property
    def runs(self) -> CounterexampleBuilder:
        return CounterexampleBuilder(self.spec, self.nets, self.deadline)

    def report(self) -> Report:
        # A net is examined again when more is known of one that it calls, as in a recursion.
        while sum(map(self._examine, self.nets)):
            pass
        nets = self.nets[::-1]
        findings = tuple(finding for net in nets for finding in self._findings(net))
        open_nets = [net for net in nets if not self.examined[net].decided]
        if not findings and not open_nets:
            findings = tuple(self._endless_recursion())
        if findings:
            verdict, summary = Verdict.UNSOUND, f"Unsound. {findings[0].message}"
        elif open_nets:
            why = (
                f'the net "{open_nets[0].id}" has too many states to search in {self.seconds:g} s.'
            )
            verdict, summary = Verdict.UNDECIDED, undecided(why).summary
        else:
            verdict, summary = Verdict.SOUND, _SUMMARY
        warnings = tuple(warning for net in nets for warning in read_before_written(self.spec, net))
        markings = sum(one.markings for one in self.examined.values())
        return Report(verdict, summary, findings, warnings, markings)

    def _examine(self, net: Net) -> bool:
        timings = {
            name: timing_of(self.spec, task, self.endings) for name, task in net.tasks.items()
        }
        if net in self.examined and self.examined[net].game.timings == timings:
            return False
        one = self.examined[net] = NetResult(self.spec, net, timings, self.deadline)
        for markings in BUDGETS:
            if one.prove(markings) or one.refute(markings, self.runs.extra(net)):
                break
        self.endings[net.id] |= one.endings
        return True

    def _findings(self, net: Net) -> Iterator[Finding]:
        one = self.examined[net]
        subnets = [self.spec.nets.get(task.decomposition) for task in net.tasks.values()]
        if any(subnet and not self.examined[subnet].decided for subnet in subnets):
            one.decided = False  # it is not known how those can end
            return
        for fault in one.faults:
            if fault.kind is not Kind.DEADLOCK or not fault.node.marking.busy:
                yield from self._shown(net, fault)
        if one.dead and not any(self.examined[subnet].faults for subnet in subnets if subnet):
            message = f"{labels(net, one.dead)} can never run{self._where(net)}."
            yield Finding(Kind.DEAD_TASK, net.id, message, tuple(one.dead))

    def _endless_recursion(self) -> Iterator[Finding]:
        """Reports a livelock for a subnet that never ends, if no other fault explains that."""
        for net in self.nets[::-1]:
            for fault in self.examined[net].faults:
                yield from self._shown(net, fault._replace(kind=Kind.LIVELOCK))
                return

    def _shown(self, net: Net, fault: Fault) -> Iterator[Finding]:
        game = self.examined[net].game
        own = self.runs.along(game, fault.node.trail())
        run = own and self.runs.from_launch(net, own)
        if own is None or run is None:  # no case is known to get there
            self.examined[net].decided = False
            return
        steps, marking = run.steps(), fault.node.marking
        repeats_from = None
        if fault.repeats_from and (before := self.runs.along(game, fault.repeats_from.trail())):
            repeats_from = len(steps) - len(own.steps()) + len(before.steps())
        message, tasks = _explained(net, fault, self._where(net))
        yield Finding(
            fault.kind,
            net.id,
            message,
            tuple(tasks),
            tuple(steps),
            fault.shortest,
            repeats_from,
            dict(sorted(marking.tokens)),
            tuple(sorted(marking.busy)),
        )

    def _where(self, net: Net) -> str:
        return "" if net is self.spec.root else f' in the subnet "{net.name or net.id}"'


def _explained(net: Net, fault: Fault, where: str) -> tuple[str, list[str]]:
    tokens, busy = dict(sorted(fault.node.marking.tokens)), sorted(fault.node.marking.busy)
    waiting = [task.id for task in waiting_tasks(net, tokens)]
    if fault.kind is Kind.DEADLOCK:
        verb = "waits" if len(waiting) == 1 else "wait"
        return f"A case can deadlock{where}: {labels(net, waiting)} {verb} for ever.", waiting
    active = list(dict.fromkeys(busy + waiting))
    if fault.repeats_from:
        earlier = dict(fault.repeats_from.marking.tokens)
        growing = [name for name, count in tokens.items() if count > earlier.get(name, 0)]
        tasks = list(dict.fromkeys(t for name in growing for t in net.conditions[name].producers))
        return f"Tokens can pile up without limit{where}, on {label(net, growing[0])}.", tasks
    if fault.kind is Kind.LIVELOCK:
        return f"A case can go on for ever{where}, once it is at {labels(net, active)}.", active
    return f"The end can be reached{where} with work left at {labels(net, active)}.", active
