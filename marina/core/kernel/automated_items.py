"""Starts automated items in the step that enables them, and commits their results in turn.

So what a codelet reads never depends on timing, and no worker can lease its item first. Nobody
waits for the answer, so whatever fails here is undone alone and becomes an incident.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from marina.core import commands, events
from marina.core.automation.branches import branches_of
from marina.core.automation.codelets import (
    CODELET,
    MEET,
    THROW,
    WAITING,
    Settings,
    has_result,
    is_running,
)
from marina.core.automation.errors import checked_error
from marina.core.automation.loops import loop_of
from marina.core.items import FINISHED, STARTABLE, Item, Status
from marina.core.kernel import errors, loop_limits, mappings, messages, ordering, values
from marina.core.kernel.assignments import fail_item, record_change
from marina.core.kernel.case import AlarmKind, NetInstance, Work, above, by_serial
from marina.core.kernel.firing import ALL_KNOWN
from marina.core.kernel.ordering import Instance
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step, byte_length, check_size
from marina.core.kernel.work import begin, finish
from marina.core.model import Gateway, Task
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, Done

_NO_OUTPUT = "<none/>"
_ANYTHING_MAY_FOLLOW = (
    events.CaseResumed,
    events.CaseAdopted,
    events.IncidentResolved,
    events.CaseDataUpdated,
)


def report(step: Step, command: commands.Report) -> Done:
    for result in command.results:
        step.tick()
        work = step.case.works.get(result.item)
        if work is None or not is_running(work.item) or has_result(work.item):
            continue
        if work.item.started_at != result.started_at:
            continue
        took = step.context.now - result.started_at if result.took is None else result.took
        loop_limits.note_wait(step, took)
        if result.failure:
            _fail(step, work, result.failure, result.retries, result.backoff)
        elif result.error:
            _attempt(step, work, partial(_store_error, step, work, result.error, result.data))
        else:
            _attempt(step, work, partial(_store_result, step, work, result.data))
    return Done()


def automate(step: Step, command: commands.Automate) -> Done:
    step.rescan_automated = True
    return Done()


def _store_result(step: Step, work: Work, data: str) -> None:
    check_size(byte_length(data), "The result")
    step.change(work, replace(work.item, blocked=True, draft=data))
    step.grown(work, len(data))


def _store_error(step: Step, work: Work, error: str, message: str) -> None:
    """An error waits for its turn, as any other result does."""
    step.set(work, "thrown", checked_error(error, message))
    _store_result(step, work, _NO_OUTPUT)


def _fail(step: Step, work: Work, reason: str, retries: int = 0, backoff: int = 0) -> None:
    item = work.item
    status = Status.EXECUTING if item.status is Status.SUSPENDED else item.status
    step.change(work, replace(item, status=status, holder=CODELET.holder, draft=None, awaits=None))
    fail_item(step, commands.FailItem(item.id, reason, retries, backoff))
    if item.status is Status.SUSPENDED:
        record_change(step, work, replace(work.item, status=item.status))


def _attempt(step: Step, subject: Instance, action: Callable[[], object]) -> None:
    step.firings = step.copied = step.subnets = 0
    mark = step.mark()
    try:
        action()
    except Refusal as refusal:
        if refusal.cause is Cause.UNAVAILABLE:
            raise
        step.undo(mark)
        if isinstance(subject, Work) and _has_message(step, subject):  # which must not be lost
            step.raise_incident(AlarmKind.MESSAGE, subject.item.id, refusal.message)
        elif isinstance(subject, Work):
            _fail(step, subject, refusal.message)
        else:
            step.raise_incident(AlarmKind.END_NET, _caller_name(subject), refusal.message)


def _has_message(step: Step, work: Work) -> bool:
    return step.table(work.item).receives and has_result(work.item)


def _caller_name(subnet: NetInstance) -> str:
    return f"{above(subnet.path)}:{subnet.task}"


class Progress:
    """Starts and commits the automated items that a command's events have unblocked."""

    def __init__(self, step: Step) -> None:
        self.step, self.case = step, step.case
        # Starts come first: an item must read its inputs before any further result is in.
        self.starting: deque[Instance] = deque()
        self.waiting: deque[Instance] = deque()
        self.queued: set[int] = set()
        self.seen = 0
        self.relieved: dict[int, NetInstance] = {}  # nets in which a task has ended

    def run(self) -> None:
        step, case = self.step, self.case
        caller, step.actor = step.actor, CODELET
        for name, _ in list(step.before.values()):
            self._add(case.works.get(name))
        while case.state is CaseState.RUNNING:
            while self.seen < len(step.events):
                self.seen += 1
                self._handle_event(step.events[self.seen - 1])
            while self.relieved:
                for _, firing in sorted(self.relieved.popitem()[1].busy.items()):
                    self._add(next(iter(ordering.unfinished(firing)), None))
            if step.rescan_automated:
                step.rescan_automated = False
                everything: list[Instance] = [*case.works.values(), *case.runs.values()]
                for one in sorted(everything, key=by_serial):
                    self._add(one)
            if not (self.starting or self.waiting):
                break
            instance = (self.starting or self.waiting).popleft()
            self.queued.remove(instance.serial)
            step.tick()
            if isinstance(instance, NetInstance):
                self._advance_net(instance)
            elif case.works.get(instance.item.id) is instance:
                self._advance_item(instance)
        step.actor = caller

    def _add(self, instance: Instance | None) -> None:
        if instance and instance.serial not in self.queued:
            self.queued.add(instance.serial)
            starts = isinstance(instance, Work) and instance.item.status in STARTABLE
            (self.starting if starts else self.waiting).append(instance)

    def _handle_event(self, event: events.AnyEvent) -> None:
        if isinstance(event, events.ItemEvent):
            item = event.item
            if item.status in FINISHED or type(event) is events.ItemCancelled:
                self._after_item(item, getattr(event, "output", None))
            elif item.status is not Status.PARENT and type(event) is not events.MessageAwaited:
                self._add(self.case.works.get(item.id))
        elif type(event) is events.NetEnded:
            if parent := self.case.runs.get(above(event.path)):
                for name in parent.busy:
                    task = self.step.spec.task(parent.net, name)
                    if task.decomposition == event.net:
                        self._after_iteration(task, event.path)
                if event.cancelled:
                    self.relieved[parent.serial] = parent
        elif type(event) is events.TaskPassed and event.path in self.case.runs:
            self._after_task(self.case.runs[event.path], event.task)
        elif isinstance(event, _ANYTHING_MAY_FOLLOW):
            self.step.rescan_automated = True

    def _after_item(self, item: Item, output: str | None) -> None:
        step = self.step
        run = self.case.runs.get(item.path if item.parent is None else above(item.path))
        if run is None:
            return
        table = step.table(item)
        if table.automated and item.parent is not None:
            following = ordering.sibling_instance(step, table.task, item.path, 1)
            if isinstance(following, Work) and output and following.item.status is Status.FIRED:
                _attempt(step, following, partial(_carry_to_next_instance, step, following, output))
            self._add(following)
        self._after_task(run, item.task)

    def _after_task(self, run: NetInstance, task: str) -> None:
        step = self.step
        if run.path:
            self._after_iteration(ordering.caller_of(step, run)[1], run.path)
        if task not in run.busy:
            self.relieved[run.serial] = run

    def _after_iteration(self, task: Task, path: str) -> None:
        if task.instances and branches_of(self.step.spec, task.net).gateways_of(task.id):
            for distance in (1, loop_of(self.step.spec, task).queue + 1):
                if isinstance(
                    later := ordering.sibling_instance(self.step, task, path, distance), NetInstance
                ):
                    self._add(later)
                    for work in sorted(later.enabled.values(), key=by_serial):
                        self._add(work)

    def _advance_net(self, run: NetInstance) -> None:
        step = self.step
        if self.case.runs.get(run.path) is not run or not ordering.is_at_end(step, run):
            return
        if (AlarmKind.END_NET, _caller_name(run)) not in self.case.alarms and ordering.may_end(
            step, run
        ):
            step.ending.append(run)
            _attempt(step, run, partial(settle, step))

    def _advance_item(self, work: Work) -> None:
        step, item = self.step, work.item
        table = step.table(item)
        gateway = table.decomposition
        if not table.automated or not isinstance(gateway, Gateway):
            return
        if table.receives:
            self._advance_receive(work, gateway)
        elif has_result(item):
            run = self.case.run_of(item)
            if item.status is Status.EXECUTING and ordering.may_finish(
                step, run, table.task, item.path
            ):
                _attempt(step, work, partial(_commit, step, work, gateway))
        elif item.status in STARTABLE and not item.blocked and item.holder in ("", CODELET.holder):
            if ordering.runs_codelets(step, [gateway]):
                _attempt(step, work, partial(_start, step, work))
            else:
                record_change(step, work, replace(item, holder=""))

    def _advance_receive(self, work: Work, gateway: Gateway) -> None:
        """Messages come from outside in no fixed order, so they wait for no other result."""
        step, item = self.step, work.item
        if has_result(item):
            stuck = (AlarmKind.MESSAGE, item.id) in self.case.alarms
            if item.status is Status.EXECUTING and not stuck:
                _attempt(step, work, partial(_commit, step, work, gateway))
            return
        free = item.status in STARTABLE and not item.blocked and item.holder in ("", WAITING)
        if free and ordering.runs_codelets(step, [gateway]):
            _attempt(step, work, partial(messages.wait_for_message, step, work))


