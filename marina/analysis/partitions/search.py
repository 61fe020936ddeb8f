"""Finds partitions, by testing each single-entry, single-exit region against the requirements."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from msgspec import Struct

from marina.analysis.partitions import requirements
from marina.analysis.partitions.overlap import Overlap, ends_well
from marina.analysis.partitions.requirements import Offer, label
from marina.analysis.soundness.reduction import is_or_join
from marina.analysis.soundness.regions import Chain, chains, region_as_net
from marina.analysis.soundness.token_game import within_reach
from marina.core.caching import cached
from marina.core.graphs import reachable
from marina.core.model import Gate, Net, Specification, Task
from marina.core.net_paths import following
from marina.core.refusals import Cause, Refusal

_MOST_LISTED = 10_000_000  # a row of n tasks has n²/2 partitions


class Partition(Struct, frozen=True):
    net: str
    tasks: tuple[str, ...]  # the entry task is the first
    entry: str  # the task that the token enters
    exit: str  # the task that it leaves
    before: str  # the condition that it comes from
    after: str  # the condition that it goes to, which may be `before`
    reads: tuple[str, ...]  # variables of the net
    writes: tuple[str, ...]
    performers: tuple[str, ...]  # such as "role:Doctor"; any one will do, and none means anyone


class _Group(NamedTuple):
    """What the requirements ask about some elements. Numbers are masks of `Overlap`."""

    tasks: tuple[str, ...] = ()
    elements: int = 0
    beside: int = 0  # active at the same time
    cancellers: int = 0  # that can cancel one of these while it is active
    sources: int = 0  # that write what these read
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    cancelling: tuple[str, ...] = ()
    or_join: str = ""
    obstacle: str = ""
    offer: Offer = None
    below: frozenset[str] = frozenset()
    other_than: frozenset[str] = frozenset()

    def plus(self, other: "_Group") -> "_Group":
        return _Group(
            self.tasks + other.tasks,
            self.elements | other.elements,
            self.beside | other.beside,
            self.cancellers | other.cancellers,
            self.sources | other.sources,
            _union(self.reads, other.reads),
            _union(self.writes, other.writes),
            self.cancelling + other.cancelling,
            self.or_join or other.or_join,
            self.obstacle or other.obstacle,
            requirements.shared(self.offer, other.offer),
            _union(self.below, other.below),
            _union(self.other_than, other.other_than),
        )


def _union(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    return one if other <= one else one | other


def find_partitions(spec: Specification, max_tasks: int | None = None) -> list[Partition]:
    """Lists the partitions, by net, then by the entry task's place in the file, then by size."""
    called = [
        net for task in spec.root.tasks.values() for net in requirements.nets_below(spec, task)
    ]
    found, listed = [], 0
    for net in dict.fromkeys([spec.root, *called]):
        place = {name: index for index, name in enumerate(net.tasks)}
        own = []
        for partition in _finder(spec, net.id).partitions(max_tasks or len(net.tasks)):
            own.append(partition)
            if (listed := listed + len(partition.tasks)) > _MOST_LISTED:
                raise Refusal(
                    Cause.LIMIT,
                    f"The partitions have over {_MOST_LISTED:,} tasks between them."
                    " Ask only for those up to a certain number of tasks.",
                )
        found += sorted(own, key=lambda partition: (place[partition.entry], len(partition.tasks)))
    return found


def why_not(spec: Specification, net_id: str, tasks: Collection[str]) -> str | None:
    """The reason why these tasks cannot run offline together, or None if they can."""
    judged = _judge(spec, net_id, tasks)
    return judged if isinstance(judged, str) else None


def partition_of(spec: Specification, net_id: str, tasks: Collection[str]) -> Partition:
    """Returns these tasks as a partition, or refuses with the reason why they are none."""
    judged = _judge(spec, net_id, tasks)
    if isinstance(judged, str):
        raise Refusal(Cause.INVALID, f"These tasks cannot run offline together. {judged}")
    return judged


def _judge(spec: Specification, net_id: str, tasks: Collection[str]) -> Partition | str:
    if net_id not in spec.nets:
        raise Refusal(Cause.NOT_FOUND, f'"{spec.uri}" has no net named "{net_id}".')
    for name in tasks:
        if name not in spec.nets[net_id].tasks:
            raise Refusal(Cause.NOT_FOUND, f'The net "{net_id}" has no task "{name}".')
    return _finder(spec, net_id).judge(set(tasks))


