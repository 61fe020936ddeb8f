"""Events as YAWL announces them: to services on Interface B, and to listeners on Interface X."""

import contextlib
import logging
import re
from http import HTTPStatus
from urllib.parse import quote

from msgspec.structs import replace

from marina.core import events
from marina.core.commands import RaiseIncident, ReadCase
from marina.core.history import HistoryEvent
from marina.core.items import ENGINE, Item, Status
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseView, Done
from marina.protocol.messages import Deliver
from marina_router import outbound
from marina_router.delivery.dispatcher import Undelivered
from marina_router.routing.router import Router, Tenant
from marina_router.services import cases
from marina_router.services.destinations import service_named, without_secrets
from marina_router.services.yawl_xml.work_items import case_parameters, work_item

FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded; charset=UTF-8"}
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\r\n'
_ESCAPES = (*((special, quote(special)) for special in "%&+=;\n\r"), (" ", "+"))
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ITEM_ACTIONS: dict[type, str] = {
    events.ItemEnabled: "announceItemEnabled",
    events.ItemCancelled: "announceItemCancelled",
    events.TimerExpired: "announceTimerExpiry",
}
_CASE_ACTIONS: dict[type, str] = {
    events.CaseStarted: "announceCaseStarted",
    events.CaseCompleted: "announceCaseCompleted",
    events.CaseCancelled: "announceCaseCancelled",
    events.CaseSuspended: "announceCaseSuspended",
    events.CaseResumed: "announceCaseResumed",
    events.CaseDeadlocked: "announceCaseDeadlocked",
}
_CASE_CONSTRAINTS, _ITEM_CONSTRAINTS, _ITEM_ABORT, _TIMEOUT, _CASE_CANCELLED = 0, 1, 2, 3, 6
log = logging.getLogger(__name__)


def encode(value: str) -> str:
    """Escapes all that means something to a form parser. Escaping `<` too costs 20 times more."""
    for special, escaped in _ESCAPES:
        if special in value:  # many times quicker than a `replace` that finds nothing
            value = value.replace(special, escaped)
    return value if value.isascii() else _NOT_ASCII.sub(lambda run: quote(run[0]), value)


_STATUSES = {status: encode(status) for status in Status}


def _fields(**values: object) -> str:
    """Encode a form. Like YAWL, it leaves out what is empty."""
    return "&".join(f"{name}={encode(str(value))}" for name, value in values.items() if value != "")


async def post(router: Router, url: str, form: str) -> None:
    response = await router.outbound.request("POST", url, form.encode(), FORM_HEADERS)
    if response.status >= 300:
        raise Undelivered.of(response)


async def announce_to_service(
    tenant: Tenant, delivery: Deliver, model: Specification, history_event: HistoryEvent
) -> None:
    event, number = history_event.event, delivery.number
    if isinstance(event, events.ItemEvent):
        item = event.item
        if type(event) is events.ItemChanged:
            form = _status_change(event.old, item.status)
        elif type(event) is events.ItemFired:  # YAWL tells of a further instance by its parent
            item, form = _parent_of(item), _status_change(Status.PARENT, Status.PARENT)
        else:
            form = f"action={_ITEM_ACTIONS[type(event)]}"
        form += f"&workItem={encode(work_item(model, number, item))}"
    else:
        form = f"action={_CASE_ACTIONS[type(event)]}&caseID={number}"
        if details := _case_details(tenant, model, history_event):
            form += f"&{details}"
    url = tenant.destinations[delivery.destination_id].url
    await post(tenant.router, url, f"{form}&sequence={history_event.sequence}")


def _status_change(old: Status, new: Status) -> str:
    return f"action=announceItemStatus&oldStatus={_STATUSES[old]}&newStatus={_STATUSES[new]}"


def _parent_of(item: Item) -> Item:
    path, serial = item.net_path, item.parent or 0
    parent = Item(path, item.task, item.net, serial, Status.PARENT, item.enabled_at)
    return replace(parent, timer_expiry=item.timer_expiry)


