"""Lets a Receive task wait for a message, and gives it one.

A waiting item stays enabled, so its token is still there for its rivals in a deferred choice. The
message starts it, and then counts as a codelet's result, which waits while the case is suspended.
"""

from msgspec.structs import replace

from marina.core import commands
from marina.core.automation.codelets import CODELET, WAITING
from marina.core.automation.messages import address_of, values_for
from marina.core.commands import Message
from marina.core.documents import join_values
from marina.core.events import MessageAwaited, MessageReceived
from marina.core.items import Item
from marina.core.json_text import parse_json
from marina.core.kernel import loop_limits, mappings, values
from marina.core.kernel.assignments import record_change, released
from marina.core.kernel.case import Case, Work, by_serial
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.kernel.tables import Slot
from marina.core.kernel.work import begin
from marina.core.model import Decomposition, Gateway, Specification, Values
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.core.views import Items


def wait_for_message(step: Step, work: Work) -> None:
    """Works out the name and key. Each instance of a multiple-instance task has its own."""
    item, table = work.item, step.table(work.item)
    if table.task.instances and item.parent is None:
        first = begin(step, work)
        record_change(step, first, released(step, first.item))
        return settle(step)
    assert isinstance(table.decomposition, Gateway)
    inputs = work.hidden or item.data or _settings(step, item)
    awaits = address_of(table.decomposition, inputs, step.case.reference)
    if (awaits, WAITING) != (item.awaits, item.holder):
        item = step.change(work, replace(item, awaits=awaits, holder=WAITING))
        step.events.append(MessageAwaited(item))


def _settings(step: Step, item: Item) -> str:
    """Maps only the name and the key: other inputs may not have their values yet."""
    run, table = step.case.run_of(item), step.table(item)
    given = {
        slot.variable.name: mappings.task_input(step, run, table, slot, query)
        for slot, query in table.inputs
        if query and slot.variable.name in ("message", "key")
    }
    return join_values("settings", given)


def deliver(step: Step, command: commands.DeliverMessage) -> Items:
    message, case = command.message, step.case
    waiting = [
        work
        for work in case.works.values()
        if work.item.is_waiting and command.serial in (0, work.serial)
        if message.is_for(work.item.awaits or ("", ""))
    ]
    if not waiting:
        raise Refusal(Cause.NOT_FOUND, f'The case does not wait for the message "{message.name}".')
    waiting.sort(key=by_serial)
    caller, step.actor = step.actor, CODELET
    if case.unattended and caller != CODELET:  # cases that answer each other are no outside input
        step.set_case(unattended=None)
    taken = []
    for work in waiting if message.broadcast else waiting[:1]:
        step.tick()
        if case.works.get(work.item.id) is work:  # or an earlier one has taken its token
            taken.append(_take(step, work, command))
    step.actor = caller
    return Items(taken)


def _take(step: Step, work: Work, command: commands.DeliverMessage) -> Item:
    item, table, message = work.item, step.table(work.item), command.message
    assert table.decomposition
    loop_limits.note_wait(step, step.context.now - item.enabled_at)
    step.change(work, replace(item, awaits=None))
    work = begin(step, work)
    given = values.passed_on(table, work.item.data)
    output = _accepted(step, table.decomposition, table.results, message, given)
    result = join_values(table.decomposition.id, output)
    step.events.append(MessageReceived(work.item, message.name, message.key, command.sender))
    step.change(work, replace(work.item, blocked=True, draft=result))
    step.grown(work, len(result))
    settle(step)
    return replace(work.item, data=None, draft=None)


def _accepted(
    step: Step, receiver: Decomposition, slots: dict[str, Slot], message: Message, inputs: Values
) -> Values:
    what = f'The message "{message.name}" does not fit {receiver.name or receiver.id}'
    try:
        given = values_for(step.spec, receiver, message.data)
    except Refusal as refusal:
        raise Refusal(refusal.cause, f"{what}: {refusal.message}", refusal.faults) from None
    return values.accept_all(step, slots, inputs | given, what)


def check_fit(spec: Specification, name: str, message: Message, context: StepContext) -> None:
    """Refuses a message that the Receive task or root net of this name would refuse in any case."""
    step, sent = Step(spec, Case(), CODELET, context), parse_json(message.data)
    receiver = spec.gateways.get(name) or spec.root
    if isinstance(receiver, Gateway):
        tables = (table for net in spec.nets for table in step.tables[net].tasks.values())
        slots = next(table.results for table in tables if table.decomposition is receiver)
        has_value = set(receiver.inputs)
    else:
        slots = step.tables[name].parameters
        has_value = {one for one in slots if slots[one].variable.initial_value is not None}
    needed = {one: slots[one] for one in slots if sent.get(one) is not None or one not in has_value}
    _accepted(step, receiver, needed, message, {})