@cached
def _finder(spec: Specification, net_id: str) -> "_Finder":
    return _Finder(spec, spec.nets[net_id])


class _Finder:
    def __init__(self, spec: Specification, net: Net) -> None:
        self.spec, self.net = spec, net
        self.overlap = Overlap(spec, net)
        self.cancellers = dict.fromkeys(self.overlap.names, 0)
        self.writers: dict[str, int] = {}
        self.ending_well: dict[int, bool] = dict.fromkeys(self.overlap.blocks, True)
        for task in net.tasks.values():
            bit = self.overlap.bit[task.id]
            for name in (*task.cancels_tasks, *task.cancels_conditions):
                self.cancellers[name] |= bit
            for name in requirements.writes(task):
                self.writers[name] = self.writers.get(name, 0) | bit

    def partitions(self, max_tasks: int) -> Iterator[Partition]:
        for chain in chains(self.net):
            links = [self._group(link) for link in chain.links]
            whole = sum(link.elements for link in links)
            # Unless links cancel each other, a run of them ends well exactly if each one does.
            crossed = [
                any(self.cancellers[name] & whole & ~link.elements for name in names)
                for names, link in zip(chain.links, links, strict=True)
            ]
            for first, (_, entry) in enumerate(chain.arcs):
                if entry in self.net.tasks:
                    yield from self._from(first, chain, links, crossed, max_tasks)

    def _from(
        self, first: int, chain: Chain, links: list[_Group], crossed: list[bool], max_tasks: int
    ) -> Iterator[Partition]:
        group, before = _Group(), chain.arcs[first][0]
        unproved: list[_Group] = []
        for last in range(first, len(links)):
            group = group.plus(links[last])
            if len(group.tasks) > max_tasks or group.obstacle:
                return
            unproved += [links[last]] if len(chain.links[last]) > 1 else []
            leaving, after = chain.arcs[last + 1]
            if leaving not in self.net.tasks or len(group.tasks) < 2:
                continue
            if self._problem(group, before, leaving):
                continue
            unproved = list(dropwhile(self._ends_well, unproved))
            if self._ends_well(group) if any(crossed[first : last + 1]) else not unproved:
                yield self._partition(group, before, leaving, after)

    def _ends_well(self, group: _Group) -> bool:
        if group.elements not in self.ending_well:
            alone = region_as_net(self.net, self.overlap.named(group.elements))
            self.ending_well[group.elements] = ends_well(self.spec, alone)
        return self.ending_well[group.elements]

    def judge(self, names: set[str]) -> Partition | str:
        if len(names) < 2:
            return "A partition has two or more tasks."
        tasks = [task for task in self.net.tasks.values() if task.id in names]
        inner = {
            condition.id
            for condition in self.net.conditions.values()
            if condition.producers and condition.consumers
            if names.issuperset(condition.producers + condition.consumers)
        }
        ways_in = [(c, task) for task in tasks for c in task.inputs if c not in inner]
        ways_out = [(f.condition, t) for t in tasks for f in t.flows if f.condition not in inner]
        for verb, ways in ("enter", ways_in), ("leave", ways_out):
            if len(ways) != 1:
                where = ", ".join(dict.fromkeys(label(task) for _, task in ways))
                return f"Tokens must {verb} by one arc, but {verb} by {len(ways)}, at {where}."
        [(before, entry)], [(after, leaving)] = ways_in, ways_out
        inside = names | inner
        order = reachable([entry.id], lambda a: (b for b in following(self.net, a) if b in inside))
        group = self._group(order)
        problem = self._problem(group, before, leaving.id)
        if not problem and not self._ends_well(group):
            return "They may get stuck, or pass on a token while some of them are still to be done."
        return problem or self._partition(group, before, leaving.id, after)

    def _partition(self, group: _Group, before: str, leaving: str, after: str) -> Partition:
        return Partition(
            self.net.id,
            group.tasks,
            group.tasks[0],
            leaving,
            before,
            after,
            tuple(filter(group.reads.__contains__, self.net.variables)),
            tuple(filter(group.writes.__contains__, self.net.variables)),
            tuple(sorted(group.offer or ())),
        )

    def _group(self, names: list[str]) -> _Group:
        group = _Group()
        for name in names:
            group = group.plus(self._singles[name])
        return group

    @cached_property
    def _singles(self) -> dict[str, _Group]:
        singles = {}
        for name, beside in self.overlap.beside.items():
            single = _Group((), self.overlap.bit[name], beside, self.cancellers[name] & beside)
            task = self.net.tasks.get(name)
            singles[name] = single.plus(self._of_task(task)) if task else single
        return singles

    def _of_task(self, task: Task) -> _Group:
        wanted = requirements.requirements_of(self.spec, task)
        reads = requirements.reads(self.net, task)
        sources = 0
        for name in reads:
            sources |= self.writers.get(name, 0)
        stuck = (
            net for net in requirements.nets_below(self.spec, task) if not ends_well(self.spec, net)
        )
        return _Group(
            tasks=(task.id,),
            sources=sources,
            reads=frozenset(reads),
            writes=frozenset(requirements.writes(task)),
            cancelling=(task.id,) if task.cancels_tasks or task.cancels_conditions else (),
            or_join=task.id if is_or_join(task) else "",
            obstacle=wanted.obstacle
            or next((f'The subnet "{net.id}" may not end cleanly.' for net in stuck), ""),
            offer=wanted.offer,
            below=wanted.tasks & self._separated,
            other_than=wanted.other_than,
        )

    @cached_property
    def _separated(self) -> set[str]:
        wanted = (requirements.requirements_of(self.spec, task) for task in self.net.tasks.values())
        return {name for one in wanted for name in one.other_than}

    def _problem(self, group: _Group, before: str, leaving: str) -> str:
        if group.obstacle:
            return group.obstacle
        if group.offer is not None and not group.offer:
            return "One person must do them all, but no role or participant is offered them all."
        if apart := group.below & group.other_than:
            return f'One of them must be done by someone who did not do "{min(apart)}".'
        if problem := self._interference(group, before, leaving) or self._cut_off_from_above:
            doubt = "" if self.overlap.exact else " The net has too many states to rule that out."
            return problem + doubt
        return ""

    def _interference(self, group: _Group, before: str, leaving: str) -> str:
        bit, outside = self.overlap.bit, group.beside & ~group.elements
        if not outside:
            return ""
        if outside & bit[before]:
            return "A second token can arrive while they run."
        if cancellers := group.cancellers & outside:
            return f"{self._first(cancellers)} can cancel them while they run."
        if outside & bit[self.net.end]:
            return "The net can end while they run, which cancels them."
        if sources := group.sources & outside:
            writer = self.net.tasks[self.overlap.named(sources)[0]]
            name = min(requirements.writes(writer) & group.reads)
            return f"They read {name}, which {label(writer)} can change while they run."
        for task in map(self.net.tasks.__getitem__, group.cancelling):
            cancelled = self.overlap.mask((*task.cancels_tasks, *task.cancels_conditions))
            on_leaving = task.id == leaving and (len(task.flows) == 1 or task.split is Gate.AND)
            if cancelled & outside & self.overlap.beside[task.id] and not on_leaving:
                return f"{label(task)} cancels work outside, which would go on until the return."
        if group.or_join:
            reach = within_reach(self.net, self.overlap.named(outside), without=group.tasks[0])
            if before in reach:
                join = label(self.net.tasks[group.or_join])
                return f"The OR-join of {join} can wait for a token from outside."
        return ""

    def _first(self, tasks: int) -> str:
        return label(self.net.tasks[self.overlap.named(tasks)[0]])

    @cached_property
    def _cut_off_from_above(self) -> str:
        for net in self.spec.nets.values():
            for task in net.tasks.values():
                below = self.net in requirements.nets_below(self.spec, task)
                if below and (problem := _finder(self.spec, net.id).cuts_short(task)):
                    return problem
        return ""

    def cuts_short(self, task: Task) -> str:
        """How a composite task of this net can be stopped while its subnet runs."""
        beside = self.overlap.beside[task.id]
        if cancellers := self.cancellers[task.id] & beside:
            return f"{self._first(cancellers)} can cancel {label(task)}, and them with it."
        if beside & self.overlap.bit[self.net.end]:
            return f'The net "{self.net.id}" can end while {label(task)} runs.'
        if task.instances:
            threshold, most = task.instances.threshold.text, task.instances.maximum.text
            numbers = threshold.strip().isdecimal() and most.strip().isdecimal()
            if threshold != most and not (numbers and int(threshold) >= int(most)):
                return f"{label(task)} can reach its threshold, and cancel the other instances."
        return ""
