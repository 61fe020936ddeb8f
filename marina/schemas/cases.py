"""Cases."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field

from marina.schemas.events import Event
from marina.schemas.fields import (
    MOST_IN_BATCH,
    Batch,
    CaseId,
    Comparisons,
    Data,
    Name,
    OneOrMore,
    Record,
    Request,
    Text,
    Time,
    Values,
    VersionMember,
    Wait,
    Words,
    doc,
    one_of,
)
from marina.schemas.incidents import Incident
from marina.schemas.items import Item
from marina.schemas.operations import (
    XML,
    AnyOperation,
    Mode,
    Resource,
    batch,
    operation,
    paged,
    stream,
)
from marina.schemas.scopes import LAUNCH, READ
from marina.schemas.specifications import SpecificationFilter, SpecificationName

REFERENCE_LENGTH = 200
REASON_LENGTH = 2000

State = Literal[
    "scheduled", "running", "suspended", "deadlocked", "damaged", "completed", "cancelled"
]
Relation = Literal["chained-from", "nested-in", "chained", "nested", "met"]


class CaseSummary(Record, frozen=True):
    id: str
    specification: SpecificationName
    state: Annotated[str, one_of(State)]
    reference: str
    started_at: datetime
    ended_at: datetime | None
    due_at: Annotated[datetime | None, doc("Its deadline, which it keeps when it ends.")]
    overdue: Annotated[bool, doc("It is open, and its deadline has passed.")]


class RunningNet(Record, frozen=True):
    id: Annotated[str, doc("The case's id, and a subnet's path.", "7", "7.1")]
    net: str
    tokens: dict[str, int]
    busy: list[str]


class Case(CaseSummary, frozen=True):
    data: Data
    output: Annotated[Data | None, doc("Once it has completed.")]
    items: list[Item]
    incidents: list[Incident]
    nets: list[RunningNet]


class CaseChange(Record, frozen=True):
    """What a migration or a repair has done or, in a dry run, would do."""

    id: str
    specification: Annotated[SpecificationName, doc("The version that the case is then on.")]
    state: Annotated[str, one_of(State)]
    dry_run: bool
    possible: Annotated[bool, doc("False only in a dry run: a real one would be refused.")]
    refusal: Annotated[str | None, doc("Why it is not possible.")]
    can_finish: Annotated[bool | None, doc("Whether some run ends the case. Null if undecided.")]
    can_get_stuck: Annotated[bool | None, doc("Whether some run cannot. Null if undecided.")]
    warnings: list[str]
    cancelled: Annotated[list[str], doc("The ids of the first 100 work items that it withdraws.")]
    enabled: Annotated[list[str], doc("The ids of the first 100 work items that it makes.")]
    nets: Annotated[list[RunningNet], doc("As they would be. Empty unless it is a dry run.")]


class Erasure(Record, frozen=True):
    """All that is left of an erased case."""

    case: str
    at: datetime
    actor: Annotated[str, doc("The person or API key that has erased it, or `retention`.")]


class NetData(Record, frozen=True):
    data: Data


class RelatedCase(Record, frozen=True):
    relation: Annotated[str, one_of(Relation)]
    item: Annotated[str, doc("The work item that launched or met.")]
    case: CaseSummary


class RelatedCases(Record, frozen=True):
    items: list[RelatedCase]
    more: Annotated[bool, doc("Whether a higher `limit` would give more.")]


_Specification = Annotated[Name, doc("Its `id` or `uri`.", "hello")]
_Version = Annotated[VersionMember, doc("The highest that is loaded, by default.")]
_Input = Annotated[
    Values | None,
    doc(
        "The input parameters. With null, none is checked, as in a YAWL launch without data.",
        {"applicant": "Ada", "cost": 120},
    ),
]
_Reference = Annotated[
    Text, Meta(max_length=REFERENCE_LENGTH), doc("Your own name for the case, to search by.")
]
_Start = Annotated[Time | None, doc("Puts off the start.")]
_UntilEnded = Annotated[
    Wait, doc("Hold the reply until the case has ended, for this long at most.")
]


class CaseLaunch(Request, frozen=True):
    specification: _Specification
    data: _Input = {}
    version: _Version = ""
    reference: _Reference = ""
    start_at: _Start = None
    wait_seconds: _UntilEnded = 0
    idempotency_key: str | None = None  # your own makes it safe to repeat the call for 24 hours


class NewCase(Request, frozen=True):
    data: _Input = {}
    reference: _Reference = ""
    start_at: _Start = None
    cells: Annotated[
        dict[str, str] | None,
        doc("In place of `data`: a spreadsheet's row, with columns such as `applicant.born`."),
    ] = None


class LaunchBatch(Request, frozen=True):
    specification: _Specification
    cases: Batch[NewCase]
    version: _Version = ""


class CaseSearch(SpecificationFilter, frozen=True):
    state: Annotated[
        OneOrMore[Literal[State, "open"]],
        doc("Any of these. `open` stands for all but completed and cancelled."),
    ] = []
    reference: Text = ""
    started_from: Time | None = None
    started_before: Time | None = None
    ended_from: Time | None = None
    ended_before: Time | None = None
    overdue: Annotated[bool | None, doc("Only those that are overdue, or are not.")] = None
    q: Words = ""
    where: Comparisons = []


class OfCase(Request, frozen=True):
    case: Annotated[CaseId, doc("The case's id.", "7")] = field(name="case_id")


class ErasureSearch(Request, frozen=True):
    case: CaseId = ""


class OfCases(Request, frozen=True):
    cases: Batch[CaseId] = field(name="ids")


class CaseRead(OfCase, frozen=True):
    wait_seconds: _UntilEnded = 0


class CaseLog(OfCase, frozen=True):
    data: Annotated[bool, doc("Whether events carry their data.")] = True


class RelatedSearch(OfCase, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class OfRunningNet(Request, frozen=True):
    net: Annotated[CaseId, doc("A case such as `7`, or one of its `nets`, such as `7.1`.")] = field(
        name="case_id"
    )


class Correction(OfRunningNet, frozen=True):
    data: Annotated[Values, doc("The variables to overwrite, each as a whole. Null empties one.")]


_Reason = Annotated[Text, Meta(max_length=REASON_LENGTH), doc("It goes into the case's history.")]
_Target = Annotated[VersionMember, doc("To move to. The highest that is loaded, by default.")]
_Tasks = Annotated[dict[Name, Name], doc("The new id of each task or condition that has another.")]
_Variables = Annotated[dict[Name, Name], doc("The new name of each variable that has another.")]
_NewData = Annotated[Values, doc("Values for variables of the new root net.")]
_SubnetData = Annotated[dict[Name, Values], doc("The same for running subnets, by their new id.")]
_DryRun = Annotated[bool, doc("Only tell what would happen.")]
_Force = Annotated[bool, doc("Go ahead if the case might get stuck, or if that is undecided.")]
_TaskNames = Annotated[
    list[Name],
    Meta(max_length=MOST_IN_BATCH),
    doc("Tasks, such as `Check`, or `7.1:Check` for the one in that running subnet."),
]


class Cancellation(OfCase, frozen=True):
    reason: _Reason = ""


class CancellationBatch(OfCases, frozen=True):
    reason: _Reason = ""


class CaseMigration(OfCase, frozen=True):
    version: _Target = ""
    tasks: _Tasks = {}
    data: _NewData = {}
    variables: _Variables = {}
    subnet_data: _SubnetData = {}
    reason: _Reason = ""
    dry_run: _DryRun = False
    force: _Force = False


class MigrationBatch(OfCases, frozen=True):
    version: _Target = ""
    tasks: _Tasks = {}
    data: _NewData = {}
    variables: _Variables = {}
    subnet_data: _SubnetData = {}
    reason: _Reason = ""
    dry_run: _DryRun = False
    force: _Force = False


class CaseRepair(OfCase, frozen=True):
    cancel: _TaskNames = []
    enable: _TaskNames = []
    reason: _Reason = ""
    back_to: Annotated[Text, doc("A task to enable, after cancelling all work behind it.")] = ""
    dry_run: _DryRun = False
    force: _Force = False


class Cases(Resource[Mode], per_model=True):
    launch = operation(
        "POST /cases", CaseLaunch, Case, "Launches a case.", status=201, scope=LAUNCH
    )
    launch_many = batch(
        "POST /cases/batch/launch",
        LaunchBatch,
        "Launches cases. Each is launched or refused by itself.",
        scope=LAUNCH,
    )
    check = batch(
        "POST /cases/batch/check",
        LaunchBatch,
        "Tells which launches would be refused for their data, and launches none.",
        read_only=True,
        scope=READ | LAUNCH,
    )
    search = paged(
        "GET /cases",
        CaseSearch,
        CaseSummary,
        "Finds cases, the newest first: by the time that the search limits, and otherwise by id.",
        scope=READ,
    )
    get = operation(
        "GET /cases/{case_id}", CaseRead, Case, "Shows it with its data and its work.", scope=READ
    )
    data = operation(
        "GET /cases/{case_id}/data", OfRunningNet, NetData, "Gives a net's variables.", scope=READ
    ).giving(lambda net: net.data)
    correct = operation(
        "PATCH /cases/{case_id}/data",
        Correction,
        NetData,
        "Overwrites variables, also in the inputs of started work items, and gives all.",
    ).giving(lambda net: net.data)
    history = paged(
        "GET /cases/{case_id}/history",
        OfCase,
        Event,
        "Lists its events in order, each with the specification's version at the time.",
        scope=READ,
    )
    find_related = operation(
        "GET /cases/{case_id}/related",
        RelatedSearch,
        RelatedCases,
        "Lists the case that launched this one, those that it has launched, and those it has met.",
        scope=READ,
    )
    xes = stream("GET /cases/{case_id}/xes", CaseLog, XML, "Exports its event log.", scope=READ)
    suspend = operation(
        "POST /cases/{case_id}/suspend",
        OfCase,
        CaseSummary,
        "Suspends it: none of its work can be started or completed until it is resumed.",
    )
    resume = operation("POST /cases/{case_id}/resume", OfCase, CaseSummary, "Lets it go on.")
    cancel = operation(
        "POST /cases/{case_id}/cancel", Cancellation, CaseSummary, "Ends it for good."
    )
    erase = operation(
        "DELETE /cases/{case_id}",
        OfCase,
        Erasure,
        "Erases an ended case with its history, files and all else. This cannot be undone.",
    )
    erasures = paged(
        "GET /erasures",
        ErasureSearch,
        Erasure,
        "Lists erasures, the newest first.",
        scope=READ,
        per_model=False,
    )
    migrate = operation(
        "POST /cases/{case_id}/migrate",
        CaseMigration,
        CaseChange,
        "Moves it to another version of its specification, if it could still finish there.",
    )
    migrate_many = batch(
        "POST /cases/batch/migrate",
        MigrationBatch,
        "Moves each of these cases. A dry run tells which can move, and why the others cannot.",
    )
    repair = operation(
        "POST /cases/{case_id}/repair",
        CaseRepair,
        CaseChange,
        "Cancels and enables tasks, or goes back to an earlier one, if it could then finish.",
    )
    suspend_many = batch("POST /cases/batch/suspend", OfCases, "Suspends each of these cases.")
    resume_many = batch("POST /cases/batch/resume", OfCases, "Resumes each of these cases.")
    cancel_many = batch(
        "POST /cases/batch/cancel", CancellationBatch, "Cancels each of these cases."
    )


class PlainAction(NamedTuple):
    """An action that takes nothing but a case.

    The API, the portal, bulk jobs and the command line all offer those in `PLAIN_ACTIONS`.
    """

    command: str  # its class in `marina.core.commands`
    on_one: AnyOperation
    on_many: AnyOperation
    done: str  # completes "The case is ..."
    help: str  # of its command under `marina cases`
    bulk_help: str  # and under `marina bulk`
    skips: Callable[[str], bool]  # whether a bulk job passes over a case in this state
    why_skipped: str


PlainActionName = Literal["suspend", "resume"]
PLAIN_ACTIONS: dict[PlainActionName, PlainAction] = {
    "suspend": PlainAction(
        command="SuspendCase",
        on_one=Cases.suspend,
        on_many=Cases.suspend_many,
        done="suspended",
        help="Halt the work of cases until they are resumed.",
        bulk_help="Halt the work of the cases.",
        skips=lambda state: state == "suspended",
        why_skipped="It is suspended already.",
    ),
    "resume": PlainAction(
        command="ResumeCase",
        on_one=Cases.resume,
        on_many=Cases.resume_many,
        done="resumed",
        help="Let suspended cases go on.",
        bulk_help="Let the suspended cases go on.",
        skips=lambda state: state != "suspended",
        why_skipped="It is not suspended.",
    ),
}
