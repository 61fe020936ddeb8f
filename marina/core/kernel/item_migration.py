"""Moves a case's work items to another version, with their data, timers and offers."""

from collections.abc import Callable

from msgspec.structs import replace

from marina.core.automation.codelets import CODELET, WAITING, codelet_name, has_result, is_running
from marina.core.documents import join_values
from marina.core.events import ItemAssigned, ItemEnabled
from marina.core.items import FINISHED, Item, Status
from marina.core.kernel import data_migration, values
from marina.core.kernel.case import AlarmKind, NetInstance, Work, by_serial
from marina.core.kernel.data_migration import Renames
from marina.core.kernel.step import Step
from marina.core.kernel.tables import Tables, TaskTable
from marina.core.kernel.timers import close_timer, start_timer
from marina.core.kernel.version_matching import counterparts
from marina.core.model import Gateway
from marina.core.refusals import Cause, Refusal


def move_items(
    step: Step, old_tables: Tables, new_id: Callable[[str], str], mapping: Renames
) -> list[str]:
    """Moves every item, once the step has the new version, and returns warnings.

    `mapping` has the renamed variables.
    """
    case = step.case
    works = sorted(case.works.values(), key=by_serial)
    names = [new_id(work.item.id) for work in works]
    step.set_case(works=dict(zip(names, works, strict=True)))
    moved = []
    for work, name in zip(works, names, strict=True):
        step.tick()
        old, run = work.item, case.run_of(work.item)
        item = step.change(work, replace(old, net=run.net, task=name.partition(":")[2]))
        if name != old.id:
            step.set(work, "former_ids", (*work.former_ids, old.id))
        was = old_tables[old.net].tasks[old.task]
        if is_running(old) and _job(was, old) != _job(step.table(item), old):
            raise Refusal(
                Cause.CONFLICT,
                f"the codelet of {old.task} is at work, so the task must keep its id, its"
                " codelet and its outputs. Move the case when it is done.",
            )
        _move_item_data(step, run, work, was, mapping)
        moved.append((run, work, was))
    for run, work, was in moved:
        if work.item.status not in FINISHED:
            _follow_timer(step, run, work, was)
            _redistribute(step, work, was)
    return [one for _, work, was in moved if (one := _draft_warning(step, work.item, was, mapping))]


def _draft_warning(step: Step, item: Item, was: TaskTable, mapping: Renames) -> str:
    if not item.draft or has_result(item) or item.status in FINISHED:
        return ""
    kept = counterparts(was.results, mapping, step.table(item).results)
    gone = ", ".join(name for name in was.results if name not in kept)
    return gone and (
        f"{item.task} has a draft, and no longer asks for {gone}."
        " Its form shows what was typed for that."
    )


def _move_item_data(
    step: Step, run: NetInstance, work: Work, was: TaskTable, mapping: Renames
) -> None:
    item = work.item
    table = step.table(item)
    results, what = table.results, f"the result of {item.task}"
    if document := work.hidden or item.data:
        held, finished = values.passed_on(was, document), item.status in FINISHED
        data = data_migration.item_input(step, run, table, held, mapping, finished)
        if work.hidden:
            step.set(work, "hidden", data)
        else:
            item = replace(item, data=data)
        if data != document:
            step.grown(work, len(data))
    if work.outdated:
        outdated = (data_migration.renamed(old, mapping, results) for old in work.outdated)
        step.set(work, "outdated", tuple(outdated))
    if work.kept is not None:
        step.set(work, "kept", data_migration.carried(step, work.kept, mapping, results, what))
    obstacle = step.case.alarms.get((AlarmKind.OBSTACLE, item.id))
    if obstacle and obstacle.attempt and obstacle.attempt.output:
        output = data_migration.renamed(obstacle.attempt.output, mapping, results)
        step.set(obstacle, "attempt", replace(obstacle.attempt, output=output))
    if item.draft and has_result(item):
        output = data_migration.carried(
            step, values.read_values(item.draft), mapping, results, what
        )
        item = replace(item, draft=join_values(table.task.decomposition, output))
    elif item.draft and mapping:
        renames = counterparts(was.results, mapping, results)
        item = replace(item, draft=data_migration.renamed_draft(item.draft, renames))
    step.change(work, item)


def _follow_timer(step: Step, run: NetInstance, work: Work, was: TaskTable) -> None:
    """Brings an item's timer in line with the new version.

    A running timer keeps its time. A new one starts now, and one that is gone stops.
    """
    item = work.item
    table = step.table(item)
    if was.task.timer and not table.task.timer:
        step.disarm(item.id, AlarmKind.TIMEOUT, AlarmKind.SET_TIMER)
        close_timer(step, run, item.task)
        step.change(work, replace(item, timer_expiry=0))
    elif table.task.timer and not was.task.timer and (item.parent is None or item.started_at):
        start_timer(step, run, table, work)
    # An automated item is blocked while it waits for its timer.
    waits = table.automated and (AlarmKind.TIMEOUT, item.id) in step.case.alarms
    failed = (AlarmKind.RETRY, item.id) in step.case.alarms
    if item.blocked and not (waits or failed or has_result(item)):
        step.events.append(ItemAssigned(step.change(work, replace(work.item, blocked=False))))


def _redistribute(step: Step, work: Work, was: TaskTable) -> None:
    """Offers an item that nobody has taken again, if the new version has other resourcing."""
    item = work.item
    table = step.table(item)
    same = (_performer(was), _resourcing(was)) == (_performer(table), _resourcing(table))
    if was.receives and not table.receives and item.awaits:
        holder = "" if item.holder == WAITING else item.holder
        item = step.change(work, replace(item, holder=holder, awaits=None))
    if not same and item.status is Status.ENABLED and item.holder in ("", CODELET.holder):
        item = step.change(work, replace(item, holder="", offered=()))
        step.events.append(ItemEnabled(item, again=True))


def _performer(table: TaskTable) -> tuple[bool, str, str]:
    gateway = table.decomposition
    assert isinstance(gateway, Gateway)
    return gateway.automated, codelet_name(gateway), gateway.service


def _job(table: TaskTable, item: Item) -> object:
    """What a started codelet relies on. Until it has handed in its result, that includes names."""
    if has_result(item):
        return _performer(table)
    return table.task.id, _performer(table), table.results.keys()


def _resourcing(table: TaskTable) -> str:
    return table.task.resourcing.xml if table.task.resourcing else ""
