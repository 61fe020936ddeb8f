"""The steps that a person or a script can take, one to a line."""

import random
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import typer

from marina.cli import output
from marina.cli.case_data.arguments import Data, Variables, given_data
from marina.cli.case_data.display import print_data
from marina.core import events
from marina.core.datatypes import sample_value, shape_of
from marina.core.datatypes.shapes import Simple
from marina.core.items import Item
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_case import LocalCase

HELP = """\
TASK [NAME=VALUE]...      Complete a task, by its number or name. JSON works as data too
show TASK                 Its input
start TASK                Only check it out
skip TASK                 Go on without it
add TASK NAME=VALUE...    Add an instance to a multiple-instance task
message NAME [key=KEY]... Give a waiting task its message, with data as for a task
throw TASK ERROR [TEXT]   End a task with a business error
wait                      Move the clock on to the next timer, reminder or deadline
data                      The case's variables
undo                      Take back the last step
auto                      Go on to the end with made-up data
quit"""
_MOST_AUTOMATIC_STEPS = 1000

# Gets the values of these variables from a person, with the given ones as defaults.
Ask = Callable[[Variables, Data], Data]


def moment(milliseconds: int) -> str:
    try:
        return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M:%SZ}"
    except (ValueError, OverflowError, OSError):
        return "a very distant day"