def _case_details(tenant: Tenant, model: Specification, history_event: HistoryEvent) -> str:
    match history_event.event:
        case events.CaseStarted(delayed=delayed):
            launcher = service_named(tenant, history_event.actor)
            return _fields(
                specidentifier=model.identifier,
                specversion=model.version,
                specuri=model.uri,
                launchingService=launcher.url if launcher else "",
                delayed=str(delayed).lower(),
            )
        case events.CaseCompleted(output=output):
            return f"casedata={encode(_DECLARATION + output)}"
        case events.CaseDeadlocked(tasks=tasks):
            return _fields(tasks=f"[{', '.join(tasks)}]")
    return ""


async def announce_to_listener(
    tenant: Tenant, delivery: Deliver, model: Specification, history_event: HistoryEvent
) -> None:
    event, number = history_event.event, delivery.number
    if isinstance(event, events.CaseStarted | events.CaseCompleted):
        before = type(event) is events.CaseStarted
        form = _fields(
            action=_CASE_CONSTRAINTS,
            specID=model.identifier,
            specVersion=model.version,
            specURI=model.uri,
            caseID=number,
            preCheck=str(before).lower(),
            data=case_parameters(model, event.data) if before else _DECLARATION + event.data,
        )
    elif isinstance(event, events.ItemEvent):
        form = _fields(workItem=work_item(model, number, event.item))
        if type(event) is events.TimerExpired:
            form += f"&action={_TIMEOUT}"
        elif type(event) is events.ItemEnabled and event.again:
            form += f"&action={_ITEM_ABORT}"
        else:
            form += "&" + _fields(
                action=_ITEM_CONSTRAINTS,
                preCheck=str(type(event) is events.ItemEnabled).lower(),
                data=_DECLARATION + await _net_data(tenant, number, model, event.item),
            )
    else:
        form = _fields(action=_CASE_CANCELLED, caseID=number)
    url = tenant.destinations[delivery.destination_id].url
    if failure := await _post_once(tenant.router, url, f"{form}&sequence={history_event.sequence}"):
        await _report_listener(tenant, delivery, history_event, failure)


async def _post_once(router: Router, url: str, form: str) -> str:
    """Post to a listener and return any failure.

    It raises, for a retry, only if the listener cannot have acted. A listener runs rules, which
    launch cases and change data, and it knows no repeat as one.
    """
    try:
        response = await router.outbound.request("POST", url, form.encode(), FORM_HEADERS)
    except outbound.NotSent:
        raise
    except outbound.Unreachable as failure:
        return str(failure)
    if 300 <= response.status < 500 or response.status == HTTPStatus.SERVICE_UNAVAILABLE:
        raise Undelivered.of(response)
    return str(Undelivered.of(response)) if response.status >= 500 else ""


async def _report_listener(
    tenant: Tenant, delivery: Deliver, history_event: HistoryEvent, failure: str
) -> None:
    event, number = history_event.event, delivery.number
    about = f"{number}{event.item.id}" if isinstance(event, events.ItemEvent) else f"case {number}"
    url = without_secrets(tenant.destinations[delivery.destination_id].url)
    message = (
        f"The Interface X listener {url} failed on an announcement about {about}: {failure}."
        " It may have acted in part, so the announcement is not sent again."
    )
    log.warning("tenant %s: %s", tenant.name, message)
    incident = RaiseIncident(f"listener {delivery.destination_id}", message)
    with contextlib.suppress(Refusal):  # the case may have ended, and an error here is a retry
        await cases.run(tenant, number, ENGINE, incident, Done)


async def _net_data(tenant: Tenant, number: int, model: Specification, item: Item) -> str:
    """The data of an item's net as it is now: history keeps no copy for every step."""
    in_subnet = item.net != model.root.id
    try:
        answer = await cases.run(tenant, number, ENGINE, ReadCase(in_subnet), CaseView)
    except Refusal as refusal:
        if refusal.cause is not Cause.NOT_FOUND:
            raise
        return f"<{item.net}/>"
    nets = answer.reply.nets
    return next((net.data for net in nets if net.path == item.net_path), answer.reply.data)
