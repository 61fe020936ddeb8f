"""Turns stored totals into a report, over all versions of each model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise

from sqlalchemy import Connection

from marina.core.model import Specification, Task
from marina.core.report_facts import BANDS, CANCELLED, NEXT, NO_TASK, Kind, task_key
from marina.runtime.background import now_ms
from marina.schemas import reports as schema
from marina.store import reports
from marina.store.attached_cases import count_unreported
from marina.store.people import Kind as UnitKind
from marina.store.reports import Total, Totals, Versions
from marina.store.search_index import is_built
from marina.store.specifications import SpecificationRecord
from marina.web.forms import readable
from marina.web.forms.labels import task_title
from marina_router.routing.router import Tenant
from marina_router.services.people import organisation_of
from marina_router.services.reports.periods import Period, period_of
from marina_router.services.specifications import all_uploads

_MOST_PATHS = 10
_Place = tuple[int, str]  # a specification, and a name in it


@dataclass
class _Stored:
    totals: dict[Kind, Totals]
    open_cases: Totals
    work: tuple[Totals, ...]  # in the order of `WorkFigures`
    launched: list[Total]
    completed: list[Total]
    is_built: bool


@dataclass
class _Tasks:
    """The tasks of the versions that a report touches. Titles are those of the newest."""

    by_place: dict[_Place, Task] = field(default_factory=dict)
    titles: dict[tuple[str, str], str] = field(default_factory=dict)  # by model, and key or id

    def add(self, record: SpecificationRecord, spec: Specification) -> None:
        for key, task in tasks_of(spec).items():
            self.by_place[record.id, key] = task
            for name in (key, task.id):
                self.titles.setdefault((record.key, name), task_title(task))


def tasks_of(spec: Specification) -> dict[str, Task]:
    return {task_key(n.id, task.id): task for n in spec.nets.values() for task in n.tasks.values()}


def model_title(record: SpecificationRecord) -> str:
    return record.name.strip() or readable(record.uri)


def measure(totals: Iterable[Total]) -> schema.Measure:
    total = sum(totals, Total())
    mean = round(total.took / total.size / 1000, 3) if total.size else None
    return schema.Measure(total.size, mean, total.due, total.late)


def _read(
    connection: Connection, tenant_id: int, versions: Versions, edges: list[int], with_paths: bool
) -> _Stored:
    place, now = (connection, tenant_id, versions), now_ms()
    totals = {
        kind: reports.read_totals(*place, kind, edges[0], edges[-1])
        for kind in Kind
        if with_paths or kind is not Kind.PATH
    }
    return _Stored(
        totals,
        reports.open_cases(*place, now),
        (totals[Kind.WAITED], totals[Kind.WORKED], *reports.open_items(*place, now)),
        reports.read_series(*place, Kind.LAUNCHED, edges),
        reports.read_series(*place, Kind.COMPLETED, edges),
        is_built(connection, tenant_id),
    )


async def report(tenant: Tenant, versions: Versions, asked: schema.ReportQuery) -> schema.Report:
    """Reports on these versions: those of the model that is asked for, if the caller may."""
    period = period_of(tenant.record.settings.calendar, asked.first_day, asked.last_day)
    interval = asked.interval or period.usual_interval
    days = period.edges(interval)
    edges = [period.midnight(day) for day in days]
    stored = await tenant.read(_read, versions, edges, bool(asked.specification))
    records = {one.id: one for one in sorted(await all_uploads(tenant), key=lambda one: -one.id)}
    touched = {v for one in (*stored.totals.values(), *stored.work) for v, _ in one}
    touched.update(version for version, _ in stored.open_cases)
    tasks, models = _Tasks(), defaultdict[str, list[int]](list)
    for record in records.values():
        if record.id in touched:
            models[record.key].append(record.id)
            tasks.add(record, await tenant.model(record.id))
    by_task, by_role = await _work(tenant, stored, records, tasks, asked.role)
    titles = {name: title for (_, name), title in tasks.titles.items()}
    of_one = stored.totals if asked.specification else {}
    return schema.Report(
        period.first,
        period.last,
        interval,
        stored.is_built,
        _case_figures(stored, touched),
        [
            schema.PeriodReport(first, end - timedelta(1), launched.size, measure([completed]))
            for (first, end), launched, completed in zip(
                pairwise(days), stored.launched, stored.completed, strict=True
            )
        ],
        _bands(stored),
        [
            schema.ModelReport(key, model_title(records[ids[0]]), _case_figures(stored, {*ids}))
            for key, ids in models.items()
        ],
        by_task,
        by_role,
        _routes(of_one.get(Kind.OUTCOME, {}), titles),
        _routes(of_one.get(Kind.PATH, {}), titles, _MOST_PATHS),
        await attached_cases_in(tenant, versions, edges[0], edges[-1]),
    )


async def attached_cases_in(tenant: Tenant, versions: Versions, start: int, end: int) -> int:
    """How many cases of a period have their history only in the log of a YAWL engine."""
    return await tenant.read(count_unreported, versions, start, end)


def _case_figures(stored: _Stored, versions: set[int]) -> schema.CaseFigures:
    def of(totals: Totals, fits: Callable[[str], bool] = lambda _: True) -> schema.Measure:
        return measure(one for (v, name), one in totals.items() if v in versions and fits(name))

    return schema.CaseFigures(
        of(stored.totals[Kind.LAUNCHED]).count,
        of(stored.totals[Kind.COMPLETED]),
        of(stored.totals[Kind.OUTCOME], lambda name: name == CANCELLED).count,
        of(stored.open_cases),
    )


def by_name(totals: Totals) -> defaultdict[str, Total]:
    named = defaultdict[str, Total](Total)
    for (_, name), total in totals.items():
        named[name] += total
    return named


def _bands(stored: _Stored) -> list[schema.Band]:
    completed, open_ones = by_name(stored.totals[Kind.COMPLETED]), by_name(stored.open_cases)
    return [
        schema.Band(str(at), start // 1000, completed[str(at)].size, open_ones[str(at)].size)
        for at, start in enumerate(BANDS)
    ]


def _routes(
    totals: Totals, titles: Mapping[str, str], most: int | None = None
) -> list[schema.Route]:
    def titled(name: str) -> list[str]:
        return [titles.get(task, task) for task in _tasks_in(name)]

    ranked = sorted(by_name(totals).items(), key=lambda one: (-one[1].size, one[0]))
    return [schema.Route(name, titled(name), measure([total])) for name, total in ranked[:most]]


async def _work(
    tenant: Tenant,
    stored: _Stored,
    records: Mapping[int, SpecificationRecord],
    tasks: _Tasks,
    wanted_role: str,
) -> tuple[list[schema.TaskReport], list[schema.RoleReport]]:
    organisation = await organisation_of(tenant)

    def role_name(written: str) -> str:
        unit = organisation.unit(UnitKind.ROLE, written)
        return unit.name if unit else written

    def figures(places: list[_Place]) -> schema.WorkFigures:
        measures = (measure(one[at] for at in places if at in one) for one in stored.work)
        return schema.WorkFigures(*measures)

    by_task = defaultdict[tuple[str, str], list[_Place]](list)
    by_role = defaultdict[str, list[_Place]](list)
    for place, task in tasks.by_place.items():
        roles = set(map(role_name, task.resourcing.roles if task.resourcing else ())) or {""}
        if wanted_role:
            roles &= {role_name(wanted_role)}
        if roles and any(place in one for one in stored.work):
            by_task[records[place[0]].key, place[1]].append(place)
            for role in roles:
                by_role[role].append(place)
    in_order = (at for at in tasks.titles if at in by_task)  # that of the newest version
    return (
        [schema.TaskReport(*at, tasks.titles[at], figures(by_task[at])) for at in in_order],
        [schema.RoleReport(role, figures(by_role[role])) for role in sorted(by_role)],
    )


async def titles_in(tenant: Tenant, record: SpecificationRecord, name: str) -> list[str]:
    """The titles of the tasks that a task's key, an outcome or a path names."""
    tasks = _Tasks()
    tasks.add(record, await tenant.model(record.id))
    return [tasks.titles.get((record.key, task), task) for task in _tasks_in(name)]


def _tasks_in(name: str) -> list[str]:
    return [] if name in ("", CANCELLED, NO_TASK) else name.split(NEXT)


async def mean_waits(tenant: Tenant, versions: Versions, period: Period) -> dict[str, float]:
    """The mean wait of the items started in a period and of those that wait now, by task."""
    waited = by_name(await tenant.read(reports.read_totals, versions, Kind.WAITED, *period.bounds))
    waiting, _ = await tenant.read(reports.open_items, versions, now_ms())
    for name, total in by_name(waiting).items():
        waited[name] += total
    return {name: total.took / total.size for name, total in waited.items()}
