"""A case under test: doing its work, and asserting what became of it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from marina.core import commands, events
from marina.core.history import is_skipped_or_timed_out
from marina.core.items import Item
from marina.core.model import Task
from marina.core.notations.text.nodes import suggestion
from marina.core.refusals import Refusal
from marina.core.simulation.local_case import Data
from marina.core.simulation.local_engine import EngineCase, finished_task
from marina.core.spreadsheets import fold
from marina.core.times import as_datetime
from marina.testing.people import People
from marina.testing.values import as_received, as_sent

__tracebackhide__ = True  # pytest then shows the test's own line
_STEPS_SHOWN = 40


def _name(task: Task) -> str:
    return task.name.strip() or task.id


class Case:
    """Tasks are given by name or id, and shown by name."""

    def __init__(self, case: EngineCase, people: People) -> None:
        self._case, self._people = case, people

    def __repr__(self) -> str:
        return f"<case {self.id} of {self._case.spec.uri}: {self.state}, enabled {self.enabled}>"

    @property
    def id(self) -> str:
        return str(self._case.number)

    @property
    def state(self) -> str:
        return self._case.view.state.value

    @property
    def data(self) -> Data:
        return as_received(self._case.data())

    @property
    def output(self) -> Data | None:
        output = self._case.output()
        return None if output is None else as_received(output)

    @property
    def enabled(self) -> list[str]:
        """The tasks that a person can do now, sorted, once for each instance."""
        return sorted(_name(self._case.task(item)) for item in self._case.work())

    @property
    def path(self) -> list[str]:
        """The tasks that have ended, in order. Tasks that only route are left out."""
        return [_name(task) for task, _, _ in self._finished()]

    @property
    def awaited(self) -> list[tuple[str, str]]:
        """The name and key of each message that the case waits for."""
        return [item.awaits for item in self._case.awaited() if item.awaits]

    @property
    def overdue(self) -> list[str]:
        """The tasks that are open past their due time, sorted."""
        case = self._case
        late = (item for item in (*case.work(), *case.awaited()) if self._is_past(item.due_at))
        return sorted(_name(case.task(item)) for item in late)

    @property
    def is_overdue(self) -> bool:
        """Whether the case itself is open past its due time."""
        view = self._case.view
        return self._is_past(view.due_at) and not view.ended_at

    @property
    def reminders(self) -> list[str]:
        """The task of each reminder so far, or "case" for the deadline of the case."""
        history, spec = (one.event for one in self._case.history), self._case.spec
        subjects = (e.subject for e in history if isinstance(e, events.DeadlineReminder))
        tasks = (spec.find_task(subject.partition(":")[2]) for subject in subjects)
        return [_name(task) if task else "case" for task in tasks]

    @property
    def errors(self) -> list[str]:
        """The names of the business errors so far."""
        history = (one.event for one in self._case.history)
        return [event.error for event in history if isinstance(event, events.ErrorThrown)]

    @property
    def incidents(self) -> list[str]:
        return [incident.message for incident in self._case.view.incidents]

    def input(self, task: str) -> Data:
        return as_received(self._case.input(self._item(task)))

    def offered_to(self, task: str) -> set[str]:
        return self._people.offered(self._case, self._item(task))

    def complete(
        self, task: str, data: Mapping[str, Any] | None = None, /, *, by: str = "", **values: Any
    ) -> None:
        """Does a task. With `by`, it raises `Refusal` unless that person may."""
        item = self._item(task)
        with self._acting(by, item):
            self._case.complete(item, as_sent({**(data or {}), **values}))

    def start(self, task: str, *, by: str = "") -> None:
        item = self._item(task)
        with self._acting(by, item):
            self._case.start(item)

    def skip(self, task: str) -> None:
        self._case.skip(self._item(task))

    def throw(self, task: str, error: str, message: str = "", *, by: str = "") -> None:
        """Ends a task with a business error."""
        item = self._item(task)
        with self._acting(by, item):
            self._case.run(commands.ThrowError(item.id, error, message, start=True))

    def retry(self) -> None:
        """Retries every incident."""
        for incident in self._case.view.incidents:
            self._case.run(commands.RetryIncident(incident.serial))

    def cancel(self) -> None:
        self._case.run(commands.CancelCase())

    def assert_enabled(self, *tasks: str) -> None:
        """Exactly these tasks can be done now, in any order."""
        if (expected := sorted(self._names(tasks))) != self.enabled:
            raise self._failure(f"Expected {expected} to be enabled, but found {self.enabled}.")

    def assert_path(self, *tasks: str) -> None:
        """Exactly these tasks have ended, in this order."""
        expected, path = self._names(tasks), self.path
        for step, pair in enumerate(zip([*expected, None], [*path, None], strict=False), 1):
            if pair[0] != pair[1]:
                wanted, found = (f'"{name}"' if name else "nothing" for name in pair)
                raise self._failure(f"Expected {wanted} as step {step}, but found {found}.")

    def assert_passed(self, *tasks: str) -> None:
        """These tasks have ended in this order, with any others between them."""
        remaining, before = iter(self.path), ""
        for name in self._names(tasks):
            if name not in remaining:
                raise self._failure(f'Expected the case to have passed "{name}"{before}.')
            before = f' after "{name}"'

    def assert_not_passed(self, *tasks: str) -> None:
        for name in self._names(tasks):
            if name in self.path:
                raise self._failure(f'Expected the case not to have passed "{name}".')

    def assert_completed(self, output: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """The case has completed, and its output has at least these values."""
        if (found := self.output) is None:
            raise self._failure(f"Expected the case to be completed, but it is {self.state}.")
        for name, value in as_received({**(output or {}), **values}).items():
            if name not in found:
                raise self._failure(f'There is no output "{name}".{suggestion(name, found)}')
            if found[name] != value:
                raise self._failure(f"Expected {name} to be {value!r}, but it is {found[name]!r}.")

    def describe(self) -> str:
        """What has happened and what the case waits for, as every failure shows it."""
        case, steps = self._case, self._finished()
        lines = [f"Case {self.id} of {case.spec.uri} is {self.state}. Its path:"]
        lines += [
            f"  {number:>3}. {as_datetime(at):%Y-%m-%d %H:%M}  {_name(task)}{note}"
            for number, (task, at, note) in enumerate(steps, 1)
        ][-_STEPS_SHOWN:] or ["  (no task has ended yet)"]
        facts = {
            "Enabled": self.enabled,
            "Waits for": [f'the message "{name}" with key "{key}"' for name, key in self.awaited],
            "Next timer": [f"{as_datetime(case.due):%Y-%m-%d %H:%M:%S}"] if case.due else [],
            "Overdue": self.overdue,
            "Errors": self.errors,
            "Incidents": self.incidents,
            "Data": [repr(self.data)[:2000]],
        }
        return "\n".join(lines + [f"{what}: {', '.join(of)}" for what, of in facts.items() if of])

    def _is_past(self, due_at: int) -> bool:
        return 0 < due_at <= self._case.context.now

    def _finished(self) -> list[tuple[Task, int, str]]:
        steps = []
        for one in self._case.history:
            ids = finished_task(one.event)
            if ids and ((task := self._case.spec.task(*ids)).decomposition or task.timer):
                note = f", by {one.person}" if one.person else ""
                if isinstance(one.event, events.ItemChanged) and is_skipped_or_timed_out(one.event):
                    note = f" ({one.event.note})"
                elif isinstance(one.event, events.ErrorThrown):
                    note += f' (the error "{one.event.error}")'
                steps.append((task, one.at, note))
        return steps

    def _failure(self, message: str) -> AssertionError:
        return AssertionError(f"{message}\n\n{self.describe()}")

    def _names(self, words: tuple[str, ...]) -> list[str]:
        """Fails on an unknown task, or a misspelling would pass `assert_not_passed`."""
        tasks = [task for net in self._case.spec.nets.values() for task in net.tasks.values()]
        exact = {word: _name(task) for task in tasks for word in (_name(task), task.id)}
        alike = {fold(word): name for word, name in exact.items()}
        for word in words:
            if fold(word) not in alike:
                hint = suggestion(word, dict.fromkeys(exact.values()))
                raise AssertionError(f'The model has no task "{word}".{hint}')
        return [exact.get(word) or alike[fold(word)] for word in words]

    def _item(self, task: str) -> Item:
        (name,) = self._names((task,))
        try:
            return self._case.find(task)
        except Refusal:
            raise self._failure(f'"{name}" cannot be done now.') from None

    def _acting(self, person: str, item: Item) -> AbstractContextManager[None]:
        case = self._case
        return case.acting(self._people.actor(person, case, item) if person else case.actor)
