"""Routes for offline work."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from marina.core.refusals import Cause, Refusal
from marina.offline.replica import Entered
from marina.store import checkouts as stored
from marina.web.json_encoding import moment, moment_or_none
from marina.web.pages import download
from marina_router.rest.calls import Call
from marina_router.rest.fields import Body, ItemId, Paging, Parameters, Text
from marina_router.rest.resources import CaseDataRenderer
from marina_router.rest.routing import routes
from marina_router.services.cases import split_item_id, whole_case
from marina_router.services.offline import checkouts
from marina_router.services.offline.check_out import (
    DEFAULT_HOURS,
    MOST_HOURS,
    CheckoutCandidate,
    depart,
    new_checkout_id,
)
from marina_router.services.offline.checkouts import CheckoutStatus
from marina_router.services.offline.returns import replay_of, take_back
from marina_router.services.people import organisation_of

api = routes("Offline work")

_FILE = {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}


class ForWhom(Parameters):
    person: Text = ""
    """A user name. Without it, the API key itself takes the work."""


class CheckoutRequest(Body):
    person: Text = ""
    """The user name of whoever does the work. Without it, the API key itself takes it."""
    exit: Text = ""
    """The last task. By default, that of the largest partition that can be taken."""
    hours: Annotated[float, Field(gt=0, le=MOST_HOURS)] = DEFAULT_HOURS


class CheckoutSearch(Paging):
    case: Text = ""


class CheckoutOption(TypedDict):
    net: str
    tasks: list[str]
    exit: str
    obstacle: Annotated[str | None, Field(description="Why it cannot be taken now.")]


class CheckoutOptions(TypedDict):
    items: list[CheckoutOption]


class CheckoutSummary(TypedDict):
    id: str
    case: str
    net: str
    tasks: list[str]
    taken_by: str
    state: CheckoutStatus
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None


class EnteredData(TypedDict):
    task: str
    done_at: Annotated[datetime | None, Field(description="By the device; null for a draft.")]
    data: dict[str, Any]


class ReturnedWork(TypedDict):
    at: datetime
    refusal: Annotated[str | None, Field(description="Why it took no effect.")]
    entered: list[EnteredData]


class Checkout(CheckoutSummary):
    returns: list[ReturnedWork]


class Checkouts(TypedDict):
    items: list[CheckoutSummary]
    next_cursor: str | None


class Receipt(TypedDict):
    checkout: CheckoutSummary
    steps: int
    finished: Annotated[bool, Field(description="If not, the rest is on offer again.")]
    repeated: Annotated[bool, Field(description="The same work had been returned before.")]


def _summary(checkout: stored.Checkout) -> CheckoutSummary:
    return {
        "id": str(checkout.id),
        "case": str(checkout.number),
        "net": checkout.net,
        "tasks": checkout.tasks,
        "taken_by": checkout.taker,
        "state": checkouts.standing(checkout),
        "created_at": moment(checkout.created_at),
        "expires_at": moment(checkout.expires_at),
        "ended_at": moment_or_none(checkout.ended_at),
    }


async def _departure(call: Call, item_id: str, login: str) -> CheckoutCandidate:
    person = (await organisation_of(call.tenant)).person(login) if login else None
    if login and person is None:
        raise Refusal(Cause.NOT_FOUND, f"There is no person {login}.")
    return await depart(call.tenant, call.actor, person, *split_item_id(item_id))


async def _find(call: Call, checkout_id: str) -> stored.Checkout:
    return await checkouts.find_checkout(call.tenant, None, checkout_id)


@api.get("/items/{item_id}/partitions")
async def list_checkout_options(
    call: Call, item_id: ItemId, asked: Annotated[ForWhom, Query()]
) -> CheckoutOptions:
    """The partitions that can go offline with this item, the largest first."""
    shown: list[CheckoutOption] = []
    for option in await (await _departure(call, item_id, asked.person)).options():
        one, obstacle = option.running_partition.partition, option.obstacle or None
        shown.append(
            {"net": one.net, "tasks": [*one.tasks], "exit": one.exit, "obstacle": obstacle}
        )
    return {"items": shown}


@api.post("/items/{item_id}/checkout", status_code=201)
async def check_out(
    call: Call, item_id: ItemId, body: CheckoutRequest | None = None
) -> CheckoutSummary:
    """Reserve a partition for offline work. Fetch its file next."""
    body, checkout_id = body or CheckoutRequest(), new_checkout_id(call.once())
    if earlier := await call.tenant.read(stored.read_checkout, checkout_id):
        return _summary(earlier)
    departure = await _departure(call, item_id, body.person)
    return _summary(await departure.check_out(body.exit, body.hours, checkout_id))


@api.get("/checkouts")
async def list_checkouts(call: Call, asked: Annotated[CheckoutSearch, Query()]) -> Checkouts:
    """The newest first."""
    case = whole_case(asked.case) if asked.case else 0
    page = await checkouts.find_checkouts(call.tenant, None, case, asked.cursor, asked.limit)
    return {"items": [_summary(row) for row in page.rows], "next_cursor": page.cursor or None}


@api.post("/returns", openapi_extra={"requestBody": _FILE})
async def return_work(call: Call) -> Receipt:
    """The body is the file. Its steps all take effect or none does, and only once."""
    returned = await take_back(call.tenant, None, await call.body())
    return {
        "checkout": _summary(returned.checkout),
        "steps": returned.steps,
        "finished": returned.finished,
        "repeated": returned.repeated,
    }


@api.get("/checkouts/{checkout_id}")
async def get_checkout(call: Call, checkout_id: str) -> Checkout:
    """With all that was entered in the files that have come back, refused ones too."""
    checkout = await _find(call, checkout_id)
    renderer = await CaseDataRenderer.of(call.tenant, checkout.specification_id)
    returns: list[ReturnedWork] = []
    for made in await call.tenant.read(stored.returns_of, checkout.id):
        entered = [await _entered(renderer, one) for one in replay_of(made).entered]
        returns.append({"at": moment(made.at), "refusal": made.refusal or None, "entered": entered})
    return {**_summary(checkout), "returns": returns}


async def _entered(renderer: CaseDataRenderer, entered: Entered) -> EnteredData:
    gateway = renderer.model.gateways[renderer.model.task(entered.net, entered.task).decomposition]
    data = await renderer.data(gateway.outputs, entered.document)
    return {"task": entered.task, "done_at": moment_or_none(entered.at or 0), "data": data}


@api.get("/checkouts/{checkout_id}/file", response_class=Response, responses={200: _FILE})
async def get_checkout_file(call: Call, checkout_id: str) -> Response:
    """For `marina offline`, as it was at the check-out."""
    checkout = await _find(call, checkout_id)
    file = await checkouts.file_of(call.tenant, checkout)
    return download(checkouts.file_name(checkout), file)


@api.post("/checkouts/{checkout_id}/revoke")
async def revoke_checkout(call: Call, checkout_id: str) -> CheckoutSummary:
    """The tasks are on offer again, and the file can no longer take effect."""
    await checkouts.revoke(call.tenant, await _find(call, checkout_id), call.key.name)
    return _summary(await _find(call, checkout_id))
