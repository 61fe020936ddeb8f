"""Actions that launch, read, change or cancel one case."""

from datetime import UTC, datetime

from marina.core.commands import CancelCase, Launch, UpdateCaseData
from marina.core.refusals import Cause, Refusal, no_such_case
from marina.core.times import length_of
from marina.core.views import Done
from marina_router.services import cases
from marina_router.services.cases import case_number, whole_case
from marina_router.services.destinations import service_at
from marina_router.services.records import SpecificationRecord
from marina_router.services.specifications import record_of
from marina_router.services.yawl_xml.markup import SUCCESS, element, specification_id
from marina_router.yawl.calls import B, Call, X, action
from marina_router.yawl.corrections import correct
from marina_router.yawl.specifications import definition

_SHORTEST_DELAY_MS = 100  # YAWL launches at once below this


@action(B, "launchCase")
async def launch(call: Call) -> str:
    form, record = call.form, call.specification()
    command = Launch(form.get("caseParams") or None, log=form.get("logData", ""))
    if observer := form.get("completionObserverURI"):
        command.observer = observer if service_at(call.tenant, observer) else ""
    scheduled = ""
    if "mSec" in form or "start" in form or "wait" in form:
        command.start_at, scheduled = _delay(call)
    if chosen := form.get("caseid"):
        number = _chosen_number(chosen)
        await cases.launch_as(call.tenant, number, record.id, call.actor, command)
    else:
        number = await cases.launch(call.tenant, record.id, call.actor, command)
    return element("success", f"Case scheduled to start {scheduled}") if scheduled else str(number)


def _chosen_number(case_id: str) -> int:
    try:
        return whole_case(case_id)
    except Refusal:
        raise Refusal(
            Cause.INVALID, f'A case id is a whole number of 1 to 15 digits, not "{case_id[:40]}".'
        ) from None


def _delay(call: Call) -> tuple[int, str]:
    """When the case is to start, and that in words; neither if that is now."""
    form, now = call.form, datetime.now(UTC)
    now_ms = int(now.timestamp() * 1000)
    try:
        if "mSec" in form:
            delay = form.number("mSec")
            at, words = now_ms + delay, f"after a delay of {delay} milliseconds"
        elif "start" in form:
            at = form.number("start")
            words = f"at {datetime.fromtimestamp(at / 1000, UTC):%a %b %d %H:%M:%S UTC %Y}"
        else:
            at = now_ms + length_of(form["wait"].strip(), now_ms)
            words = f"after a duration of {form['wait']}"
    except (ValueError, ArithmeticError, OSError):
        raise Refusal(
            Cause.INVALID,
            "The delay must be a time in milliseconds, or a duration such as PT30M, that ends"
            " before the year 10000.",
        ) from None
    return (at, words) if at >= now_ms + _SHORTEST_DELAY_MS else (0, "")


def _net_named(call: Call) -> tuple[int, str]:
    number = case_number(case_id := call.form["caseID"])
    return number, case_id.removeprefix(str(number))


@action(B, "cancelCase")
async def cancel(call: Call) -> str:
    await call.run(whole_case(call.form["caseID"]), CancelCase(), Done)
    return SUCCESS


@action(B, "getCaseData")
async def data(call: Call) -> str:
    number, path = _net_named(call)
    case = (await call.running_case(number, detail=bool(path))).reply
    if not path:
        return case.data
    for net in case.nets:
        if net.path == path:
            return net.data
    raise no_such_case(call.form["caseID"])


@action(X, "updateCaseData")
async def update_data(call: Call) -> str:
    number, path = _net_named(call)
    return await correct(call, number, lambda data: UpdateCaseData(data, path))


async def _specification_of(call: Call) -> SpecificationRecord:
    case = await call.running_case(case_number(call.form["caseID"]), detail=False)
    return await record_of(call.tenant, case.specification_id)


@action(B, "getSpecificationIDForCase")
async def specification_id_of(call: Call) -> str:
    return specification_id(await _specification_of(call))


@action(B, "getSpecificationForCase")
async def specification_of(call: Call) -> str:
    return await definition(call.tenant, await _specification_of(call))
