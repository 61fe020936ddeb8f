"""The read-only commands: views of a case, its nets and its items."""

from contextlib import suppress

from marina.core import commands
from marina.core.documents import join_values, split_values
from marina.core.events import ItemEnabled
from marina.core.items import UNFINISHED, Item, Status
from marina.core.kernel import mappings
from marina.core.kernel.case import AlarmKind, Firing, NetInstance, Work, by_serial
from marina.core.kernel.firing import results_of
from marina.core.kernel.holders import expect, find
from marina.core.kernel.obstacles import ObstacleGuard
from marina.core.kernel.ordering import path_of, unfinished
from marina.core.kernel.step import Step
from marina.core.refusals import Cause, Refusal
from marina.core.titles import title_of_item
from marina.core.views import CaseView, Items, NetView, Text, Titles


def find_run(step: Step, path: str) -> NetInstance:
    run = step.case.runs.get(path)
    if run is None:
        raise Refusal(Cause.NOT_FOUND, f'This case has no running net at "{path}".')
    return run


def read_case(step: Step, command: commands.ReadCase) -> CaseView:
    return case_view(step, command.detail)


def case_view(step: Step, detail: bool) -> CaseView:
    case = step.case
    root = case.runs.get("")
    runs = sorted(case.runs.values(), key=by_serial) if detail else []
    return CaseView(
        case.state,
        case.started_at,
        case.ended_at,
        case.reference,
        case.observer,
        join_values(root.net, root.values) if root else case.data,
        case.output,
        [_net_view(step, run) for run in runs],
        _all_items(step) if detail else [],
        [incident for _, incident in sorted(case.incidents.items())],
        [hold.reservation for hold in sorted(case.holds.values(), key=by_serial)],
        dict(sorted(case.performers.items())),
        case.due_at,
    )


def _net_view(step: Step, run: NetInstance) -> NetView:
    step.tick()
    firings = sorted(run.busy.values(), key=by_serial)
    alarms = {
        f.task: step.case.alarms.get((AlarmKind.DELAY, f"{run.path}:{f.task}")) for f in firings
    }
    return NetView(
        run.path,
        run.net,
        dict(sorted(run.tokens.items())),
        {firing.task: [*map(path_of, unfinished(firing))] for firing in firings},
        join_values(run.net, run.values),
        run.started_at,
        dict(sorted(run.timers.items())),
        {firing.task: _results(firing) for firing in firings if firing.finished},
        {task: alarm.due for task, alarm in alarms.items() if alarm},
        run.children,
    )


def _results(firing: Firing) -> list[str]:
    """The results of a task's finished instances, with an empty text for each that gave none."""
    found = results_of(firing)
    return found + [""] * (firing.finished - len(found))


def _all_items(step: Step) -> list[Item]:
    return [work.item for work in sorted(step.case.works.values(), key=by_serial)]


def read_items(step: Step, command: commands.ReadItems) -> Items:
    if not command.item:
        return Items(_all_items(step))
    item = find(step, command.item).item
    if not command.children:
        return Items([item])
    members = step.case.run_of(item).busy[item.task].members if item.status is Status.PARENT else {}
    return Items([m.item for _, m in sorted(members.items()) if isinstance(m, Work)])


def read_input(step: Step, command: commands.ReadInput) -> Text:
    work = find(step, command.item)
    if data := work.hidden or work.item.data:
        return Text(data)
    expect(work.item, "read the input of", UNFINISHED)
    table = step.table(work.item)
    with ObstacleGuard(work.item.id):
        first = mappings.instance_inputs(step, step.case.run_of(work.item), table)[0]
        return Text(mappings.item_data(table, first))


def read_titles(step: Step, command: commands.ReadTitles) -> Titles:
    titles = {}
    for work in filter(None, map(step.case.works.get, command.items)):
        item = work.item
        if item.status not in UNFINISHED:
            continue
        run, table = step.case.run_of(item), step.table(item)
        inputs = split_values(item.data)[1] if item.data else {}
        with suppress(Refusal):  # an input that cannot be worked out is the item's own problem
            inputs = inputs or mappings.task_inputs(step, run, table)
        variables = step.case.runs[""].values | run.values
        titles[item.serial] = title_of_item(step.spec, table.task, inputs, variables)
    return Titles(titles)


def reannounce(step: Step, command: commands.Reannounce) -> Items:
    if command.item:
        items = [find(step, command.item).item]
        expect(items[0], "announce", UNFINISHED)
    else:
        statuses = (command.status,) if command.status else UNFINISHED
        items = [item for item in _all_items(step) if item.status in statuses]
    step.events += [ItemEnabled(item, again=True, rejected=command.rejected) for item in items]
    return Items(items)
