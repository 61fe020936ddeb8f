"""Leases: work items that a worker holds for a limited time."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from marina.schemas.fields import (
    DAY_SECONDS,
    Batch,
    Label,
    Limit,
    Name,
    Record,
    Request,
    Text,
    VersionMember,
    Wait,
    doc,
)
from marina.schemas.items import ErrorMessage, ErrorName, Item, Output, OverrideFourEyes
from marina.schemas.operations import Mode, Resource, batch, operation
from marina.schemas.scopes import WORK


class Lease(Record, frozen=True):
    id: str
    expires_at: datetime
    item: Item
    topic: Annotated[str, doc("The task's topic, if it has one. A poll may name it.")] = ""
    traceparent: Annotated[str, doc("Of the case, if Marina is tracing.")] = ""


class Polled(Record, frozen=True):
    items: list[Lease]
    warnings: Annotated[list[str], doc("Names that fit nothing.")] = []


_Term = Annotated[
    float,
    Meta(ge=0.1, le=7 * DAY_SECONDS),
    doc("From now. After that the item is free again, and a result is refused."),
]
_Reason = Annotated[Text, Meta(min_length=1)]
_Retries = Annotated[
    int,
    Meta(ge=0, le=1_000_000),
    doc("Once the item has failed more often than this, it becomes an incident."),
]
_Backoff = Annotated[
    float,
    Meta(ge=0, le=DAY_SECONDS),
    doc("Before the first retry. It doubles with each failure, up to a day."),
]


class Poll(Request, frozen=True):
    tasks: Annotated[list[Name], Meta(min_length=1, max_length=100, examples=[["Check"]])]
    specification: Annotated[Text, doc("Its `id` or `uri`. Any, by default.")] = ""
    version: VersionMember = ""
    limit: Limit = 1
    lease_seconds: _Term = 60
    wait_seconds: Annotated[Wait, doc("Hold the reply until there is work, at most this long.")] = 0
    worker: Annotated[Label | None, doc("Goes into history, in place of the key's name.")] = None
    override_four_eyes: Annotated[
        bool, doc("Also leases items under four eyes, which otherwise become incidents.", False)
    ] = False


class OfLease(Request, frozen=True):
    lease: str = field(name="lease_id")


class LeaseCompletion(OfLease, frozen=True):
    data: Output = {}
    override_four_eyes: OverrideFourEyes = False


class LeaseFailure(OfLease, frozen=True):
    reason: _Reason
    retries: _Retries = 3
    backoff_seconds: _Backoff = 1


class LeaseError(OfLease, frozen=True):
    error: ErrorName
    message: ErrorMessage = ""
    override_four_eyes: OverrideFourEyes = False


class Extension(OfLease, frozen=True):
    lease_seconds: _Term = 60


class Completion(Request, frozen=True):
    id: Text
    data: Output = {}
    override_four_eyes: OverrideFourEyes = False


class Failure(Request, frozen=True):
    id: Text
    reason: _Reason
    retries: _Retries = 3
    backoff_seconds: _Backoff = 1


class ThrownError(Request, frozen=True):
    id: Text
    error: ErrorName
    message: ErrorMessage = ""
    override_four_eyes: OverrideFourEyes = False


class ThrownErrors(Request, frozen=True):
    leases: Batch[ThrownError]


class Completions(Request, frozen=True):
    leases: Batch[Completion]


class Failures(Request, frozen=True):
    leases: Batch[Failure]


class OfLeases(Request, frozen=True):
    leases: Batch[Text] = field(name="ids")


class Extensions(OfLeases, frozen=True):
    lease_seconds: _Term = 60


class Leases(Resource[Mode], scope=WORK, per_model=True):
    poll = operation(
        "POST /leases",
        Poll,
        Polled,
        "Starts free items of these tasks, for a limited time. There may be none.",
    )
    complete = operation(
        "POST /leases/{lease_id}/complete",
        LeaseCompletion,
        Item,
        "Completes the item. Sending the same result again succeeds, with or without a key."
        " While the item, its case or its tenant is suspended, the result is kept for the resume.",
    )
    fail = operation(
        "POST /leases/{lease_id}/fail",
        LeaseFailure,
        Item,
        "Reports a failure. The item is free again after a pause, or becomes an incident.",
    )
    throw = operation(
        "POST /leases/{lease_id}/throw",
        LeaseError,
        Item,
        "Ends the task with a business error. One that nothing catches becomes an incident.",
    )
    extend = operation("POST /leases/{lease_id}/extend", Extension, Lease, "Renews the lease.")
    release = operation(
        "POST /leases/{lease_id}/release",
        OfLease,
        Item,
        "Gives the item back at once. That is no failure.",
    )
    complete_batch = batch("POST /leases/batch/complete", Completions, "Completes each item.")
    fail_batch = batch("POST /leases/batch/fail", Failures, "Reports each failure.")
    throw_many = batch("POST /leases/batch/throw", ThrownErrors, "Ends each task with its error.")
    extend_many = batch("POST /leases/batch/extend", Extensions, "Renews each lease.")
    release_many = batch("POST /leases/batch/release", OfLeases, "Gives each item back.")
