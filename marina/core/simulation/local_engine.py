"""Cases that share a clock, exchange messages, and have their automatic tasks done."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from marina.core import commands, events
from marina.core.automation import builtin, messages
from marina.core.automation.codelets import (
    CODELET,
    NATIVE,
    SEND,
    codelet_name,
    gateway_of,
    has_result,
    is_automatic,
    is_running,
    options_of,
)
from marina.core.commands import AnyCommand, CodeletResult, Message
from marina.core.documents import escape, join_values, split_values
from marina.core.events import MessageAwaited
from marina.core.history import HistoryEvent
from marina.core.items import Actor, Item
from marina.core.model import Gateway, Specification
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_case import LocalCase
from marina.core.step_context import StepContext
from marina.core.views import ENDED

# Gives a task's outputs as texts by name or as a document, or None if it is not done yet.
Codelet = Callable[["EngineCase", Item], Mapping[str, object] | str | None]

_MOST_ROUNDS = 10_000


class TransientFailure(Exception):
    """A codelet has failed, and is tried again as its task's `retries` allow."""


class EngineCase(LocalCase):
    """A case of a `LocalEngine`. After each command, the engine does all that follows from it."""

    def __init__(self, engine: "LocalEngine", spec: Specification, number: int) -> None:
        super().__init__(spec, engine.context)
        self.engine, self.number = engine, number
        self.history: list[HistoryEvent] = []
        self.wait_ends: dict[int, int] = {}  # of running Wait codelets, by the item's serial

    @property
    def due(self) -> int:
        return min(filter(None, (super().due, *self.wait_ends.values())), default=0)

    def work(self) -> list[Item]:
        """The items that a person or a worker can do."""
        return [item for item in super().work() if not item.holder.startswith("codelet:")]

    def awaited(self) -> list[Item]:
        return [item for item in self.view.items if item.is_waiting]

    @contextmanager
    def acting(self, actor: Actor) -> Iterator[None]:
        before, self.actor = self.actor, actor
        try:
            yield
        finally:
            self.actor = before

    def run(self, command: AnyCommand, actor: Actor | None = None) -> None:
        with self.acting(actor or self.actor):
            self._do(command)

    def _do(self, command: AnyCommand) -> None:
        super()._do(command)
        for event in self.new_events:
            number, actor = len(self.history), self.actor
            self.history.append(
                HistoryEvent(number, self.context.now, actor.name, event, actor.person)
            )
        self.new_events.clear()
        self.engine.settle()


@dataclass
class _Kept:
    message: Message
    expires_at: int
    launched: int  # how many cases there were when it was sent


