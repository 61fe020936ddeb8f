"""Cases."""

# ruff: noqa: RUF012

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from marina.schemas.events import Event
from marina.schemas.fields import (
    Batch,
    CaseId,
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
    doc,
    one_of,
)
from marina.schemas.incidents import Incident
from marina.schemas.items import Item
from marina.schemas.operations import XML, Mode, Resource, batch, operation, paged, stream
from marina.schemas.specifications import SpecificationFilter, SpecificationName

REFERENCE_LENGTH = 200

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


class OfCase(Request, frozen=True):
    case: Annotated[CaseId, doc("The case's id.", "7")] = field(name="case_id")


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


class Cases(Resource[Mode]):
    launch = operation("POST /cases", CaseLaunch, Case, "Launches a case.", status=201)
    launch_many = batch(
        "POST /cases/batch/launch",
        LaunchBatch,
        "Launches cases. Each is launched or refused by itself.",
    )
    check = batch(
        "POST /cases/batch/check",
        LaunchBatch,
        "Tells which launches would be refused for their data, and launches none.",
        read_only=True,
    )
    search = paged(
        "GET /cases",
        CaseSearch,
        CaseSummary,
        "Finds cases, the newest first: by the time that the search limits, and otherwise by id.",
    )
    get = operation("GET /cases/{case_id}", CaseRead, Case, "Shows it with its data and its work.")
    data = operation(
        "GET /cases/{case_id}/data", OfRunningNet, NetData, "Gives a net's variables."
    ).giving(lambda net: net.data)
    correct = operation(
        "PATCH /cases/{case_id}/data",
        Correction,
        NetData,
        "Overwrites variables, and gives all. Started work items keep the input that they got.",
    ).giving(lambda net: net.data)
    history = paged(
        "GET /cases/{case_id}/history",
        OfCase,
        Event,
        "Lists its events in order, each with the specification's version at the time.",
    )
    find_related = operation(
        "GET /cases/{case_id}/related",
        RelatedSearch,
        RelatedCases,
        "Lists the case that launched this one, those that it has launched, and those it has met.",
    )
    xes = stream("GET /cases/{case_id}/xes", CaseLog, XML, "Exports its event log.")
    suspend = operation(
        "POST /cases/{case_id}/suspend",
        OfCase,
        CaseSummary,
        "Suspends it: none of its work can be started or completed until it is resumed.",
    )
    resume = operation("POST /cases/{case_id}/resume", OfCase, CaseSummary, "Lets it go on.")
    cancel = operation("POST /cases/{case_id}/cancel", OfCase, CaseSummary, "Ends it for good.")
    suspend_many = batch("POST /cases/batch/suspend", OfCases, "Suspends each of these cases.")
    resume_many = batch("POST /cases/batch/resume", OfCases, "Resumes each of these cases.")
    cancel_many = batch("POST /cases/batch/cancel", OfCases, "Cancels each of these cases.")
