"""How long the tasks of a specification have taken in its recent cases."""

from collections import defaultdict
from statistics import fmean

from marina.analysis.planning import Cost
from marina.core.events import ItemChanged
from marina.core.history import HistoryEvent, is_skipped_or_timed_out
from marina.core.items import Item, Status
from marina.core.model import Specification
from marina.store.search import CaseFilter
from marina.store.worklist import sample_of_events
from marina_router.routing.router import Tenant
from marina_router.services.search import find_cases

RECENT_CASES = 50
_STEPS_FOR_COSTS = 5000


async def costs_from_history(tenant: Tenant, specification_id: int) -> list[Cost]:
    """Mean seconds from start to completion, and mean numbers of instances."""
    model = await tenant.model(specification_id)
    seconds: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    rounds: defaultdict[tuple[str, str], set[object]] = defaultdict(set)
    for history_event in await _recent_events(tenant, specification_id, _STEPS_FOR_COSTS):
        event = history_event.event
        if isinstance(event, ItemChanged) and event.item.status is Status.COMPLETE:
            item = event.item
            done = item.parent is not None and not is_skipped_or_timed_out(event)
            if done and _was_timed(model, item, history_event.at):
                seconds[item.net, item.task].append(
                    max(0, history_event.at - item.started_at) / 1000
                )
                rounds[item.net, item.task].add((item.parent, item.enabled_at))
    return [
        Cost(
            task,
            round(fmean(times), 3),
            instances=round(len(times) / len(rounds[net, task]))
            if model.task(net, task).instances
            else 0,
            net=net,
        )
        for (net, task), times in seconds.items()
    ]


def _was_timed(model: Specification, item: Item, ended_at: int) -> bool:
    """Whether an item's start and end say how long its work took.

    Manual work that one call starts and completes was done before, in an unknown time.
    """
    gateway = model.gateways[model.task(item.net, item.task).decomposition]
    return bool(item.started_at) and (ended_at > item.started_at or gateway.automated)


async def _recent_events(
    tenant: Tenant, specification_id: int, most_steps: int
) -> list[HistoryEvent]:
    """The events of the newest cases, and of the newest that have completed."""
    numbers: set[int] = set()
    for states in ((), ("completed",)):
        wanted = CaseFilter(specifications=(specification_id,), states=states)
        recent = await find_cases(tenant, wanted, limit=RECENT_CASES)
        numbers |= {row.number for row in recent.rows}
    return await tenant.read(sample_of_events, numbers, most_steps)
