"""Runs a case on to its next wait state. Queues stand in for recursion, so depth is no limit."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from marina.core.audiences import as_party, audience_of, is_only_offered
from marina.core.documents import join_values
from marina.core.events import CaseCompleted, CaseDeadlocked, ItemAssigned, ItemEnabled, NetEnded
from marina.core.items import Item, Status
from marina.core.kernel import deadlines, ordering
from marina.core.kernel.case import AlarmKind, NetInstance, above, by_serial
from marina.core.kernel.firing import (
    finish_instance,
    fire_silent,
    move_tokens,
    queue_for_settling,
    remove_cancelled_instance,
)
from marina.core.kernel.holders import reserved_holder
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.kernel.teardown import clear_net, clear_task, withdraw
from marina.core.kernel.timers import start_timer
from marina.core.kernel.tokens import is_enabled, waiting_tasks
from marina.core.kernel.values import accept_all, is_empty
from marina.core.model import Resourcing, Task
from marina.core.step_context import Chooser
from marina.core.views import CaseState

_MOVE_NOTHING = (AlarmKind.RESERVATION, AlarmKind.DEADLINE)


def settle(step: Step) -> None:
    chooser = step.context.chooser
    while True:
        if step.ending:
            _end_net(step, step.ending.pop())
        elif step.moved and (chooser or not step.silent):
            _recheck_or_joins(step)
        elif not step.silent:
            break
        elif chooser:
            _fire_chosen(step, chooser)
        else:
            run, table = step.silent.popleft()
            if _can_start(step, run, table):
                fire_silent(step, run, table)
    if step.review:
        _review_items(step)
    if not step.case.works and step.case.state is CaseState.RUNNING:
        _check_for_deadlock(step)


def _can_start(step: Step, run: NetInstance, table: TaskTable) -> bool:
    return step.case.runs.get(run.path) is run and is_enabled(
        step.spec, table.task, run.tokens, run.busy, step.context
    )


def _recheck_or_joins(step: Step) -> None:
    for run in step.moved.values():
        net = step.tables[run.net]
        names: Iterable[str] = net.or_joins
        if len(net.or_joins) > len(run.tokens):  # go by whichever are fewer
            names = sorted({n for c in run.tokens for n in net.or_joins_by_input.get(c, ())})
        for name in names:
            queue_for_settling(step, run, net.or_joins[name])
    step.moved.clear()


def _fire_chosen(step: Step, chooser: Chooser) -> None:
    found = {(run.path, table.task.id): (run, table) for run, table in step.silent}
    enabled = [found[key] for key in sorted(found) if _can_start(step, *found[key])]
    step.silent.clear()
    if enabled:
        chosen = enabled.pop(chooser.silent([(run.path, table.task) for run, table in enabled]))
        step.silent.extend(enabled)
        fire_silent(step, *chosen)


def _review_items(step: Step) -> None:
    """Creates and withdraws enabled items to match the marking.

    It runs after the silent tasks, so that no item is announced whose token one of them takes.
    """
    fresh = []
    for run, table in step.review.values():
        step.tick()
        work = run.enabled.get(table.task.id)
        if _can_start(step, run, table):
            if work is None:
                fresh.append((run, table))
        elif work:
            withdraw(step, run, work)
    step.review.clear()
    groups = _choice_groups(step, fresh) if len(fresh) > 1 else {}
    for number, (run, table) in enumerate(fresh):
        _enable(step, run, table, groups.get(number, ""))


def _choice_groups(step: Step, fresh: list[tuple[NetInstance, TaskTable]]) -> dict[int, str]:
    """Assigns choice groups to new items.

    Items that are enabled together by one token are a deferred choice.
    """
    claims = [
        (number, (run.serial, condition))
        for number, (run, table) in enumerate(fresh)
        for condition in table.contested
        if condition in run.tokens
    ]
    if not claims:
        return {}
    rivals = Counter(token for _, token in claims)
    names: dict[tuple[int, str], str] = {}
    return {
        number: names.setdefault(token, f"{step.case.serial}-{len(names)}")
        for number, token in claims
        if rivals[token] > 1
    }


def _enable(step: Step, run: NetInstance, table: TaskTable, choice_group: str) -> None:
    task = table.task
    holder, until = reserved_holder(step, run, task.id)
    item = Item(
        run.path,
        task.id,
        run.net,
        step.next_serial(),
        Status.ENABLED,
        step.context.now,
        holder=holder,
        held_until=until,
        choice_group=choice_group,
    )
    work = step.add_work(item)
    step.put(run.enabled, task.id, work)
    if task.timer:
        if task.id in run.timers:  # of an earlier round
            step.remove(run.timers, task.id)
            step.touch(run)
        start_timer(step, run, table, work)
    if table.has_deadline:
        deadlines.start_deadline(step, item.id, item.enabled_at)
    if run.path and step.case.deadlines:
        deadlines.show_due(step, work)
    if task.resourcing and (party := _party(step, run, task, task.resourcing)):
        item = step.change(work, replace(work.item, offered=(party,)))
        step.events += (ItemEnabled(item), ItemAssigned(item))
    else:
        step.events.append(ItemEnabled(work.item))


def _party(step: Step, run: NetInstance, task: Task, resourcing: Resourcing) -> str:
    """To whom a new item is offered, if its rule is all that it takes. Routers offer the rest."""
    is_offered = step.context.is_offered
    if not (is_offered and is_offered(step.spec, task) and is_only_offered(resourcing)):
        return ""
    return as_party(audience_of(task, run.values, step.case.performers))


def _end_net(step: Step, run: NetInstance) -> None:
    """Ends a net whose output condition is marked, or whose work has all been cancelled."""
    if step.case.runs.get(run.path) is not run:
        return
    net = step.spec.nets[run.net]
    if (
        step.tables.automated
        and run.path
        and net.end in run.tokens
        and not ordering.may_end(step, run)
    ):
        return _wait_at_end(step, run, net.end)
    clear_net(step, run)
    if not run.path:
        output = join_values(net.id, {name: run.values[name] for name in net.outputs})
        data = join_values(net.id, run.values)
        step.set_case(
            state=CaseState.COMPLETED, ended_at=step.context.now, data=data, output=output
        )
        step.events.append(CaseCompleted(output, data, step.case.observer))
        return
    parent = step.case.runs[above(run.path)]
    table = step.tables[parent.net].tasks[run.task]
    step.events.append(NetEnded(run.path, run.net, cancelled=net.end not in run.tokens))
    if table.task.instances and not step.context.chooser:
        following = ordering.carry_to_next_iteration(step, table.task, run)
        if following:
            move_tokens(step, following, {net.start: 1})
    if net.end not in run.tokens:
        remove_cancelled_instance(step, parent, table, run.serial)
        return
    step.remove(parent.busy[run.task].members, run.serial)
    slots = {} if step.context.chooser else table.results
    given = {
        name: run.values[name]
        for name, slot in slots.items()
        if not (slot.variable.optional and is_empty(run.values[name]))
    }
    finish_instance(step, run.path, table, accept_all(step, slots, given, f"Cannot end {net.id}"))


def _wait_at_end(step: Step, run: NetInstance, end: str) -> None:
    """Cancels a finished subnet's remaining work, while its result waits for its turn."""
    for firing in sorted(run.busy.values(), key=by_serial):
        clear_task(step, run, firing, completed=False)
    move_tokens(step, run, dict.fromkeys(sorted(run.tokens.keys() - {end}), 0))


def _check_for_deadlock(step: Step) -> None:
    case = step.case
    if any(
        ordering.is_at_end(step, run) and ordering.may_end(step, run) for run in case.runs.values()
    ):
        return
    if any(purpose not in _MOVE_NOTHING for purpose, _ in case.alarms):
        return
    step.set_case(state=CaseState.DEADLOCKED)
    report_deadlock(step)
    step.events.append(CaseDeadlocked(_stuck_tasks(step)))


def report_deadlock(step: Step) -> None:
    tasks = ", ".join(_stuck_tasks(step)[:10])
    waiting = f"The tokens that are left cannot enable {tasks}" if tasks else "No task can go on"
    message = f"The case is deadlocked. {waiting}. Repair or cancel the case, and check its model."
    step.raise_incident(AlarmKind.DEADLOCK, "", message)


def _stuck_tasks(step: Step) -> tuple[str, ...]:
    stuck = (
        task.id
        for run in sorted(step.case.runs.values(), key=by_serial)
        for task in waiting_tasks(step.spec.nets[run.net], run.tokens)
    )
    return tuple(dict.fromkeys(stuck))