class StepInterpreter:
    def __init__(self, case: LocalCase, seed: int, quiet: bool, ask: Ask | None) -> None:
        self.case, self._quiet, self._ask = case, quiet, ask
        self._chance = random.Random(seed)

    def say(self, text: str) -> None:
        if not self._quiet:
            typer.echo(output.strip_controls(text))

    def take(self, line: str) -> None:
        words, text = _split(line)
        case = self.case
        match words:
            case []:
                pass
            case ["help" | "?"]:
                output.tell(HELP)
            case ["data"]:
                self._show("Data", case.data())
            case ["wait"]:
                self._wait()
            case ["undo"]:
                case.undo()
            case ["auto"]:
                self.go_to_end()
            case ["show", word]:
                self._show("Input", case.input(case.find(word)))
            case ["start", word]:
                case.start(case.find(word))
            case ["skip", word]:
                case.skip(item := case.find(word))
                self.say(f"Skipped {item.task}.")
            case ["message", name, *pairs]:
                self._message(name, pairs, text)
            case ["throw", word, error, *told]:
                case.throw(case.find(word), error, " ".join(told))
            case ["add", word, *pairs]:
                self._add(word, pairs, text)
            case ["do", word, *pairs] | [word, *pairs]:
                self._complete(case.find(word), pairs, text)
        self.print_new_events()

    def _show(self, heading: str, data: Data) -> None:
        if not self._quiet:
            print_data(heading, data)

    def _wait(self) -> None:
        self.case.wait()
        self.say(f"It is now {moment(self.case.context.now)}.")

    def _complete(self, item: Item, pairs: list[str], text: str) -> None:
        case = self.case
        outputs = case.spec.parameters_of(case.task(item)).outputs
        data = given_data(case.spec, outputs, pairs, text)
        if self._ask and not (pairs or text):
            self._show("Input", given := case.input(item))
            data = self._ask(outputs, given)
        case.complete(item, data)
        self.say(f"Completed {item.task}.")

    def _message(self, name: str, pairs: list[str], text: str) -> None:
        case = self.case
        keys = [pair.removeprefix("key=") for pair in pairs if pair.startswith("key=")]
        awaited = {item.awaits: item for item in reversed(case.work()) if item.awaits}
        fitting = [one for (n, key), one in awaited.items() if n == name and keys in ([], [key])]
        if not fitting:
            others = ", ".join(f"{n} key={key}" for n, key in sorted(awaited)) or "none"
            raise Refusal(Cause.CONFLICT, f"No task waits for this message. Awaited: {others}.")
        item = fitting[-1]
        outputs = case.spec.parameters_of(case.task(item)).outputs
        rest = [pair for pair in pairs if not pair.startswith("key=")]
        data = given_data(case.spec, outputs, rest, text)
        case.deliver(item, self._ask(outputs, {}) if self._ask and not (rest or text) else data)

    def _add(self, word: str, pairs: list[str], text: str) -> None:
        case = self.case
        if not ((task := case.spec.find_task(word)) and task.instances):
            raise Refusal(Cause.INVALID, f"{word} is not a multiple-instance task.")
        name = task.instances.parameter
        variables = {name: case.spec.parameters_of(task).inputs[name]}
        asked = self._ask(variables, {}) if self._ask and not (pairs or text) else {}
        case.add_instance(task, asked or given_data(case.spec, variables, pairs, text))

    def sample_data(self, variables: Variables, given: Data) -> Data:
        """Makes up values for the variables that have none.

        Each boolean and each choice of texts is drawn anew, so that loops end.
        """
        known = {n: v for n, v in given.items() if v not in (None, "") and n in variables}
        samples = {name: sample_value(self.case.spec, one) for name, one in variables.items()}
        drawn: Data = self._drawn(samples | known)
        for name, variable in variables.items():
            shape = shape_of(self.case.spec, variable)
            if isinstance(shape, Simple) and shape.enumeration and shape.kind == "text":
                drawn[name] = self._chance.choice(shape.enumeration)
        return drawn

    def _drawn(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._drawn(part) for name, part in value.items()}
        return self._chance.random() < 0.5 if isinstance(value, bool) else value

    def go_to_end(self) -> None:
        case = self.case
        for _ in range(_MOST_AUTOMATIC_STEPS):
            if work := case.work():
                item = self._chance.choice(work)
                outputs = case.spec.parameters_of(case.task(item)).outputs
                case.complete(item, self.sample_data(outputs, case.input(item)))
                self.say(f"Completed {item.task}.")
            elif case.due:
                self._wait()
            else:
                return
            self.print_new_events()

    def print_new_events(self) -> None:
        """Prints the last step's side effects, such as cancellations and expired timers."""
        for event in self.case.new_events:
            match event:
                case events.ItemCancelled():
                    self.say(f"  {event.item.task} is no longer needed.")
                case events.TimerExpired():
                    self.say(f"  The timer of {event.item.task} has run out.")
                case events.MessageAwaited() if event.item.awaits:
                    name, key = event.item.awaits
                    self.say(f"  {event.item.task} waits for the message {name} key={key}.")
                case events.MessageReceived():
                    self.say(f"  {event.item.task} has received {event.name}.")
                case events.ErrorThrown():
                    caught = f"{event.caught_by or 'Nothing'} catches it"
                    self.say(f"  {event.item.task} ends with the error {event.error}. {caught}.")
                case events.DeadlineReminder():
                    self.say(f"  Reminder: {_subject(event)} is due at {moment(event.due_at)}.")
                case events.DeadlinePassed():
                    offered = event.escalated_to and f" It is offered to {event.escalated_to} too."
                    self.say(f"  Overdue: {_subject(event)}.{offered}")
                case events.DeadlineMoved() if event.due_at:
                    self.say(f"  Deadline: {_subject(event)} is due at {moment(event.due_at)}.")
                case events.IncidentRaised():
                    self.say(f"  Incident: {event.incident.message}")
                case events.CaseDeadlocked():
                    self.say(f"  Stuck for good, before {', '.join(event.tasks) or 'the end'}.")
        self.case.new_events.clear()


def _subject(event: events.DeadlineEvent) -> str:
    return event.subject.partition(":")[2] or "the case"


def _split(line: str) -> tuple[list[str], str]:
    """Splits a line into its words and the JSON that follows them."""
    if line.lstrip().startswith("#"):
        return [], ""
    words, brace, text = line.partition(" {")
    if "=" in words:
        words, brace, text = line, "", ""
    try:
        return shlex.split(words), brace + text
    except ValueError:
        raise Refusal(Cause.INVALID, "A quote is opened and never closed.") from None
