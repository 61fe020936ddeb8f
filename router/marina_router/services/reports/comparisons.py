"""Comparing totals between the tenants that run variants of one reference model.

This is the one place where a tenant reads from another. Both must have opted in, the period is
fixed, and a total of few cases is withheld, so that no figure can be narrowed to a case.
"""

from collections.abc import Mapping

from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.core.report_facts import Kind
from marina.schemas.reports import Comparison, Measure, SharedTotals
from marina.store.attached_cases import count_unreported
from marina.store.comparisons import list_sharing, set_sharing
from marina.store.reports import read_totals
from marina.store.search_index import is_built
from marina.store.specifications import list_specifications
from marina.web.forms.labels import task_title
from marina_router.routing.router import Tenant
from marina_router.services.people import Change
from marina_router.services.reference_models import open_reference
from marina_router.services.reports.figures import by_name, measure, tasks_of
from marina_router.services.reports.periods import Period, period_of

FEWEST_CASES = 5
_DAYS = 365


async def share(tenant: Tenant, name: str, wanted: bool, change: Change | None = None) -> None:
    """Opts in or out. A tenant can opt out even if the reference model has been withdrawn."""
    model = None
    if wanted:
        reference = await open_reference(tenant, name)
        if reference.saved is None:
            raise Refusal(Cause.CONFLICT, "Configure this reference model before you compare.")
        model = reference.model.identifier or reference.model.uri
    elif not await shared_model(tenant, name):
        await open_reference(tenant, name)  # refuses a name that never was
    await (change or tenant.change)(lambda c, tenant_id: set_sharing(c, tenant_id, name, model))


async def shared_model(tenant: Tenant, name: str) -> str:
    """The key of the model whose totals the tenant shares, or nothing."""
    return (await tenant.router.read(list_sharing, name)).get(tenant.id, ("", ""))[1]


async def compare(tenant: Tenant, name: str) -> Comparison:
    reference = await open_reference(tenant, name)
    period = period_of(tenant.record.settings.calendar, None, None, _DAYS)
    # Only the reference model's own tasks, so that no text of a tenant's reaches another.
    tasks = {key: task for key, task in tasks_of(reference.model).items() if task.decomposition}
    titles: dict[str, str] = {}
    for key, task in tasks.items():
        title = task_title(task)
        titles[key] = f"{title} ({key})" if title in titles.values() else title
    shared = await tenant.read(_read_shared, name, period, titles)
    used = [one for one in titles.values() if any(one in totals.worked for totals in shared)]
    return Comparison(period.first, period.last, used, shared)


def _read_shared(
    connection: Connection, own_id: int, name: str, period: Period, titles: Mapping[str, str]
) -> list[SharedTotals]:
    sharing = list_sharing(connection, name)
    if own_id not in sharing:
        raise Refusal(Cause.CONFLICT, "Only a tenant that shares its own totals can compare.")

    def totals_of(tenant_id: int, tenant: str, model: str) -> SharedTotals:
        uploads = list_specifications(connection, tenant_id, True)
        place = (connection, tenant_id, tuple(one.id for one in uploads if one.key == model))
        completed = measure(read_totals(*place, Kind.COMPLETED, *period.bounds).values())
        complete = is_built(connection, tenant_id) and not count_unreported(*place, *period.bounds)
        if completed.count < FEWEST_CASES:
            return SharedTotals(tenant, tenant_id == own_id, None, {}, {}, complete)

        def of_tasks(kind: Kind) -> dict[str, Measure]:
            totals = by_name(read_totals(*place, kind, *period.bounds))
            enough = (key for key in titles if totals[key].size >= FEWEST_CASES)
            return {titles[key]: measure([totals[key]]) for key in enough}

        waited, worked = of_tasks(Kind.WAITED), of_tasks(Kind.WORKED)
        return SharedTotals(tenant, tenant_id == own_id, completed, waited, worked, complete)

    return [totals_of(tenant_id, *rest) for tenant_id, rest in sharing.items()]