class LocalEngine:
    """A task whose codelet is not in `codelets` waits to be done by hand, like any other."""

    cores = 1

    def __init__(self, context: StepContext) -> None:
        self.context, context.automation = context, self
        self.specifications: list[Specification] = []
        self.cases: list[EngineCase] = []
        self.sent: list[Message] = []  # by Send tasks
        self.codelets: dict[str, Codelet] = {
            **dict.fromkeys(builtin.WAITS, self._wait),
            **dict.fromkeys(builtin.QUERIES, self._query),
            SEND: self._send,
            "ItemMetaData": self._describe,
        }
        self.work_on: Callable[[EngineCase, Item], bool] = lambda case, item: False
        self.after_round: Callable[[], bool] = lambda: False  # whether it changed a case
        self._kept: list[_Kept] = []
        self._settling = False

    def runs(self, gateway: Gateway) -> bool:
        name = codelet_name(gateway)
        return is_automatic(gateway) and (name in NATIVE or name in self.codelets)

    def seconds(self, spec: Specification, net: str) -> Mapping[str, float]:
        return {}

    @property
    def open_cases(self) -> list[EngineCase]:
        return [case for case in self.cases if case.view.state not in ENDED]

    @property
    def due(self) -> int:
        """When the next timer, deadline or retry of any case is due, or 0."""
        return min(filter(None, (case.due for case in self.cases)), default=0)

    def launch(self, spec: Specification, data: str | None, reference: str = "") -> EngineCase:
        if reference and (key := messages.unique_among(spec)):
            rivals = (case for case in self.open_cases if messages.unique_among(case.spec) == key)
            if any(case.view.reference == reference for case in rivals):
                raise Refusal(Cause.CONFLICT, f'An open case has the reference "{reference}".')
        case = EngineCase(self, spec, len(self.cases) + 1)
        with self._deferring():
            case.run(commands.Launch(data, reference))
            self.cases.append(case)
        return case

    def deliver(self, message: Message) -> list[EngineCase]:
        """Returns the cases that have taken it or were launched by it. If none, it is kept."""
        with self._deferring():
            takers = self._give_to_waiting(message)
            if takers or message.broadcast:
                return takers
            for spec in reversed(self.specifications):
                if messages.start_message(spec) == message.name:
                    values = messages.values_for(spec, spec.root, message.data)
                    return [self.launch(spec, join_values(spec.root.id, values), message.key)]
            expires_at = self.context.now + 1000 * message.keep_seconds
            self._kept.append(_Kept(message, expires_at, len(self.cases)))
            return []

    def advance_to(self, moment: int) -> None:
        """Moves the clock, and stops at each moment at which something is due."""
        for _ in range(_MOST_ROUNDS):
            if not 0 < (due := self.due) <= moment:
                self.context.now = max(self.context.now, moment)
                return
            self.context.now = max(self.context.now, due)
            with self._deferring():
                for case in self.cases:
                    if 0 < case.due <= due:
                        case.run(commands.Wake(), CODELET)
        raise Refusal(Cause.LIMIT, f"More than {_MOST_ROUNDS:,} timers end in that time.")

    def settle(self) -> None:
        """Runs codelets and workers, and delivers kept messages, until nothing more happens."""
        if self._settling:
            return
        self._settling = True
        try:
            for _ in range(_MOST_ROUNDS):
                steps = sum(map(self._take_step, list(self.cases)))
                if not self.after_round() and not steps and not self._give_kept():
                    return
            raise Refusal(Cause.LIMIT, f"Automatic tasks still go on after {_MOST_ROUNDS:,} steps.")
        finally:
            self._settling = False

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        """Settles once, after the block."""
        before, self._settling = self._settling, True
        try:
            yield
        finally:
            self._settling = before
        self.settle()

    def _give_to_waiting(self, message: Message, among: int | None = None) -> list[EngineCase]:
        waiting = sorted(
            (item.enabled_at, position)
            for position, case in enumerate(self.cases[:among])
            for item in case.awaited()
            if item.awaits and message.is_for(item.awaits)
        )
        positions = dict.fromkeys(n for _, n in (waiting if message.broadcast else waiting[:1]))
        takers = [self.cases[position] for position in positions]
        for case in takers:
            case.run(commands.DeliverMessage(message))
        return takers

    def _give_kept(self) -> bool:
        self._kept = [kept for kept in self._kept if kept.expires_at > self.context.now]
        for position, kept in enumerate(self._kept):
            if self._give_to_waiting(kept.message, self._last_taker(kept)):
                del self._kept[position]
                return True
        return False

    def _last_taker(self, kept: _Kept) -> int | None:
        """The number of the last case that may take it: none after the first to use its key."""
        message = kept.message
        for case in self.cases if message.key and not message.any_case else ():
            named = case.number <= kept.launched and case.view.reference == message.key
            if (named and message.name in messages.receivers(case.spec)) or any(
                isinstance(one.event, MessageAwaited)
                and one.event.item.awaits == (message.name, message.key)
                for one in case.history
            ):
                return max(case.number, kept.launched)
        return None

    def _take_step(self, case: EngineCase) -> bool:
        case.wait_ends.clear()
        for item in case.view.items:
            if is_running(item) and not has_result(item) and (result := self._result(case, item)):
                case.run(commands.Report([result]), CODELET)
                return True
        return any(self.work_on(case, item) for item in case.work() if item.is_free)

    def _result(self, case: EngineCase, item: Item) -> CodeletResult | None:
        gateway, result = gateway_of(case.spec, item), CodeletResult(item.id, item.started_at)
        name = codelet_name(gateway)
        try:
            options = options_of(gateway)
            outputs = self.codelets[name](case, item)
        except (TransientFailure, Refusal) as error:
            result.failure = f"The codelet {name} failed. {error}"
            if isinstance(error, TransientFailure):
                result.retries, result.backoff = options.retries, options.backoff
            return result
        if outputs is None:
            return None
        if isinstance(outputs, str):
            values = split_values(outputs)[1] if outputs else {}
        else:
            values = {n: f"<{n}>{escape(str(value))}</{n}>" for n, value in outputs.items()}
        wanted = {n: value for n, value in values.items() if n in gateway.outputs}
        result.data = join_values(gateway.id, wanted)
        return result

    def _wait(self, case: EngineCase, item: Item) -> str | None:
        wait, output = builtin.planned_wait(gateway_of(case.spec, item), case.number, item)
        if item.started_at + wait <= self.context.now:
            return output
        case.wait_ends[item.serial] = item.started_at + wait
        return None

    def _query(self, case: EngineCase, item: Item) -> str:
        attributes = gateway_of(case.spec, item).attributes
        return builtin.query_output(attributes, item.data or "<none/>", self.context)

    def _send(self, case: EngineCase, item: Item) -> str:
        gateway = gateway_of(case.spec, item)
        message = messages.sent_by(case.spec, gateway, item.data, case.view.reference)
        self.deliver(message)
        self.sent.append(message)
        return ""

    def _describe(self, case: EngineCase, item: Item) -> dict[str, object]:
        spec = case.spec
        return {
            "specificationName": spec.uri,
            "specificationVersion": spec.version,
            "caseID": case.number,
        }


def finished_task(event: events.AnyEvent) -> tuple[str, str] | None:
    """The net and id of the task of which this event ends an instance, other than by cancelling."""
    if isinstance(event, events.TaskPassed):
        return event.net, event.task
    if isinstance(event, events.ErrorThrown) and event.caught_by:
        return event.item.net, event.item.task
    if isinstance(event, events.ItemChanged) and event.output is not None:
        return event.item.net, event.item.task
    return None
