"""Keeps a data correction from being overwritten by work that was already under way.

A correction goes into the inputs of started items and running subnets at once. Whoever has an item
may still hand back the value from before, so the item remembers that value. An output that repeats
it counts as untouched, and the correction stays. An output that differs is new, and wins.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from marina.core.events import ItemDataUpdated
from marina.core.expressions import reads
from marina.core.items import FINISHED
from marina.core.kernel import mappings, values
from marina.core.kernel.case import Firing, NetInstance, Result, Work, by_serial
from marina.core.kernel.step import Step, byte_length, check_size
from marina.core.kernel.tables import Slot, TaskTable
from marina.core.kernel.timers import follow_correction
from marina.core.merging import merge, same
from marina.core.model import Query, Values
from marina.core.refusals import Cause, Refusal

Change = tuple[str, str]  # a value before and after
Changes = dict[str, Change]


def correct(step: Step, run: NetInstance, corrected: Values) -> None:
    """Overwrite variables of a running net, and pass that on to all that is under way in it."""
    waiting = [(run, corrected)]
    while waiting:
        run, corrected = waiting.pop()
        before = replace(run, values=dict(run.values))
        old = {n: run.values[n] for n, value in corrected.items() if value != run.values[n]}
        step.assign(run, corrected)
        if not old:
            continue
        follow_correction(step, run, old.keys())
        for hold in step.case.holds.values():
            remembered = _with_outdated(hold.outdated.get(run.path, ()), old)
            step.set(hold, "outdated", hold.outdated | {run.path: remembered})
            step.grown(hold, sum(map(len, old.values())))
        for firing in sorted(run.busy.values(), key=by_serial):
            waiting += _correct_task(step, before, run, firing, old)


def _correct_task(
    step: Step, before: NetInstance, run: NetInstance, firing: Firing, old: Values
) -> list[tuple[NetInstance, Values]]:
    """Applies a correction to a busy task, and returns those that its subnets need in turn."""
    table = step.tables[run.net].tasks[firing.task]
    if firing.outputs:  # of instances that had finished before the correction
        changes = {name: (old[name], run.values[name]) for name in old if name in firing.outputs}
        step.set(firing, "outputs", firing.outputs | _applied(changes, firing.outputs))
    shared = _changed_inputs(step, before, run, table, old)
    pieces = _changed_pieces(step, before, run, firing, old)
    subnets = []
    for member in sorted(firing.members.values(), key=by_serial) if shared or pieces else ():
        step.tick()
        piece = _piece_of(table, firing, member, pieces) if pieces else None
        if isinstance(member, Result):
            if piece and member.text.startswith("<"):
                step.set(member, "text", merge(*piece, member.text))
            continue
        instances = table.task.instances
        changes = shared | {instances.parameter: piece} if instances and piece else shared
        if isinstance(member, NetInstance):
            subnets.append((member, _checked(step, table, _applied(changes, member.values))))
        elif changes and member.item.status not in FINISHED:
            _correct_item(step, table, member, changes)
    return subnets


def _piece_of(
    table: TaskTable, firing: Firing, member: Work | NetInstance | Result, pieces: dict[int, Change]
) -> Change | None:
    """The change to an instance's own entry: found by its position, or else by its content."""
    if isinstance(member, Result):
        return pieces.get(member.child - firing.first_child) if firing.first_child else None
    if firing.first_child:
        path = member.path if isinstance(member, NetInstance) else member.item.path
        return pieces.get(int(path.rpartition(".")[2]) - firing.first_child)
    held = (
        member.values if isinstance(member, NetInstance) else values.read_values(member.item.data)
    )
    own = held.get(table.task.instances.parameter) if table.task.instances else None
    return next((piece for piece in pieces.values() if own and same(piece[0], own)), None)


def _reads_any(query: Query, net: str, names: Iterable[str]) -> bool:
    sources = reads(query, net)
    return sources is None or not sources.isdisjoint(names)


def _changed_inputs(
    step: Step, before: NetInstance, run: NetInstance, table: TaskTable, old: Values
) -> Changes:
    changes = {}
    for slot, query in table.inputs:
        if query and _reads_any(query, run.net, old):
            new = mappings.task_input(step, run, table, slot, query)
            try:
                was = mappings.task_input(step, before, table, slot, query)
            except Refusal as refusal:  # another branch has spoilt it since the task began
                if refusal.cause is not Cause.INVALID:
                    raise
                was = slot.empty
            if new != was:
                changes[slot.variable.name] = (was, new)
    return changes


def _changed_pieces(
    step: Step, before: NetInstance, run: NetInstance, firing: Firing, old: Values
) -> dict[int, Change]:
    """The instance parameter's value before and after, by the position of its instance."""
    task = step.spec.task(run.net, firing.task)
    instances = task.instances
    if instances is None or not _reads_any(instances.source, run.net, old):
        return {}
    was, new = (mappings.split_instances(step, one, task, instances) for one in (before, run))
    if len(was) == len(new):
        return {n: pair for n, pair in enumerate(zip(was, new, strict=True)) if not same(*pair)}
    if instances.result_variable in old:
        raise Refusal(
            Cause.CONFLICT,
            f"{task.id} is at work on the {len(was)} entries of {instances.result_variable}, and"
            " will overwrite them. Add or cancel an instance, or wait until it has ended.",
        )
    step.set(firing, "first_child", 0)  # entries may have moved
    return {}


