"""Every state that a partition can reach, with its forms and where completing each one leads.

The real kernel finds the states, on a `TracedModel`. A phone only looks them up.
"""

import contextvars
import re
import secrets
from collections.abc import Iterator
from itertools import count, product

import msgspec
from msgspec import Struct

from marina.analysis.partitions.requirements import label
from marina.core import commands, views
from marina.core.datatypes.samples import sample_document
from marina.core.documents import join_values, split_values
from marina.core.items import Item
from marina.core.kernel import Case, apply, load_case, save_case
from marina.core.kernel.firing import results_of
from marina.core.model import Values
from marina.core.reader import read_specifications
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.offline.bundle import (
    FILES_BYTES,
    MOST_FILES,
    CheckedOutPartition,
    Fields,
    File,
    FileId,
)
from marina.offline.phone.forms import RenderedForm, render
from marina.offline.phone.markers import Declared, TracedModel, may_be_passed_on
from marina.offline.replica import ACTOR, instance_path, open_by_place, portal_draft
from marina.web.forms import Form, Submission, readable
from marina.web.forms.form import Question
from marina.web.languages import translated, use_language

VERSION = 1
MOST_MOVES = 3000
_FORMS_CHARACTERS = 4 * 1024 * 1024


class Move(Struct, omit_defaults=True):
    """What follows when a form is completed with these answers to its deciding fields."""

    answers: list[str]
    state: int
    # Each typed value of that state: an output of this form, or one of this state's by position.
    carried: list[int | str]
    refusal: str = ""  # why the kernel does not take these answers


class Offer(Struct):
    """An open work item."""

    item: str  # its place, as `open_by_place` names it
    form: int
    given: dict[str, int]  # the inputs that hold a typed value, with its position in the state
    deciding: list[str]  # fields
    moves: list[Move]


class Plan(Struct):
    version: int
    case: int
    reference: str
    model: str
    expires_at: int
    files: dict[FileId, File]
    files_bytes: int  # the room for new ones
    most_files: int
    forms: list[RenderedForm]
    states: list[list[Offer]]  # work begins in the first, and ends in one without offers
    about: str = ""  # the title that the work has in the worklist


def plan_for(package: CheckedOutPartition) -> Plan:
    """Works out the plan, or refuses with the reason why a phone cannot do this partition.

    A server calls it in the sandbox.
    """
    # In a context of its own, because the language would stay set for the helper's next job.
    return contextvars.copy_context().run(lambda: _Planner(package).plan())


class _Task(Struct):
    """A form, and what is needed to complete it in every way that matters."""

    index: int
    typed: list[str]  # outputs that get a new marker
    passed_on: list[str]
    outputs: Values  # as the form gives them if nothing is typed
    deciding: dict[str, str]  # field -> variable
    answers: list[list[tuple[str, str]]]  # for each of those, each text with its element