def _start(step: Step, work: Work) -> None:
    task = step.table(work.item).task
    if task.instances:
        loop_of(step.spec, task)  # refuses wrong settings before any instance exists
    if ordering.admit(step, work):
        item = work.item
        loop_limits.count_task(step, step.case.run_of(item), item.task, item.parent is not None)
        work = begin(step, work)
        gateway = step.table(item).decomposition
        if isinstance(gateway, Gateway) and gateway.codelet == THROW:
            settings = Settings(gateway, work.item.data)
            _store_error(step, work, settings.text("error"), settings.text("message", ""))
        settle(step)
    else:
        record_change(step, work, replace(work.item, holder=CODELET.holder))


def _commit(step: Step, work: Work, gateway: Gateway) -> None:
    item, table = work.item, step.table(work.item)
    if work.thrown:
        errors.throw(step, work, *work.thrown)
        return
    if gateway.codelet in ("", MEET):
        output, unknown = values.forced(step, table, item.draft, item.data, strip=False)
    else:
        output, unknown = values.merged(step, table, item.draft, item.data), ALL_KNOWN
    step.change(work, replace(item, blocked=False))
    if table.receives:
        loop_limits.count_task(step, step.case.run_of(item), item.task, instance=True)
    finish(step, work, Status.COMPLETE, output, unknown, "")
    settle(step)


def _carry_to_next_instance(step: Step, work: Work, output: str) -> None:
    """Puts the outputs of an atomic task's instance into the inputs of the next."""
    table = step.table(work.item)
    loop = loop_of(step.spec, table.task)
    if loop.carried:
        previous = values.read_values(output)
        given = values.read_values(work.hidden or work.item.data)
        given |= ordering.carried_values(step, table.parameters, loop, previous, loop.carried)
        data = mappings.item_data(table, {n: given[n] for n in table.parameters if n in given})
        step.set(work, "hidden", None)
        step.change(work, replace(work.item, data=data))
        step.grown(work, len(data))