def _applied(changes: Changes, held: Values) -> Values:
    """Merges corrections into held values. Where both changed a value, the correction wins."""
    return {name: merge(was, held.get(name, was), new) for name, (was, new) in changes.items()}


def _checked(step: Step, table: TaskTable, inputs: Values) -> Values:
    filled = {n: table.parameters[n] for n in inputs if not values.is_empty(inputs[n])}
    what = f"Cannot pass the correction on to {table.task.id}"
    return inputs | values.accept_all(step, filled if table.checks_inputs else {}, inputs, what)


def _correct_item(step: Step, table: TaskTable, work: Work, changes: Changes) -> None:
    held = values.passed_on(table, work.hidden or work.item.data)
    changes = {name: change for name, change in changes.items() if name in table.parameters}
    corrected = _checked(step, table, _applied(changes, held))
    inputs = {
        name: element
        for name, element in (held | corrected).items()
        if name not in corrected or table.parameters[name].required or not values.is_empty(element)
    }
    in_order = {name: inputs[name] for name in table.parameters if name in inputs}
    data = mappings.item_data(table, in_order | inputs)
    if work.kept:
        written = {name: change for name, change in changes.items() if name in work.kept}
        step.set(work, "kept", work.kept | _applied(written, work.kept))
    if work.hidden:
        step.set(work, "hidden", data)
    else:
        record_outdated(step, table, work, held, corrected)
        previous = work.item.data or ""
        item = step.change(work, replace(work.item, data=data))
        step.events.append(ItemDataUpdated(item, previous))
    step.grown(work, len(data))


def record_outdated(
    step: Step, table: TaskTable, work: Work, held: Values, corrected: Values
) -> None:
    """Records the values that a correction replaced, for those of them that the item outputs."""
    old = {
        name: held.get(name, table.results[name].empty)
        for name in corrected
        if name in table.results and held.get(name) != corrected[name]
    }
    if old:
        step.set(work, "outdated", _with_outdated(work.outdated, old))


def rebase(step: Step, work: Work, shown: str) -> None:
    """Resets an item's outdated values to those of the input that the caller says it has seen."""
    if work.outdated:
        step.set(work, "outdated", ())
    if shown != work.item.data:
        table = step.table(work.item)
        held, current = (values.passed_on(table, data) for data in (shown, work.item.data))
        record_outdated(step, table, work, held, dict.fromkeys(held, "") | current)


def _with_outdated(outdated: tuple[Values, ...], old: Values) -> tuple[Values, ...]:
    remembered = outdated if old in outdated else (*outdated, old)
    size = sum(byte_length(text) for one in remembered for text in one.values())
    check_size(size, "The values that corrections have replaced in work under way")
    return remembered


def with_corrections(step: Step, table: TaskTable, work: Work, output: Values) -> Values:
    """An item's output, with the corrected value for each one that comes back untouched."""
    current = values.passed_on(table, work.item.data)
    return _restored(step, table, table.results, work.outdated, current, output)


def with_offline_corrections(
    step: Step, run: NetInstance, table: TaskTable, written: Values
) -> Values:
    """Like `with_corrections`, for what a task wrote offline, on a copy of the net's data."""
    holds, holder = step.case.holds.values(), step.actor.holder
    outdated = [
        {name: text for name, text in old.items() if _is_input(table, run, name)}
        for hold in holds
        if hold.reservation.holder == holder
        for old in hold.outdated.get(run.path, ())
    ]
    return _restored(step, table, step.tables[run.net].variables, outdated, run.values, written)


def _is_input(table: TaskTable, run: NetInstance, variable: str) -> bool:
    instances = table.task.instances
    queries = (query or (instances and instances.source) for _, query in table.inputs)
    return any(query and _reads_any(query, run.net, [variable]) for query in queries)


def _restored(
    step: Step,
    table: TaskTable,
    slots: dict[str, Slot],
    outdated: Iterable[Values],
    current: Values,
    output: Values,
) -> Values:
    merged: Values = {}
    for old in outdated:
        for name in old.keys() & slots.keys():
            empty = slots[name].empty
            given = merged.get(name) or output.get(name)
            if given or values.is_empty(old[name]):
                merged[name] = merge(old[name], current.get(name, empty), given or empty)
    filled = {name: slots[name] for name in merged if not values.is_empty(merged[name])}
    try:
        merged |= values.accept_all(step, filled, merged, "The two do not fit together")
    except Refusal as refusal:
        if refusal.cause is not Cause.INVALID:
            raise
        raise Refusal(
            Cause.CONFLICT,
            f"The data of {table.task.id} was corrected while it was being worked on."
            f" {refusal} Read the item again, and make the change anew.",
        ) from None
    return output | {
        name: text for name, text in merged.items() if name in filled or name in output
    }
