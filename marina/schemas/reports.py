"""Reports on a tenant's cases, and comparisons between tenants."""

from datetime import date, datetime
from typing import Annotated, Literal

from marina.schemas.fields import Record, Request, Text, doc
from marina.schemas.operations import NOTHING, Mode, Resource, operation, paged
from marina.schemas.reference_models import OfReference
from marina.schemas.scopes import READ

Interval = Literal["day", "week", "month", "year"]
Figure = Literal[
    "launched",
    "completed",
    "outcome",
    "path",
    "waited",
    "worked",
    "open",
    "backlog",
    "waiting",
    "in_progress",
]
_FIGURE = doc("`open` is of cases. A task's `backlog` is its `waiting` and `in_progress` items.")
_MODEL = doc("A URI or id: all its versions. Empty for all models.", "permit")
_FIRST = doc("The first day, in the tenant's time zone. By default the period has 30 days.")
_LAST = doc("The last day. Today, by default.")


class Measure(Record, frozen=True):
    """Some cases or work items, and the time that they took or have been open."""

    count: int
    mean_seconds: Annotated[float | None, doc("Null if there are none.")]
    with_deadline: int
    late: Annotated[int, doc("Those that ended after their deadline, or are overdue now.")]

    @property
    def share_on_time(self) -> float | None:
        return 1 - self.late / self.with_deadline if self.with_deadline else None


class CaseFigures(Record, frozen=True):
    launched: int
    completed: Annotated[Measure, doc("With their lead time.")]
    cancelled: int
    open: Annotated[Measure, doc("Now, whatever the period, with their age.")]


class WorkFigures(Record, frozen=True):
    waited: Annotated[Measure, doc("Items first started in the period, from when they were ready.")]
    worked: Annotated[Measure, doc("Items completed in the period, from their last start.")]
    waiting: Annotated[Measure, doc("Items that wait now, with their age.")]
    in_progress: Annotated[Measure, doc("Items that are started or suspended now, with their age.")]


class ModelReport(Record, frozen=True):
    specification: str
    title: str
    cases: CaseFigures


class TaskReport(Record, frozen=True):
    specification: str
    name: Annotated[str, doc("Its net and its id.", "Permit:Assess")]
    title: str
    work: WorkFigures


class RoleReport(Record, frozen=True):
    role: Annotated[str, doc("Empty for the tasks that name no role.")]
    work: WorkFigures


class PeriodReport(Record, frozen=True):
    first_day: date
    last_day: date
    launched: int
    completed: Measure


class Band(Record, frozen=True):
    name: str
    from_seconds: int
    completed: Annotated[int, doc("Cases with a lead time from here to the next band.")]
    open: Annotated[int, doc("Open cases of that age.")]


class Route(Record, frozen=True):
    """An outcome or a path."""

    name: str
    titles: Annotated[list[str], doc("Of its tasks.")]
    cases: Measure


class Report(Record, frozen=True):
    first_day: date
    last_day: date
    interval: str
    complete: Annotated[bool, doc("False while earlier cases are still being counted.")]
    cases: CaseFigures
    periods: list[PeriodReport]
    bands: list[Band]
    models: list[ModelReport]
    tasks: list[TaskReport]
    roles: list[RoleReport]
    outcomes: Annotated[list[Route], doc("Of one model: the last task done, or a cancellation.")]
    paths: Annotated[list[Route], doc("Of one model: the ten most frequent.")]
    attached_cases: Annotated[
        int, doc("Cases of the period on attached YAWL engines. Only what is open now counts them.")
    ] = 0


class ReportedCase(Record, frozen=True):
    id: str
    specification: str
    title: Annotated[str, doc("Of its model.")]
    reference: str
    state: str
    at: Annotated[datetime, doc("When the figure counted it, or since when it is open.")]
    seconds: Annotated[float, doc("The time that it adds to the figure.")]


class SharedTotals(Record, frozen=True):
    tenant: str
    own: bool
    completed: Annotated[Measure | None, doc("Null with fewer than five cases.")]
    waited: Annotated[dict[str, Measure], doc("By the title of the reference model's task.")]
    worked: dict[str, Measure]
    complete: Annotated[
        bool, doc("False if cases are on attached YAWL engines, or are still being counted.")
    ]


class Comparison(Record, frozen=True):
    first_day: date
    last_day: date
    tasks: list[str]
    tenants: list[SharedTotals]


class ReportQuery(Request, frozen=True):
    specification: Annotated[Text, _MODEL] = ""
    first_day: Annotated[date | None, _FIRST] = None
    last_day: Annotated[date | None, _LAST] = None
    interval: Annotated[Interval | None, doc("By default, one that suits the period.")] = None
    role: Annotated[Text, doc("Narrows `tasks` and `roles` to this role.")] = ""


class CaseQuery(Request, frozen=True):
    figure: Annotated[Figure, _FIGURE] = "completed"
    name: Annotated[Text, doc("That of a task, band, outcome or path in the report.")] = ""
    specification: Annotated[Text, _MODEL] = ""
    first_day: Annotated[date | None, _FIRST] = None
    last_day: Annotated[date | None, _LAST] = None
    late: Annotated[bool, doc("Only those that missed their deadline.")] = False


class Reports(Resource[Mode]):
    get = operation(
        "GET /reports",
        ReportQuery,
        Report,
        "Reports on a period, and the backlog.",
        scope=READ,
        per_model=True,
    )
    cases = paged(
        "GET /reports/cases",
        CaseQuery,
        ReportedCase,
        "Lists the cases of a figure, which leaves out the report's `attached_cases`.",
        scope=READ,
        per_model=True,
    )
    compare = operation(
        "GET /references/{reference}/comparison",
        OfReference,
        Comparison,
        "Shows a year's totals of the tenants that share them. Only for one that shares its own.",
        scope=READ,
    )
    share = operation(
        "PUT /references/{reference}/comparison",
        OfReference,
        NOTHING,
        "Shares the totals of this tenant's variants with the other tenants that do so.",
    )
    stop_sharing = operation(
        "DELETE /references/{reference}/comparison", OfReference, NOTHING, "Stops sharing them."
    )
