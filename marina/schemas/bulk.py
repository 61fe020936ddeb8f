"""Jobs that do one thing to all the cases that a search finds."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, field

from marina.schemas.cases import PLAIN_ACTIONS, REASON_LENGTH, CaseSearch, PlainActionName
from marina.schemas.fields import (
    MOST_IN_BATCH,
    Data,
    Name,
    NoArguments,
    Record,
    Request,
    Text,
    Values,
    Wait,
    doc,
    one_of,
)
from marina.schemas.operations import Mode, Resource, operation, paged
from marina.schemas.scopes import READ

Action = Literal["migrate", "repair", "retry", "reassign", PlainActionName, "cancel", "erase"]
JobState = Literal["proposed", "running", "cancelling", "cancelled", "finished"]
Outcome = Literal["pending", "done", "skipped", "failed"]

# These cannot be undone, so a job waits for its confirmation.
DESTRUCTIVE = ("migrate", "repair", "cancel", "erase")
_OF_CHANGES = ("reason", "dry_run", "force")
OPTIONS_OF: dict[str, tuple[str, ...]] = {
    "migrate": ("version", "tasks", "variables", "data", "subnet_data", *_OF_CHANGES),
    "repair": ("cancel", "enable", "back_to", *_OF_CHANGES),
    "retry": (),
    "reassign": ("from_person", "to_person", "task"),
    **dict.fromkeys(PLAIN_ACTIONS, ()),
    "cancel": ("reason",),
    "erase": (),
}


class CaseFilters(CaseSearch, frozen=True):
    """The filters of a search for cases, as an object."""


if TYPE_CHECKING:
    Search = Any  # a dict with the parameters of `cases.search`
else:
    Search = CaseFilters

_TaskNames = Annotated[list[Name], Meta(max_length=MOST_IN_BATCH), doc("For repair: tasks.")]


class BulkOptions(Request, frozen=True, kw_only=True):
    """How to act on each case. `OPTIONS_OF` says which of these an action takes."""

    reason: Annotated[
        Text, Meta(max_length=REASON_LENGTH), doc("It goes into each case's history.")
    ] = ""
    dry_run: Annotated[bool, doc("For migrate and repair: only tell what would happen.")] = False
    force: Annotated[bool, doc("For migrate and repair: even if a case might get stuck.")] = False
    version: Annotated[Text, doc("For migrate. The highest that is loaded, by default.")] = ""
    tasks: Annotated[dict[Name, Name], doc("For migrate: new ids, by the old ones.")] = {}
    variables: Annotated[dict[Name, Name], doc("For migrate: new names, by the old ones.")] = {}
    data: Annotated[Values, doc("For migrate: values for variables of the new root net.")] = {}
    subnet_data: Annotated[dict[Name, Values], doc("For migrate: the same for subnets.")] = {}
    cancel: _TaskNames = []
    enable: _TaskNames = []
    back_to: Annotated[Text, doc("For repair: a task to send each case back to.")] = ""
    from_person: Annotated[Text, doc("For reassign: the user name of who has the work.")] = ""
    to_person: Annotated[Text, doc("For reassign. Without it, the work is offered again.")] = ""
    task: Annotated[Text, doc("For reassign: only the work items of this task.")] = ""


class NewJob(BulkOptions, frozen=True):
    action: Action
    search: Annotated[
        Search,
        doc("The filters of `GET /cases`. Without any, it is all cases.", {"state": ["open"]}),
    ]
    propose: Annotated[bool, doc("Wait for a confirmation, whatever the action.")] = False


class BulkJob(Record, frozen=True):
    id: str
    action: Annotated[str, one_of(Action)]
    options: Data
    state: Annotated[str, one_of(JobState)]
    total: Annotated[int, doc("How many cases the search has found.")]
    done: int
    skipped: Annotated[int, doc("Cases in which there was nothing to do.")]
    failed: int
    actor: Annotated[str, doc("Who has confirmed it, or else made it.")]
    created_at: datetime
    ended_at: datetime | None

    @property
    def is_active(self) -> bool:
        return self.state in ("running", "cancelling")

    @property
    def handled(self) -> int:
        return self.done + self.skipped + self.failed


class CaseResult(Record, frozen=True):
    case: str
    outcome: Annotated[str, one_of(Outcome)]
    message: Annotated[str, doc("Why it failed or was skipped, or a warning.")]


class OfJob(Request, frozen=True):
    job: Annotated[Text, doc("The job's id.", "3")] = field(name="job_id")


class JobRead(OfJob, frozen=True):
    wait_seconds: Annotated[Wait, doc("Hold the reply while it runs, for this long at most.")] = 0


class ResultSearch(OfJob, frozen=True):
    outcome: Literal[Outcome, ""] = ""


class Bulk(Resource[Mode]):
    create = operation(
        "POST /bulk-jobs",
        NewJob,
        BulkJob,
        "Makes a job of the cases that the search finds now. One that migrates, repairs, cancels"
        " or erases is only proposed: look at its `total`, and confirm it.",
        status=201,
    )
    list = paged(
        "GET /bulk-jobs", NoArguments, BulkJob, "Lists them, the newest first.", scope=READ
    )
    get = operation("GET /bulk-jobs/{job_id}", JobRead, BulkJob, "Shows how far it is.", scope=READ)
    confirm = operation(
        "POST /bulk-jobs/{job_id}/confirm", OfJob, BulkJob, "Starts one that is proposed."
    )
    cancel = operation(
        "POST /bulk-jobs/{job_id}/cancel", OfJob, BulkJob, "Stops it. What is done stays done."
    )
    results = paged(
        "GET /bulk-jobs/{job_id}/results",
        ResultSearch,
        CaseResult,
        "Lists each case's result.",
        scope=READ,
    )