class _Planner:
    def __init__(self, package: CheckedOutPartition) -> None:
        use_language(package.language)
        self._package, self._context = package, StepContext(package.created_at)
        self._spec = read_specifications(package.model)[0]
        self._prefix = f"m{secrets.token_hex(8)}"  # so that no real value passes for a marker
        self._computed, self._marker = f"{self._prefix}c", re.compile(f"{self._prefix}t[0-9]+t")
        self._serials = count()
        self._traced = TracedModel(read_specifications(package.model)[0], self._computed)
        self._numbers: dict[str, int] = {}  # of the states, by description
        self._states: list[tuple[dict[int, bytes], list[str]]] = []  # each with its markers
        self._tasks: dict[tuple[object, ...], _Task] = {}
        self._forms: list[RenderedForm] = []
        self._moves = self._characters = 0

    def plan(self) -> Plan:
        package, case = self._package, Case()
        self._apply(case, commands.Adopt(package.nets, package.items))
        self._state_of(case)
        states = [list(self._offers(*state)) for state in self._states]  # grows as it is read
        return Plan(
            VERSION,
            package.case,
            package.reference,
            self._spec.name.strip() or readable(self._spec.uri),
            package.expires_at,
            package.files,
            FILES_BYTES - sum(len(file.content) for file in package.files.values()),
            MOST_FILES,
            self._forms,
            states,
        )

    def _apply(self, case: Case, command: commands.AnyCommand) -> views.AnyReply:
        return apply(self._traced.spec, case, command, ACTOR, self._context).reply

    def _state_of(self, case: Case) -> tuple[int, list[str]]:
        """The number of the case's state, and its markers.

        Two cases are in one state if they differ only in their markers and in how they number
        their items.
        """
        spec = self._traced.spec
        nets = {
            instance_path(spec, case, run.path): (
                run.tokens,
                run.values,
                {
                    task: (one.instances, one.finished, one.outputs, results_of(one))
                    for task, one in run.busy.items()
                },
            )
            for run in case.runs.values()
        }
        items = {
            place: (item.status, item.data, item.draft)
            for place, item in open_by_place(spec, case).items()
        }
        text = msgspec.json.encode((nets, items) if items else (), order="sorted").decode()
        positions: dict[str, int] = {}
        description = self._marker.sub(
            lambda found: f"{self._prefix}p{positions.setdefault(found[0], len(positions))}p", text
        )
        number = self._numbers.setdefault(description, len(self._states))
        if number == len(self._states):
            self._states.append((save_case(case), list(positions)))
        return number, list(positions)

    def _offers(self, saved: dict[int, bytes], markers: list[str]) -> Iterator[Offer]:
        case = load_case(saved)
        for place, item in open_by_place(self._traced.spec, case).items():
            reply = self._apply(case, commands.ReadInput(item.id))
            assert isinstance(reply, views.Text)
            inputs = split_values(reply.text)[1]
            unknown = {name: text for name, text in inputs.items() if self._prefix in text}
            task = self._task(item, inputs, unknown)
            given, form = {}, self._forms[task.index]
            for name in unknown.keys() & {*form.shown, *form.asked}:
                if not (found := self._marker.search(unknown[name])):
                    raise Refusal(
                        Cause.CONFLICT,
                        f'"{form.title}" shows {readable(name)}, which the server has to work out'
                        " from what is entered before, or from the time.",
                    )
                given[name] = markers.index(found[0])
            moves = [
                self._move(load_case(saved), markers, item, task, unknown, answers)
                for answers in product(*task.answers)
            ]
            yield Offer(place, task.index, given, list(task.deciding), moves)

    def _move(
        self,
        case: Case,
        markers: list[str],
        item: Item,
        task: _Task,
        unknown: Values,
        answers: tuple[tuple[str, str], ...],
    ) -> Move:
        self._moves += 1
        if self._moves > MOST_MOVES:
            raise Refusal(Cause.CONFLICT, "It can be done in too many ways to prepare them all.")
        new = {f"{self._prefix}t{next(self._serials)}t": name for name in task.typed}
        outputs = task.outputs | {name: f"<{name}>{one}</{name}>" for one, name in new.items()}
        outputs |= {name: unknown[name] for name in task.passed_on}
        outputs |= {name: one[1] for name, one in zip(task.deciding.values(), answers, strict=True)}
        gateway = self._spec.parameters_of(self._spec.task(item.net, item.task))
        ordered = {name: outputs[name] for name in gateway.outputs if outputs.get(name)}
        texts = [text for text, _ in answers]
        try:
            done = commands.CompleteItem(item.id, join_values(gateway.id, ordered), start=True)
            self._apply(case, done)
        except Refusal as refusal:
            return Move(texts, 0, [], translated(refusal.message))
        number, kept = self._state_of(case)
        return Move(texts, number, [new.get(one) or markers.index(one) for one in kept])

    def _task(self, item: Item, inputs: Values, unknown: Values) -> _Task:
        known = {name: text for name, text in inputs.items() if name not in unknown}
        key = (item.net, item.task, item.draft, tuple(known.items()), tuple(unknown))
        if key not in self._tasks:
            self._tasks[key] = self._new_task(item, known, unknown)
        return self._tasks[key]

    def _new_task(self, item: Item, known: Values, unknown: Values) -> _Task:
        spec = self._spec
        task = spec.task(item.net, item.task)
        gateway = spec.gateways[task.decomposition]
        # A form would ask for an output that has no value to pass on.
        passed_on = {
            name: output
            for name, output in gateway.outputs.items()
            if name in unknown and may_be_passed_on(gateway, output)
        }
        samples = split_values(sample_document(spec, passed_on, gateway.id))[1]

        def form_with(submission: Submission | None, draft: Fields | None = None) -> Form:
            data = join_values(gateway.id, known | samples)
            inputs, outputs = gateway.inputs, gateway.outputs
            return Form(spec, gateway, inputs, outputs, data, self._context, submission, draft)

        def answers_to(question: Question) -> Iterator[tuple[str, str]]:
            control = next((one.control for one in question.slot.entries.values()), None)
            if control is None or control.kind not in ("checkbox", "select"):
                raise Refusal(
                    Cause.CONFLICT,
                    f"What follows {label(task)} depends on {question.slot.label}. A phone can"
                    " follow only a yes or no, or a choice from a list.",
                )
            for text, _ in control.options:
                if text or (control.kind == "select" and not control.required):
                    sent = form_with(Submission({control.key: text}))
                    yield text, split_values(sent.document)[1].get(question.variable.name, "")

        for question in form_with(None).questions if samples else ():
            samples.pop(question.variable.name, None)
        form = form_with(None, portal_draft(item))
        asked = {one.variable.name: one for one in form.questions}
        deciding = {
            name: one
            for name, one in asked.items()
            if Declared(gateway.id, name) in self._traced.deciding
        }
        made = _Task(
            len(self._forms),
            [name for name in asked if name not in deciding],
            [name for name in passed_on if name not in asked],
            split_values(form.document)[1],
            {one.slot.key: name for name, one in deciding.items()},
            [list(answers_to(one)) for one in deciding.values()],
        )
        self._forms.append(render(task, gateway, form))
        self._characters += len(self._forms[-1].html)
        if self._characters > _FORMS_CHARACTERS:
            raise Refusal(Cause.CONFLICT, "Its forms are too large for a phone.")
        return made
