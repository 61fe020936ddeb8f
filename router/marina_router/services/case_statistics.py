"""Lists and counts of a specification's cases."""

from collections.abc import AsyncIterator

from marina.core.history import HistoryEvent
from marina.store import process_logs
from marina.store.process_logs import CaseSelection, Durations
from marina.store.specifications import Admission, read_admissions
from marina_router.routing.router import Tenant

_NUMBERS_PER_READ = 5000


async def case_numbers(tenant: Tenant, choice: CaseSelection) -> AsyncIterator[list[int]]:
    """The numbers of the chosen cases, in order and some thousands at a time."""
    after, query = 0, process_logs.list_logged_cases
    while found := await tenant.read(query, choice, after, _NUMBERS_PER_READ):
        yield [case.number for case in found]
        after = found[-1].number


async def count_cases(
    tenant: Tenant, specification_ids: list[int], start: int, end: int
) -> tuple[int, dict[str, Durations]]:
    """How many cases started in a period, and how long those took that ended, by state."""
    return await tenant.read(process_logs.count_cases, specification_ids, start, end)


async def first_events(tenant: Tenant, numbers: list[int]) -> list[list[HistoryEvent] | None]:
    """The events of each case's start."""
    return await tenant.read_large(process_logs.read_histories, numbers, True)


async def admissions_of(tenant: Tenant) -> dict[int, Admission]:
    """The count of open cases of each specification, and of all under `WHOLE_TENANT`."""
    return await tenant.read(read_admissions)
