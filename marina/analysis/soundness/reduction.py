"""Shrinks a net without changing whether it is sound, by two rules.

A *block* has one arc in and one out, and is sound on its own: it becomes one task. *Twins* are like
tasks side by side between one split and one join: one of them will do. Both rules assume that one
token at a time passes through, which `Reduction.holds_in` checks on the markings of what is left.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from math import inf

from marina.analysis.soundness.regions import Chain, chains, region_as_net
from marina.analysis.soundness.search import Node, Search
from marina.analysis.soundness.token_game import Marking, TaskTiming, TokenGame, within_reach
from marina.core.kernel.tokens import waiting_tasks
from marina.core.model import Gate, Net, Specification, Task
from marina.core.net_paths import downstream

_MARKINGS_PER_BLOCK = 1500


class Reduction:
    def __init__(
        self,
        spec: Specification,
        net: Net,
        timings: Mapping[str, TaskTiming],
        deadline: float,
        effort: float = inf,
    ) -> None:
        self.net = Net(
            id=net.id,
            start=net.start,
            end=net.end,
            tasks={name: replace(task) for name, task in net.tasks.items()},
            conditions={name: replace(condition) for name, condition in net.conditions.items()},
        )
        # The original elements that each element stands for.
        self.members = {name: [name] for name in (*net.tasks, *net.conditions)}
        # For what has been folded away: sets of original elements that are marked at one time.
        self.together: list[list[list[str]]] = []
        self.blocks: set[frozenset[str]] = set()  # proved sound on their own
        self._spec, self._timings, self._deadline = spec, dict(timings), deadline
        self._effort = effort
        self._lanes: dict[str, set[str]] = {}  # places that may hold one token between them
        self._with_or_join: set[str] = set()  # blocks that hold an OR-join
        self._multiplying: set[str] = set()  # those, and twins before an OR-join
        self._cancellers: defaultdict[str, set[str]] = defaultdict(set)
        self._failed: set[frozenset[str]] = set()
        for task in net.tasks.values():
            for name in (*task.cancels_tasks, *task.cancels_conditions):
                self._cancellers[name].add(task.id)
        size = 0
        while size != len(self.members) and time.monotonic() < deadline:
            size = len(self.members)
            self._merge_twins(list(self.net.tasks))
            for chain in chains(self.net):
                self._fold_along(chain)

    def game(self) -> TokenGame:
        return TokenGame(self._spec, self.net, self._timings, self._effort)

    def holds_in(self, search: Search) -> bool:
        """Whether the rules' assumptions are true in a search of what is left, or of a block."""
        net = search.game.net
        lanes = {
            name: {place if place in net.conditions else net.start for place in lane}
            for name, lane in self._lanes.items()
            if name in net.tasks
        }
        hides_or = not self._multiplying.isdisjoint(net.tasks)
        return not lanes or all(
            _one_at_a_time(net, lanes, node.marking)
            and (not hides_or or self._looks_ahead_alike(net, node))
            for node in search.settled
        )

    def _looks_ahead_alike(self, net: Net, node: Node) -> bool:
        """Whether the OR-joins decide in the reduced net as they would in the full one.

        An OR-join takes others for XOR-joins, so it sees many tokens where one is shown.
        """
        marked = set(node.marking.places())
        for task, reach in self._or_join_lookaheads(net, node.marking):
            unmarked = set(task.inputs) - marked
            if task.id in self._with_or_join and task.id in marked:
                if task.inputs[0] in reach:
                    return False
            elif reach & unmarked and reach & self._multiplying and task.id in node.movable_tasks:
                return False
        return True

    def _or_join_lookaheads(self, net: Net, marking: Marking) -> Iterator[tuple[Task, set[str]]]:
        """Tasks that hold or are an OR-join with a token, and where other tokens could get."""
        pending = [task for task in waiting_tasks(net, dict(marking.tokens)) if is_or_join(task)]
        for task in pending + [net.tasks[name] for name in marking.busy & self._with_or_join]:
            others = [place for place in marking.places() if place != task.id or task in pending]
            yield task, within_reach(net, others, without=task.id)

    def _sees_round_a_loop(self, elements: list[str], search: Search) -> bool:
        """Whether an OR-join in a block can wait for a token to leave it and come back."""
        net = search.game.net
        leaks = (
            net.end in reach for m in search.nodes for _, reach in self._or_join_lookaheads(net, m)
        )
        if not any(leaks):
            return False
        [way_in] = set(self.net.tasks[elements[0]].inputs) - set(elements)
        return way_in in downstream(self.net, elements[:1])

    def all_live(self, search: Search) -> bool:
        """Whether every task can run.

        A merged or composite task must end in each possible way, or part of it may never start.
        """
        fired = search.fired()
        for name in search.game.net.tasks:
            timing = self._timings[name]
            ways = [rushed for rushed, can in ((False, timing.waits), (True, timing.rushes)) if can]
            compound = name in self._lanes or self.net.tasks[name].decomposition in self._spec.nets
            cut_short = compound and any((name, way) not in search.finished for way in ways)
            if name not in fired or cut_short:
                return False
        return True

    def _fold_along(self, chain: Chain) -> None:
        grown: list[str] = []  # since the last task that could not be folded
        latest: list[str] = []  # since the last arc into a task
        for (source, _), (_, target), link in zip(
            chain.arcs, chain.arcs[1:], chain.links, strict=False
        ):
            enters = link[0] in self.net.tasks and source not in self.net.tasks
            latest = list(link) if enters else latest and latest + link
            grown = grown + link if grown else list(latest)
            if target in self.net.conditions and latest:
                if self._fold(grown):
                    grown = latest = grown[:1]
                else:
                    grown = latest = latest[:1] if self._fold(latest) else []

    def _fold(self, span: list[str]) -> bool:
        self._merge_twins(span)
        elements = [name for name in span if name in self.members]
        if len(elements) == 1:
            return not self._cancels(self.net.tasks[elements[0]])
        key = frozenset(elements)
        if key in self._failed or not self._is_closed(elements):
            return False
        game = TokenGame(self._spec, region_as_net(self.net, elements), self._timings, self._effort)
        search = Search(game).run(_MARKINGS_PER_BLOCK, self._deadline)
        sound = search.ends_well() and self.holds_in(search) and self.all_live(search)
        if not sound or self._sees_round_a_loop(elements, search):
            self._failed.add(key)
            return False
        self._replace_block(elements, search)
        return True

    def _is_closed(self, elements: list[str]) -> bool:
        """Whether a region cancels only within itself, and other tasks cancel all of it or none."""
        inside = set(elements)
        tasks = [self.net.tasks[name] for name in elements if name in self.net.tasks]
        canceller_sets = {frozenset(self._cancellers[name] - inside) for name in elements}
        return len(canceller_sets) == 1 and all(
            inside.issuperset(self._cancels(task)) for task in tasks
        )

    def _has_or_join(self, task: Task) -> bool:
        return task.id in self._with_or_join or is_or_join(task)

    def _cancels(self, task: Task) -> list[str]:
        cancelled = (*task.cancels_tasks, *task.cancels_conditions)
        return [name for name in cancelled if name in self.members]

    def _replace_block(self, elements: list[str], search: Search) -> None:
        net, inside = self.net, set(elements)
        tasks = [net.tasks[name] for name in elements if name in net.tasks]
        first = tasks[0]
        for marking in search.nodes:
            if len(places := marking.places()) > 1:
                self.together.append([self.members[place] for place in places])
            self.together += [[self.members[c]] * 2 for c, count in marking.tokens if count > 1]
        if any(map(self._has_or_join, tasks)):
            self._with_or_join.add(first.id)
            self._multiplying.add(first.id)
        last, flow = next((t, f) for t in tasks for f in t.flows if f.condition not in inside)
        after = net.conditions[flow.condition]
        after.producers = tuple(first.id if name == last.id else name for name in after.producers)
        first.inputs = tuple(name for name in first.inputs if name not in inside)
        first.flows, first.join, first.split = (flow,), Gate.XOR, Gate.AND
        first.cancels_tasks = first.cancels_conditions = ()
        endings = search.endings()
        self._timings[first.id] = TaskTiming(
            self._timings[first.id].silent, False in endings, True in endings
        )
        self._lanes[first.id] = set(first.inputs)
        self._cancellers[first.id] -= inside
        self._absorb(first.id, elements[1:])
        self.blocks.add(frozenset(self.members[first.id]))

    def _absorb(self, survivor: str, names: Iterable[str]) -> None:
        members = list(self.members[survivor])
        for name in names:
            members += self.members.pop(name)
            self.net.tasks.pop(name, None)
            self.net.conditions.pop(name, None)
            self._lanes.pop(name, None)
        self.members[survivor] = members

    def _merge_twins(self, among: Collection[str]) -> None:
        alike: defaultdict[object, list[Task]] = defaultdict(list)
        for task in [self.net.tasks[name] for name in among if name in self.net.tasks]:
            if len(task.inputs) != 1 or len(task.flows) != 1 or self._cancels(task):
                continue
            (source, split), (target, join) = self._fork(task), self._meeting(task)
            canceller_sets = {frozenset(self._cancellers[name]) for name in self._branch(task)}
            watched = join is Gate.OR and split is not Gate.XOR
            if len(canceller_sets) > 1 or not (watched or split is join is not Gate.OR):
                continue
            twins = alike[
                source,
                target,
                *canceller_sets,
                self._timings[task.id],
                task.id in self._with_or_join,
            ]
            # An OR-join needs two branches to have anything to wait for.
            if len(twins) > watched:
                self._merge(twins[-1], task, parallel=split is not Gate.XOR)
                self._multiplying.update([twins[-1].id] if watched else [])
            else:
                twins.append(task)

    def _fork(self, task: Task) -> tuple[str, Gate]:
        before = self.net.conditions[task.inputs[0]]
        if len(before.producers) != 1 or len(before.consumers) != 1:
            return before.id, Gate.XOR
        return before.producers[0], self.net.tasks[before.producers[0]].split

    def _meeting(self, task: Task) -> tuple[str, Gate]:
        after = self.net.conditions[task.flows[0].condition]
        if len(after.producers) != 1 or len(after.consumers) != 1:
            return after.id, Gate.XOR
        return after.consumers[0], self.net.tasks[after.consumers[0]].join

    def _branch(self, task: Task) -> list[str]:
        """The task, with the conditions that only it touches."""
        sides = (task.inputs[0], self._fork(task)), (task.flows[0].condition, self._meeting(task))
        return [task.id, *(condition for condition, (far, _) in sides if far != condition)]

    def _merge(self, kept: Task, twin: Task, parallel: bool) -> None:
        net, ours, theirs = self.net, self._branch(kept), self._branch(twin)
        if parallel:
            self.together.append(
                [[m for name in branch for m in self.members[name]] for branch in (ours, theirs)]
            )
        before, after = net.conditions[twin.inputs[0]], net.conditions[twin.flows[0].condition]
        if before.id in theirs:
            fork = net.tasks[before.producers[0]]
            fork.flows = tuple(flow for flow in fork.flows if flow.condition != before.id)
        if after.id in theirs:
            meeting = net.tasks[after.consumers[0]]
            meeting.inputs = tuple(name for name in meeting.inputs if name != after.id)
        before.consumers = tuple(name for name in before.consumers if name != twin.id)
        after.producers = tuple(name for name in after.producers if name != twin.id)
        self._lanes[kept.id] = {*kept.inputs, *ours[1:]}
        for survivor, name in zip(ours, theirs, strict=True):
            self._absorb(survivor, [name])


def _one_at_a_time(net: Net, lanes: dict[str, set[str]], marking: Marking) -> bool:
    tokens = dict(marking.tokens)
    near = {task for name in tokens for task in net.conditions[name].consumers} | marking.busy
    near.update(task for name in tokens for task in net.conditions[name].producers)
    return all(
        (name in marking.busy) + sum(tokens.get(place, 0) for place in lanes[name]) < 2
        for name in near & lanes.keys()
    )


def is_or_join(task: Task) -> bool:
    return task.join is Gate.OR and len(task.inputs) > 1
