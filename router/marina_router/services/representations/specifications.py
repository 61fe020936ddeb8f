"""Shows specifications and reference models."""

from msgspec.structs import asdict

from marina.core import model as language
from marina.core.times import as_datetime
from marina.schemas.reference_models import ReferenceSummary
from marina.schemas.specifications import Specification, SpecificationSummary, Task
from marina.store.reference_models import ReferenceModelRecord, list_references
from marina.store.specifications import SpecificationRecord, read_admissions
from marina_router.routing.router import Tenant


def summary(record: SpecificationRecord, open_cases: int) -> SpecificationSummary:
    about = (record.name, record.documentation, as_datetime(record.uploaded_at), open_cases)
    return SpecificationSummary(record.key, record.uri, record.version, *about)


async def summaries(
    tenant: Tenant, records: list[SpecificationRecord]
) -> list[SpecificationSummary]:
    counts = await tenant.read(read_admissions)
    return [summary(one, counts[one.id].open_cases if one.id in counts else 0) for one in records]


def with_tasks(shown: SpecificationSummary, model: language.Specification) -> Specification:
    return Specification(
        **asdict(shown),
        nets=list(dict.fromkeys([model.root.id, *model.nets])),
        tasks=[_task(model, task) for net in model.nets.values() for task in net.tasks.values()],
        warnings=list(model.warnings),
    )


def _task(model: language.Specification, task: language.Task) -> Task:
    if gateway := model.gateways.get(task.decomposition):
        kind = "automated" if gateway.automated else "manual"
    else:
        kind = "composite" if task.decomposition else "empty"
    return Task(task.id, task.net, task.name, task.documentation, kind, task.instances is not None)


def reference_summary(record: ReferenceModelRecord) -> ReferenceSummary:
    published = as_datetime(record.published_at)
    return ReferenceSummary(
        record.name, record.title, record.documentation, record.version, published
    )


async def reference_summaries(tenant: Tenant) -> list[ReferenceSummary]:
    return [reference_summary(one) for one in await tenant.router.read(list_references)]
