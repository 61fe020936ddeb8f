"""Which parts of a running case can go offline with a work item, and their state."""

from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from marina.analysis.partitions import Partition, find_partitions, requirements
from marina.core.documents import join_values, split_values
from marina.core.items import Item
from marina.core.kernel.case import above
from marina.core.model import Specification
from marina.core.views import CaseView, NetView
from marina.offline.excerpt import conditions_within, tasks_within


class RunningPartition(Struct, frozen=True):
    """A partition in one running net."""

    path: str
    partition: Partition


def partitions_with(spec: Specification, net: str, task: str) -> list[Partition]:
    """The partitions that can go offline with a task: the smallest for each exit task."""
    found: dict[str, Partition] = {}
    for one in sorted(find_partitions(spec), key=lambda one: len(one.tasks)):
        wanted = one.exit not in found and one.net == net and task in one.tasks
        if wanted and _stands_alone(spec, one):
            found[one.exit] = one
    return list(found.values())


def running_partitions_with(
    case: CaseView, item: Item, partitions_of: Callable[[str, str], list[Partition]]
) -> list[RunningPartition]:
    """The partitions that can go offline with an item, the largest first.

    `partitions_of` gives `partitions_with` for each net and task of `tasks_around`. A partition
    that is under way counts too. That is how one goes offline whose entry is an empty or composite
    task, and so is never enabled.
    """
    found = (
        RunningPartition(net.path, one)
        for net, task in tasks_around(case, item)
        for one in partitions_of(net.net, task)
    )
    return sorted(found, key=lambda one: (len(one.path), -len(one.partition.tasks)))


def tasks_around(case: CaseView, item: Item) -> Iterator[tuple[NetView, str]]:
    """The item's net and task, and then those of each composite task above it."""
    nets = {net.path: net for net in case.nets}
    net = nets[item.net_path]
    yield net, item.task
    while net.path:
        path, net = net.path, nets[above(net.path)]
        yield net, next(task for task, paths in net.busy.items() if path in paths)


def _stands_alone(spec: Specification, partition: Partition) -> bool:
    """Whether a partition can run as an excerpt.

    An excerpt lacks the rest of its net, so it can neither call that nor ask for its timers.
    """
    net = spec.nets[partition.net]
    return not any(
        task.decomposition == net.id
        or (task.net == net.id and requirements.TIMERS in requirements.reads(net, task))
        for task in tasks_within(spec, partition)
    )


def state_of(
    spec: Specification, case: CaseView, running_partition: RunningPartition
) -> tuple[list[NetView], list[Item]]:
    """The net instances and items of a running partition, its own net first."""
    partition = running_partition.partition
    whole = next(net for net in case.nets if net.path == running_partition.path)
    tasks, conditions = set(partition.tasks), conditions_within(spec.nets[whole.net], partition)
    values = split_values(whole.data)[1]
    own = replace(
        whole,
        tokens={name: count for name, count in whole.tokens.items() if name in conditions},
        busy={task: paths for task, paths in whole.busy.items() if task in tasks},
        data=join_values(whole.net, {n: v for n, v in values.items() if n in partition.reads}),
        timers={},
        results={task: texts for task, texts in whole.results.items() if task in tasks},
        delays={},
    )
    by_path, nets = {net.path: net for net in case.nets}, [own]
    for net in nets:  # grows as it is read
        nets += [by_path[path] for paths in net.busy.values() for path in paths if path in by_path]
    subnets = {net.path for net in nets[1:]}
    items = [
        item
        for item in case.items
        if item.net_path in subnets or (item.net_path == own.path and item.task in tasks)
    ]
    return nets, items


def as_a_case(nets: list[NetView], items: list[Item]) -> tuple[list[NetView], list[Item]]:
    """Makes the first net the root, and removes the names of people."""
    depth = len(nets[0].path)
    return [
        replace(
            net,
            path=net.path[depth:],
            busy={task: [path[depth:] for path in paths] for task, paths in net.busy.items()},
        )
        for net in nets
    ], [replace(one, path=one.path[depth:], holder="", started_by="", offered=()) for one in items]
