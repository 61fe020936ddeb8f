"""Actions on one work item."""

from collections.abc import Callable

from msgspec.structs import replace

from marina.core import commands
from marina.core.commands import AnyCommand
from marina.core.items import Attempt, Item, Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import ENDED, CaseView, Items, Reply, Text
from marina_router.services.cases import split_item_id
from marina_router.services.destinations import outside_worklist
from marina_router.services.yawl_clients.registrations import handles_exceptions
from marina_router.services.yawl_xml.markup import SUCCESS, element
from marina_router.services.yawl_xml.work_items import work_items
from marina_router.yawl.calls import A, B, Call, X, action, unless_gone
from marina_router.yawl.corrections import correct


def _named(call: Call) -> tuple[int, str]:
    """The case and item that a call names. Interface X spells the field differently."""
    return split_item_id(call.form.get("workitemID") or call.form["workItemID"])


def _override_holder(call: Call) -> None:
    """Let exception handling act on an item whoever holds it, such as a person."""
    call.actor = replace(call.actor, overrides=True)


async def _items_after(call: Call, number: int, command: AnyCommand) -> str:
    answer = await call.run(number, command, Items)
    return work_items(await call.model(answer.specification_id), number, answer.reply.items)


async def _success_with_item(call: Call, command: Callable[[str], AnyCommand]) -> str:
    number, item = _named(call)
    return f"<success>{await _items_after(call, number, command(item))}</success>"


async def _read(call: Call) -> tuple[int, Item]:
    number, item = _named(call)
    return number, (await call.run(number, commands.ReadItems(item), Items)).reply.items[0]


@action(B, "checkout", "startOne")
async def check_out(call: Call) -> str:
    try:
        log = call.form.get("logPredicate", "")
        return await _success_with_item(call, lambda item: commands.StartItem(item, log=log))
    except Refusal as refusal:
        # The worklet service checks an item out here before it completes or cancels it.
        if refusal.cause is Cause.CONFLICT and handles_exceptions(call.tenant, call.actor.name):
            return await take_over(call)
        raise


@action(X, "startWorkItem", "continueWorkItem")
async def take_over(call: Call) -> str:
    _override_holder(call)
    return await _success_with_item(call, commands.StartItem)


async def _complete(call: Call, force: bool) -> str:
    number, item = _named(call)
    data, note = call.form.get("data") or None, call.form.get("logPredicate", "")
    untold = commands.FourEyes.UNTOLD
    command = commands.CompleteItem(item, data, force, note=note, strip=True, four_eyes=untold)
    await call.run(number, command, Items)
    return SUCCESS


@action(B, "checkin")
async def check_in(call: Call) -> str:
    return await _complete(call, force=False)


@action(X, "completeWorkItem")
async def force_completion(call: Call) -> str:
    _override_holder(call)
    return await _complete(call, force=True)


@action(B, "skip")
async def skip(call: Call) -> str:
    return await _success_with_item(
        call, lambda item: commands.SkipItem(item, commands.FourEyes.UNTOLD)
    )


@action(B, "suspend")
async def suspend(call: Call) -> str:
    _override_holder(call)
    return await _success_with_item(call, commands.SuspendItem)


@action(B, "unsuspend")
@action(X, "unsuspendWorkItem")
async def unsuspend(call: Call) -> str:
    _override_holder(call)
    return await _success_with_item(call, commands.ResumeItem)


@action(X, "restartWorkItem")
async def restart(call: Call) -> str:
    _override_holder(call)
    return await _success_with_item(call, commands.RestartItem)


@action(B, "rollback")
async def roll_back(call: Call) -> str:
    number, item = _named(call)
    await call.run(number, commands.ReleaseItem(item), Items)
    return SUCCESS


@action(X, "cancelWorkItem")
async def cancel(call: Call) -> str:
    _override_holder(call)
    number, item = _named(call)
    data, failed = call.form.get("data") or None, call.form.flag("fail")
    await call.run(number, commands.CancelItem(item, data, failed, only_executing=True), Items)
    case = await call.run(number, commands.ReadCase(detail=False), CaseView)
    return (
        element("success", "Case cancelled as a result") if case.reply.state in ENDED else SUCCESS
    )


@action(X, "updateWorkItemData")
async def update_data(call: Call) -> str:
    _override_holder(call)
    number, item = _named(call)
    return await correct(call, number, lambda data: commands.UpdateItemData(item, data))


@action(B, "createInstance")
async def add_instance(call: Call) -> str:
    number, item = _named(call)
    command = commands.AddInstance(item, call.form["paramValueForMICreation"])
    return f"<success>{await _items_after(call, number, command)}</success>"


@action(B, "checkAddInstanceEligible")
async def check_add_instance(call: Call) -> str:
    number, item = _named(call)
    await call.run(number, commands.CheckAddInstance(item), Reply)
    return SUCCESS


@action(B, "getWorkItem")
async def describe(call: Call) -> str:
    number, item = _named(call)
    return await _items_after(call, number, commands.ReadItems(item))


@action(B, "getChildren")
async def children(call: Call) -> str:
    async def listed(item_id: str) -> str:
        number, item = split_item_id(item_id)
        return await _items_after(call, number, commands.ReadItems(item, children=True))

    return await unless_gone(listed(call.form["workItemID"])) or ""


@action(B, "getWorkItemExpiryTime")
async def expiry_time(call: Call) -> str:
    return str((await _read(call))[1].timer_expiry)


@action(B, "getStartingDataSnapshot")
async def starting_data(call: Call) -> str:
    number, item = _named(call)
    return (await call.run(number, commands.ReadInput(item), Text)).reply.text


@action(A, "reannounceWorkItem")
async def reannounce(call: Call) -> str:
    number, item = split_item_id(item_id := call.form["id"])
    await call.run(number, commands.Reannounce(item), Items)
    return element("success", f"Work item' {item_id}' reannounced")


@action(B, "rejectAnnouncedEnabledTask")
async def reject(call: Call) -> str:
    """Hand an item that a service rejects on to the default worklist."""
    number, item = await _read(call)
    steps: list[AnyCommand] = [commands.Reannounce(item.id, rejected=True)]
    if item.status is Status.EXECUTING:
        steps.insert(0, commands.ReleaseItem(item.id))
    if not outside_worklist(call.tenant):
        message = f"The service {call.actor.name} rejected {item.task}, and no worklist takes it."
        steps.append(commands.ReportObstacle(item.id, message, Attempt()))
    if item.status is not Status.PARENT:
        await call.run(number, commands.Together(steps), Reply)
    return element("success", "workitem rejection successful")
