"""Tells a caller whose name fits nothing what they may have meant."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import islice

from marina.core.caching import cached_async
from marina_router.routing.router import Tenant
from marina_router.services.topics import tasks_by_topic

# A hint is not worth holding up the router for.
_MOST_NAMES, _MOST_MODELS, _MOST_HINTS, _LONGEST_NAME = 500, 50, 5, 100


def suggestion(wrong: str, meanings: Mapping[str, str]) -> str:
    """A "Did you mean" for a wrong name, or nothing.

    `meanings` has the right name for each text that somebody may take for it.
    """
    known = islice(meanings.items(), _MOST_NAMES)
    folded = {text[:_LONGEST_NAME].casefold(): name for text, name in known}
    close = get_close_matches(wrong[:_LONGEST_NAME].casefold(), folded, 1)
    return f" Did you mean {folded[close[0]]}?" if close else ""


async def about_unknown_tasks(
    tenant: Tenant, tasks: Sequence[str], among: Sequence[int] | None
) -> list[str]:
    """Warnings for the tasks of a poll that no loaded specification has.

    It is no refusal, because a worker may be started before its model is uploaded.
    """
    ids = [id for id in among or () if id in tenant.specifications]
    ids = list(tenant.specifications) if among is None else ids
    if not ids:
        return ["No specification is loaded that this poll could get work from."]
    if len(ids) > _MOST_MODELS:
        return []
    known = [await _names_by_id(tenant, id) for id in ids]
    topics = await tasks_by_topic(tenant)
    tasks = [task for task in tasks if task not in topics]
    unknown = [task for task in tasks if not any(task in names for names in known)][:_MOST_HINTS]
    if not unknown:
        return []
    meanings = {text: id for names in known for id, name in names.items() for text in (id, name)}
    return [f"No task has the id {task}.{suggestion(task, meanings)}" for task in unknown]


@cached_async
async def _names_by_id(tenant: Tenant, specification_id: int) -> dict[str, str]:
    nets = (await tenant.model(specification_id)).nets.values()
    return {task.id: task.name for net in nets for task in net.tasks.values()}
