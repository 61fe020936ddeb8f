"""A case in memory, with a clock that moves only when it is told to."""

import contextlib
from collections.abc import Iterator
from typing import Any

from marina.core import commands, views
from marina.core.automation.messages import new_message
from marina.core.commands import AnyCommand
from marina.core.datatypes import from_json, to_json, values_from_json
from marina.core.events import AnyEvent
from marina.core.items import ACTIVE, SERVICE, Actor, Item
from marina.core.kernel import Case, apply, load_case
from marina.core.model import Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import fold
from marina.core.step_context import StepContext

Data = dict[str, Any]

_ACTOR = Actor("you", SERVICE, overrides=True)


class LocalCase:
    """By itself it runs no automatic task. `LocalEngine` has cases that do."""

    def __init__(self, spec: Specification, context: StepContext) -> None:
        self.spec, self.context = spec, context
        self.actor = _ACTOR
        self.new_events: list[AnyEvent] = []  # for whoever shows them to empty
        self.done: list[str] = []  # the tasks that were completed or skipped
        self._case = Case()
        self._parts: dict[int, bytes] = {}
        self._past: list[tuple[dict[int, bytes], int, int]] = []

    @property
    def due(self) -> int:
        return self._case.due

    @property
    def view(self) -> views.CaseView:
        reply = self.read(commands.ReadCase())
        assert isinstance(reply, views.CaseView)
        return reply

    def read(self, command: AnyCommand) -> views.AnyReply:
        return apply(self.spec, self._case, command, _ACTOR, self.context).reply

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        before = dict(self._parts), self.context.now, len(self.done)
        yield
        self._past.append(before)

    def _do(self, command: AnyCommand) -> None:
        outcome = apply(self.spec, self._case, command, self.actor, self.context)
        self.new_events += outcome.events
        for number, part in outcome.parts.items():
            if part is None:
                self._parts.pop(number, None)
            else:
                self._parts[number] = part

    def launch(self, data: Data) -> None:
        root = self.spec.root
        self._do(commands.Launch(from_json(self.spec, root.inputs, root.id, data)))

    def work(self) -> list[Item]:
        items = (item for item in self.view.items if item.status in ACTIVE and not item.blocked)
        return sorted(items, key=lambda item: item.serial)

    def find(self, word: str) -> Item:
        """Finds an item by its number in `work`, or its task's id or name.

        Of several instances, it takes the first.
        """
        work = self.work()
        exact = [item for n, item in enumerate(work, 1) if word in (str(n), item.task)]
        alike = [one for one in work if fold(word) in (fold(one.task), fold(self.task(one).name))]
        if word and (exact or alike):
            return (exact or alike)[0]
        tasks = ", ".join(dict.fromkeys(item.task for item in work)) or "nothing"
        raise Refusal(Cause.CONFLICT, f'"{word}" cannot be done now. What can: {tasks}.')

    def task(self, item: Item) -> Task:
        return self.spec.task(item.net, item.task)

    def input(self, item: Item) -> Data:
        reply = self.read(commands.ReadInput(item.id))
        declared = self.spec.parameters_of(self.task(item))
        assert isinstance(reply, views.Text)
        return to_json(self.spec, declared.outputs | declared.inputs, reply.text)

    def data(self) -> Data:
        return to_json(self.spec, self.spec.root.variables, self.view.data)

    def output(self) -> Data | None:
        document = self.view.output
        return None if document is None else to_json(self.spec, self.spec.root.outputs, document)

    def complete(self, item: Item, data: Data) -> None:
        declared = self.spec.parameters_of(self.task(item))
        document = from_json(self.spec, declared.outputs, declared.id, data)
        self._finish(item, commands.CompleteItem(item.id, document, start=True, merge=True))

    def skip(self, item: Item) -> None:
        self._finish(item, commands.SkipItem(item.id))

    def throw(self, item: Item, error: str, message: str = "") -> None:
        self._finish(item, commands.ThrowError(item.id, error, message))

    def deliver(self, item: Item, data: Data) -> None:
        """Gives a waiting item the message that it waits for."""
        assert item.awaits
        self._finish(item, commands.DeliverMessage(new_message(*item.awaits, data), item.serial))

    def _finish(self, item: Item, command: AnyCommand) -> None:
        with self._step():
            self._do(command)
            self.done.append(item.task)

    def start(self, item: Item) -> None:
        with self._step():
            self._do(commands.StartItem(item.id))

    def add_instance(self, task: Task, data: Data) -> None:
        assert task.instances
        name, view = task.instances.parameter, self.view
        paths = [p for net in view.nets if net.net == task.net for p in net.busy.get(task.id, ())]
        if not paths:
            raise Refusal(Cause.CONFLICT, f"{task.id} has not begun.")
        value = values_from_json(self.spec, self.spec.parameters_of(task).inputs, data).get(name)
        with self._step():
            self._do(commands.AddInstance(f"{paths[0]}:{task.id}", value or f"<{name}/>"))

    def wait(self) -> None:
        """Moves the clock on until the next timer expires."""
        if not self.due:
            raise Refusal(Cause.CONFLICT, "No timer is running.")
        with self._step():
            self.context.now = max(self.context.now, self.due)
            self._do(commands.Wake())

    def undo(self) -> None:
        if not self._past:
            raise Refusal(Cause.CONFLICT, "There is no step to undo.")
        self._parts, self.context.now, done = self._past.pop()
        self._case = load_case(self._parts)
        del self.done[done:]
