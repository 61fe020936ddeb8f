"""Which of its net's variables a task reads and writes."""

from collections.abc import Iterable

from marina.core.expressions import reads
from marina.core.model import Net, Query, Task


def written_by(task: Task) -> set[str]:
    names = {mapping.target for mapping in task.output_mappings}
    if task.instances and task.instances.result_variable:
        names.add(task.instances.result_variable)
    return names


def starting_queries(task: Task) -> list[Query]:
    queries = [mapping.query for mapping in task.input_mappings]
    if bounds := task.instances:
        queries += [bounds.source, bounds.minimum, bounds.maximum, bounds.threshold]
    return queries


def predicates(task: Task) -> list[Query]:
    """The predicates that a task's split evaluates, after the task's results have been written."""
    if task.split == "and" or len(task.flows) < 2:
        return []
    return [flow.predicate for flow in task.flows if flow.predicate]


def read_through(net: Net, queries: Iterable[Query]) -> set[str]:
    """The variables of the net that these queries may read."""
    each = (reads(query, net.id) for query in queries)
    return {name for read in each for name in (net.variables if read is None else read)}


def read_by(net: Net, task: Task) -> set[str]:
    return read_through(net, (*starting_queries(task), *predicates(task)))
