"""Topics: a name that several tasks share, by which a worker can ask for all of them."""

from collections import defaultdict

from marina.core.caching import cached_async
from marina.core.model import Specification, Task
from marina.runtime.retry import with_retries
from marina_router.routing.router import Tenant

SpecificationIds = tuple[int, ...] | None  # None for all


def topic_of(spec: Specification, task: Task) -> str:
    return spec.parameters_of(task).attributes.get("topic", "")


@cached_async
async def tasks_by_topic(tenant: Tenant) -> dict[str, dict[str, list[int]]]:
    """Maps each topic to its tasks' ids, with the specifications in which they have it."""
    found: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    models = tenant.router.models
    for id in await with_retries(lambda: models.mentioning("topic=", tenant.specifications)):
        spec = await tenant.model(id)
        for task in (task for net in spec.nets.values() for task in net.tasks.values()):
            if topic := topic_of(spec, task):
                found[topic][task.id].append(id)
    return dict(found)


async def tasks_named(
    tenant: Tenant, names: list[str], among: SpecificationIds
) -> list[tuple[str, SpecificationIds]]:
    """Lists the tasks that have one of these names as id or topic, each once."""
    wanted: dict[str, SpecificationIds] = dict.fromkeys(names, among)
    if topics := await tasks_by_topic(tenant):
        by_topic: dict[str, set[int]] = defaultdict(set)
        for name in names:
            for task, ids in topics.get(name, {}).items():
                by_topic[task].update(id for id in ids if among is None or id in among)
        wanted = {task: tuple(sorted(ids)) for task, ids in by_topic.items() if ids} | wanted
    return list(wanted.items())
