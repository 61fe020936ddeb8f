"""The commands that change who has a work item or what it shows, and move no token."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.events import ItemAssigned, ItemChanged, ItemDataUpdated, ItemFailed
from marina.core.items import STARTED, UNFINISHED, Item, Status
from marina.core.kernel import corrections, mappings, values
from marina.core.kernel.case import AlarmKind, Work
from marina.core.kernel.four_eyes import clear_holder
from marina.core.kernel.holders import (
    check_not_reserved,
    check_running,
    expect,
    find,
    find_for_actor,
    reserved_holder,
)
from marina.core.kernel.step import Step, byte_length, check_size
from marina.core.kernel.timers import start_timer
from marina.core.kernel.work import AT_ONCE, check_future
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items

_LONGEST_BACKOFF = 86_400_000
_REASON_LENGTH = 2000
_MOST_EXPIRIES = 5


def record_change(step: Step, work: Work, item: Item) -> Items:
    """Stores the changed item, and records an event if it differs from the old one."""
    old = work.item
    if item != old:
        step.change(work, item)
        same_status = item.status is old.status
        step.events.append(ItemAssigned(item) if same_status else ItemChanged(item, old.status))
    return Items([item])


def _end_lease(step: Step, item: Item) -> None:
    step.disarm(item.id, AlarmKind.LEASE)
    if (work := step.case.works[item.id]).kept is not None:
        step.set(work, "kept", None)
    if work.thrown:
        step.set(work, "thrown", None)


def released(step: Step, item: Item) -> Item:
    """Returns the item as not started, and free or held by whoever has reserved it."""
    _end_lease(step, item)
    holder, until = reserved_holder(step, step.case.run_of(item), item.task)
    status = Status.FIRED if item.status is Status.EXECUTING else item.status
    return replace(
        item, status=status, started_at=0, started_by="", holder=holder, held_until=until
    )


def suspend_item(step: Step, command: commands.SuspendItem) -> Items:
    work = find_for_actor(step, command.item, "suspend", UNFINISHED)
    return record_change(step, work, replace(work.item, status=Status.SUSPENDED))


def resume_item(step: Step, command: commands.ResumeItem) -> Items:
    work = find_for_actor(step, command.item, "resume", UNFINISHED)
    item = work.item
    if item.parent is None:
        status = Status.ENABLED
    else:
        status = Status.EXECUTING if item.started_at else Status.FIRED
    if work.kept is not None:
        step.arm(AlarmKind.LEASE, item.id, AT_ONCE)
    return record_change(step, work, replace(item, status=status))


def release_item(step: Step, command: commands.ReleaseItem) -> Items:
    work = find_for_actor(step, command.item, "release", UNFINISHED)
    return record_change(step, work, released(step, work.item))


def restart_item(step: Step, command: commands.RestartItem) -> Items:
    check_running(step)
    work = find_for_actor(step, command.item, "restart", STARTED)
    old = work.item
    if not old.started_at:
        raise Refusal(Cause.CONFLICT, f"Cannot restart {old.task}: it has not been started.")
    if work.kept is not None:
        raise Refusal(Cause.CONFLICT, f"Cannot restart {old.task}: it is done. Resume it.")
    run, table = step.case.run_of(old), step.table(old)
    inputs = mappings.task_inputs(step, run, table)
    if instances := table.task.instances:
        piece = values.read_values(old.data).get(instances.parameter, "")
        inputs = mappings.with_instance(inputs, instances, piece)
    step.disarm(old.id, AlarmKind.TIMEOUT, AlarmKind.SET_TIMER)
    parent = step.case.works[f"{run.path}:{old.task}"].item
    data = mappings.item_data(table, inputs)
    item = replace(old, status=Status.FIRED, data=data, draft=None)
    record_change(step, work, replace(item, timer_expiry=parent.timer_expiry))
    step.change(work, replace(work.item, status=Status.EXECUTING, started_at=step.context.now))
    if not parent.timer_expiry:
        start_timer(step, run, table, work)
    step.events.append(ItemChanged(work.item, Status.FIRED))
    step.grown(work, len(data))
    return Items([work.item])


def update_item_data(step: Step, command: commands.UpdateItemData) -> Items:
    work = find_for_actor(step, command.item, "update", UNFINISHED)
    if work.item.parent is None:
        raise Refusal(Cause.CONFLICT, f"{work.item.task} has no data until it is started.")
    table, what = step.table(work.item), f"Cannot update {work.item.task}"
    parameters = table.results | table.parameters
    given = values.read_values(command.data)
    values.refuse_unknown(given, parameters, what, "a parameter of this task")
    slots = {name: parameters[name] for name in given if not values.is_empty(given[name])}
    previous = work.hidden or work.item.data or ""
    merged = values.read_values(previous) | given
    merged |= values.accept_all(step, slots, given, what)
    data = mappings.item_data(table, merged)
    if step.actor.holder != work.item.holder:
        corrections.record_outdated(step, table, work, values.passed_on(table, previous), given)
    step.set(work, "hidden", None)
    step.events.append(ItemDataUpdated(step.change(work, replace(work.item, data=data)), previous))
    step.grown(work, len(data))
    return Items([work.item])


def extend_lease(step: Step, command: commands.ExtendLease) -> Items:
    work = find_for_actor(step, command.item, "extend the lease on", STARTED)
    if (AlarmKind.LEASE, work.item.id) not in step.case.alarms or work.kept is not None:
        raise Refusal(Cause.CONFLICT, f"There is no lease on {work.item.task}.")
    check_future(step, command.until)
    step.arm(AlarmKind.LEASE, work.item.id, command.until)
    return Items([step.change(work, replace(work.item, held_until=command.until))])


def fail_item(step: Step, command: commands.FailItem) -> Items:
    work = find_for_actor(step, command.item, "fail", UNFINISHED)
    reason, failures = command.reason[:_REASON_LENGTH], work.item.failures + 1
    old = work.item.status
    item = step.change(work, replace(released(step, work.item), failures=failures, blocked=True))
    step.events.append(ItemFailed(item, reason))
    if item.status is not old:
        step.events.append(ItemChanged(item, old))
    if failures > command.retries:
        step.disarm(item.id, AlarmKind.OBSTACLE)  # one incident for an item is enough
        step.raise_incident(AlarmKind.RETRY, item.id, reason)
    else:
        wait = max(0, command.backoff) << min(failures - 1, 32)
        step.arm(AlarmKind.RETRY, item.id, step.context.now + min(wait, _LONGEST_BACKOFF))
    return Items([item])


def expire_lease(step: Step, work: Work) -> None:
    """Frees an item whose lease has ended, and raises an incident after too many expiries.

    An item that kills its workers is never reported as failed, so this is its only limit.
    """
    old = work.item
    if old.status is not Status.EXECUTING:
        record_change(step, work, released(step, old))
        return
    expiries = old.expiries + 1
    item = replace(released(step, old), failures=old.failures + 1, expiries=expiries)
    item = step.change(work, replace(item, blocked=expiries >= _MOST_EXPIRIES))
    step.events += (ItemFailed(item, "The lease expired."), ItemChanged(item, old.status))
    if item.blocked:
        cause = "Its workers die on it, or need longer and do not extend the lease."
        step.raise_incident(AlarmKind.RETRY, item.id, f"{expiries} leases have expired. {cause}")


def offer_item(step: Step, command: commands.OfferItem) -> Items:
    work = find(step, command.item)
    expect(work.item, "offer", (*UNFINISHED, Status.PARENT))
    return record_change(step, work, replace(work.item, offered=tuple(command.parties)))


def assign_item(step: Step, command: commands.AssignItem) -> Items:
    work = find_for_actor(step, command.item, "assign", UNFINISHED)
    item = work.item
    check_not_reserved(step, step.case.run_of(item), item.task, command.holder)
    if not command.holder:
        item = released(step, item)
    elif command.holder != item.holder:
        _end_lease(step, item)
        item = replace(item, holder=command.holder, held_until=0)
    if command.override_four_eyes:
        clear_holder(step, item, command.holder)
    return record_change(step, work, item if command.keep_draft else replace(item, draft=None))


def save_draft(step: Step, command: commands.SaveDraft) -> Items:
    work = find_for_actor(step, command.item, "save a draft of", UNFINISHED)
    check_size(byte_length(command.draft), "The draft")
    if command.replaces not in (None, work.item.draft or ""):
        raise Refusal(Cause.CONFLICT, "The draft has just been saved elsewhere. Save it again.")
    step.change(work, replace(work.item, draft=command.draft))
    step.grown(work, len(command.draft))
    return Items([work.item])
