"""Offline work."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from marina.schemas.fields import CaseId, Data, Record, Request, Text, Upload, doc, one_of
from marina.schemas.items import OfItem
from marina.schemas.operations import (
    BINARY,
    NOTHING,
    Mode,
    Resource,
    document,
    listed,
    operation,
    paged,
)
from marina.schemas.scopes import READ, WORK

DEFAULT_HOURS = 72
MOST_HOURS = 90 * 24


class CheckoutOption(Record, frozen=True):
    net: str
    tasks: list[str]
    exit: str
    obstacle: Annotated[str | None, doc("Why it cannot be taken now.")]


class CheckoutSummary(Record, frozen=True):
    id: str
    case: str
    net: str
    tasks: list[str]
    taken_by: str
    state: Annotated[str, one_of(Literal["out", "returned", "revoked", "expired", "case-ended"])]
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None
    kept: Annotated[bool, doc("Work has come back that awaits being applied or discarded.")]


class EnteredData(Record, frozen=True):
    task: str
    done_at: Annotated[datetime | None, doc("By the device; null for a draft.")]
    data: Data


class ReturnedWork(Record, frozen=True):
    id: str
    at: datetime
    refusal: Annotated[str | None, doc("Why it took no effect.")]
    entered: list[EnteredData]


class Checkout(CheckoutSummary, frozen=True):
    returns: list[ReturnedWork]


class Receipt(Record, frozen=True):
    checkout: CheckoutSummary
    steps: int
    finished: Annotated[bool, doc("If not, the rest is on offer again.")]
    repeated: Annotated[bool, doc("The same work had been returned before.")]


class ForPerson(OfItem, frozen=True):
    person: Annotated[Text, doc("A user name. Without it, the API key itself takes the work.")] = ""


class CheckoutRequest(ForPerson, frozen=True):
    exit: Annotated[
        Text, doc("The last task. By default, that of the largest partition that can be taken.")
    ] = ""
    hours: Annotated[float, Meta(gt=0, le=MOST_HOURS)] = DEFAULT_HOURS


class CheckoutSearch(Request, frozen=True):
    case: CaseId = ""
    kept: Annotated[bool, doc("Only those with work that awaits being applied or discarded.")] = (
        False
    )


class OfCheckout(Request, frozen=True):
    checkout: str = field(name="checkout_id")


class OfReturn(OfCheckout, frozen=True):
    returned: str = field(name="return_id")


class Checkouts(Resource[Mode], per_model=True):
    options = listed(
        "GET /items/{item_id}/partitions",
        ForPerson,
        CheckoutOption,
        "Lists the partitions that can go offline with this item, the largest first.",
        scope=READ | WORK,
    )
    take = operation(
        "POST /items/{item_id}/checkout",
        CheckoutRequest,
        CheckoutSummary,
        "Reserves a partition for offline work. Fetch its file next.",
        status=201,
        scope=WORK,
    )
    search = paged(
        "GET /checkouts",
        CheckoutSearch,
        CheckoutSummary,
        "Lists check-outs, the newest first.",
        scope=READ,
    )
    get = operation(
        "GET /checkouts/{checkout_id}",
        OfCheckout,
        Checkout,
        "Shows it with all that was entered in the files that have come back, refused ones too.",
        scope=READ | WORK,
    )
    download = document(
        "GET /checkouts/{checkout_id}/file",
        OfCheckout,
        BINARY,
        "Gives the file for `marina offline`, as it was at the check-out.",
        scope=READ | WORK,
    )
    give_back = operation(
        "POST /returns",
        Upload,
        Receipt,
        "Returns the file. Its steps all take effect or none does, and only once.",
        scope=WORK,
    )
    revoke = operation(
        "POST /checkouts/{checkout_id}/revoke",
        OfCheckout,
        CheckoutSummary,
        "Puts the tasks on offer again. What is returned afterwards is only kept.",
    )
    apply = operation(
        "POST /checkouts/{checkout_id}/returns/{return_id}/apply",
        OfReturn,
        Receipt,
        "Lets kept work take effect, if its tasks are still to do. Whoever holds one loses it.",
    )
    discard = operation(
        "DELETE /checkouts/{checkout_id}/returns/{return_id}",
        OfReturn,
        NOTHING,
        "Deletes work that was returned and took no effect.",
    )
