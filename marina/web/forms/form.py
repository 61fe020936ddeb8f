"""The form for a set of variables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from marina.core.caching import cached
from marina.core.datatypes import check_value, shape_of
from marina.core.datatypes.shapes import Child
from marina.core.documents import join_values, parse, split_values
from marina.core.expressions import holds
from marina.core.hidden_variables import is_set
from marina.core.model import Decomposition, Query, Specification, Values, Variable
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.spreadsheets import number_readings
from marina.core.step_context import StepContext
from marina.web.forms import rules
from marina.web.forms.changes import Version, merged_fields, short
from marina.web.forms.controls import MEANT, Control
from marina.web.forms.display import DisplayValue, show
from marina.web.forms.from_xml import fields_from, xml_fields
from marina.web.forms.labels import label_of
from marina.web.forms.parts import Builder, Entry, Fields, Slot, TooLarge
from marina.web.forms.submission import PREFIX, Submission
from marina.web.forms.to_xml import Writer
from marina.web.languages import Verbatim
from marina.web.pages.formats import field_label
from marina.web.pages.merging import conflict, in_words
from marina.web.pages.unsent import typed_in

_ENTRIES_AT_FIRST = 2500
_MOST_ENTRIES = 4000
_QUESTION = re.compile(rf"{PREFIX}/[^/\[]+#")  # in what was seen, each has one such key
_VARIABLE = re.compile(rf"{PREFIX}/[^/\[#?!]+")  # how each of its fields' names begins
_GIVEN = "_given"  # in a draft: the values of the data that it was made from
_OTHER_QUESTIONS = (
    "This form has changed while you had it open, so nothing is saved yet."
    " Check it, and send it again."
)
_DROPPED_QUESTIONS = (
    "This form has changed while you had it open, so nothing is saved yet. The text below is for"
    " questions that are gone or renamed, and is not in the form. Copy in what you need."
)


@dataclass
class Question:
    variable: Variable
    slot: Slot


class Form:
    """Shows `inputs` and asks for `outputs`, beginning from the document `data`.

    Make it within `Sandbox.step`, or with a blocking `StepContext`, since it runs a model's
    queries and patterns.
    If the submission's action is `submit`, the answers are checked against their types.

    A `draft` changes only what its writer changed in the data, and a submission only what its
    user changed in the draft. So nobody's later change to another field is undone. If it asks
    other questions than its user has seen, as a new version of the model may, it is shown again.
    """

    def __init__(
        self,
        spec: Specification,
        owner: Decomposition,
        inputs: Mapping[str, Variable],
        outputs: Mapping[str, Variable],
        data: str | None,
        context: StepContext,
        submission: Submission | None = None,
        draft: Fields | None = None,
    ) -> None:
        self._spec, self._owner, self._context = spec, owner, context
        self._given = split_values(data)[1] if data else {}
        self._writer = Writer()
        self._values: Values = {}
        self._draft, self._drafted_from = draft, _drafted_from(draft or {})
        self._given_values: Fields = {}
        self._sent_values: Fields = {}
        self._merged_values: Fields = {}
        self._disputed: set[str] = set()
        self._conflicts: dict[str, str] = {}
        self._background = bool(submission and submission.background)
        self.fields: Fields = {}  # those of the draft and the submission, merged
        self.seen: Fields = {}  # what is stored, for the next submission to bring back
        self.focus = submission.focus if submission else ""
        self.shown: list[DisplayValue] = []
        self.questions: list[Question] = []
        self._hidden: list[str] = []  # keys, as those of questions
        self.refusal: Refusal | None = None  # what is wrong, where no field can say so
        for variable in sorted({**inputs, **outputs}.values(), key=lambda one: one.index):
            self._add(variable, variable.name in outputs, submission)
            context.pause()
        ordered = {name: self._values[name] for name in outputs if self._values.get(name)}
        self.document = join_values(owner.id, ordered)
        self.dropped_answers = self._find_dropped_answers()
        if self._conflicts:
            self.refusal = conflict(self._conflicts)
            for part in self._parts():
                if part.key in self._disputed and part.label in self._conflicts:
                    part.error = f"Changed elsewhere to {in_words(self._conflicts[part.label])}."
        outdated = submission and self._outdated(submission)
        self.refusal = outdated or self.refusal
        # It clashes with another save. Its user must then see that, and send it again.
        self.has_conflicts = bool(outdated or self._conflicts)
        if submission:
            for part in self._parts():
                part.error = submission.refused_files.get(part.key, part.error)
            if submission.action == "submit":
                self._check()

    @property
    def is_valid(self) -> bool:
        return not self.refusal and not self.errors

    @property
    def draft(self) -> Fields:
        given = msgspec.json.encode(self._given_values).decode()
        return self.fields | self.dropped_answers | {_GIVEN: given}

    def note_saved(self) -> None:
        """Records that `draft` was stored.

        A page that is not rendered anew knows only its own values.
        """
        self.seen = self._sent_values if self._background else self._merged_values

    @property
    def numbers_read(self) -> str:
        """Sentences that say how the numbers were read that could be misread, for a notice."""
        controls = (part for part in self._parts() if isinstance(part, Control))
        typed = (one for one in controls if one.value != self._given_values.get(one.key))
        return "".join(
            f" {one.label} was read as {one.understood}." for one in typed if one.understood
        )

    @property
    def errors(self) -> list[Control | Entry]:
        return [part for part in self._parts() if part.error]

    @property
    def attachments(self) -> set[str]:
        """The ids of the files that its fields name."""
        entries = (part for part in self._parts() if isinstance(part, Entry))
        return {entry.attachment[0] for entry in entries if entry.attachment} - {""}

    def show_error(self, refusal: Refusal) -> None:
        """Show why the form's document was refused."""
        placed = [self._writer.show_error(fault) for fault in refusal.faults]
        if not placed or not all(placed):
            self.refusal = refusal

    def _find_dropped_answers(self) -> Fields:
        """Finds what was typed for questions that a new version of the model has dropped."""
        keys = {*self._hidden, *(question.slot.key for question in self.questions)}
        given = self._drafted_from or {}
        return {
            name: text
            for name, text in typed_in((self._draft or {}).items())
            if (key := _VARIABLE.match(name)) and key[0] not in keys
            if short(text.replace("\r\n", "\n")) != given.get(name)
        }

    def _outdated(self, submission: Submission) -> Refusal | None:
        """Refuses a submission that lacks a question, or has typed text for one that is gone."""
        if not (seen := submission.seen):
            return None
        asked = [question.slot.key for question in self.questions]
        before = (key[:-1] for key in seen if _QUESTION.fullmatch(key))
        gone = [key for key in before if key not in asked]
        dropped = tuple(
            Fault(Verbatim(f"{field_label(name)}: {text}"))
            for name, text in typed_in(submission.fields.items())
            if any(_belongs(name, key) for key in gone)
            if name in self.dropped_answers or short(text) != seen.get(name)
        )
        if dropped:
            return Refusal(Cause.CONFLICT, _DROPPED_QUESTIONS, dropped)
        if any(_is_unseen(key, submission) for key in asked):
            return Refusal(Cause.CONFLICT, _OTHER_QUESTIONS)
        return None

    def _add(self, variable: Variable, is_output: bool, submission: Submission | None) -> None:
        name, value = variable.name, self._start_value(variable)
        if hidden := self._is_hidden(variable):
            self._hidden.append(f"{PREFIX}/{name}")
        if is_output and (hidden or is_set(variable, "readOnly") or self._is_read_only()):
            unasked = self._unasked(variable, value)
            # An output that nothing else can supply has to be asked for after all.
            is_output, self._values[name] = unasked is None, unasked or ""
            value = unasked or value
        if not is_output:
            self.shown += [] if hidden else [show(self._spec, variable, value)]
            return
        slot = self._slot(variable, value, submission)
        for entry in slot.entries.values():
            rules.decorate(entry, variable)
        if submission and submission.action == "submit":
            self._trim_refused(variable, slot)
        self.questions.append(Question(variable, slot))
        written = self._writer.slot(slot)
        self._values[name] = written
        if variable.default_value and written == f"<{name}></{name}>":
            self._values[name] = f"<{name}>{variable.default_value}</{name}>"

    def _trim_refused(self, variable: Variable, slot: Slot) -> None:
        """Takes the spaces from around each text that its type refuses as it was typed.

        Nobody sees those, and a phone's keyboard adds one by itself.
        """
        controls = (part for part in _parts_of([slot]) if isinstance(part, Control))
        padded = [one for one in controls if one.value != one.value.strip() and not one.is_xml]
        if not any(one.shape.patterns or one.shape.facets for one in padded):
            return
        writer = Writer()
        try:
            if written := writer.slot(slot):
                check_value(self._spec, variable, written, self._context)
        except Refusal as refusal:
            refused = [writer.part_at(fault.field) for fault in refusal.faults]
            for control in padded:
                if any(control is part for part in refused):
                    control.text = control.text.strip()

    def _start_value(self, variable: Variable) -> str | None:
        name, given = variable.name, self._given.get(variable.name)
        if given and ((element := parse(given)).text or len(element)):
            return given
        fragment = variable.default_value or variable.initial_value
        return f"<{name}>{fragment}</{name}>" if fragment else None

    def _is_read_only(self) -> bool:
        return self._owner.attributes.get("readOnly") == "true"

    def _is_hidden(self, variable: Variable) -> bool:
        if is_set(variable, "hide") or is_set(variable, "blackout"):
            return True
        if condition := variable.attributes.get("hideIf"):
            query = _query(self._spec, condition)
            with suppress(Refusal):
                return holds(query, self._owner.id, self._given, self._context)
        return False

    def _unasked(self, variable: Variable, value: str | None) -> str | None:
        name = variable.name
        if not value and variable.optional:
            return ""
        blanks = [f"<{name}>{blank}</{name}>" for blank in ("", "false", "0")]
        for candidate in [value] if value else blanks:
            with suppress(Refusal):
                check_value(self._spec, variable, candidate, self._context)
                return candidate
        return None

    def _slot(self, variable: Variable, value: str | None, submission: Submission | None) -> Slot:
        shape, key = shape_of(self._spec, variable), f"{PREFIX}/{variable.name}"
        child = Child(name=variable.name, shape=shape, minimum=int(not variable.optional))

        def build(fields: Fields, most: int = _MOST_ENTRIES) -> Version:
            own = {name: text for name, text in fields.items() if _belongs(name, key)}
            return Version(own, Builder(own, most).slot(child, key, label_of(variable)))

        element = parse(value or "<blank/>")
        try:
            fields = fields_from(shape, element, key) if value else {}
            given = build(with_decimal_points(fields), _ENTRIES_AT_FIRST)
        except TooLarge:
            given = build(xml_fields(element, key))
        stored, disputed = given, set[str]()
        if self._draft is not None:
            stored = build(self._draft)
            if self._drafted_from is not None:
                fields, disputed = merged_fields(self._drafted_from, stored, given)
                stored = build(fields)
        # Where draft and data disagree, the form shows the draft's value and names the data's.
        # Its user has then seen the latter, and may overrule it.
        stored_values = stored.values | {k: given.values[k] for k in disputed if k in given.values}
        merged, conflicts = stored, given.told(disputed)
        if submission and not _is_unseen(key, submission):
            merged = sent = build(submission.fields)
            self._sent_values |= sent.values
            seen = submission.seen
            disputed = {
                k for k in disputed if seen and seen.get(k) != given.values.get(k, seen.get(k))
            }
            conflicts = given.told(disputed)
            if seen is not None:
                stored.values = stored_values
                fields, clashing = merged_fields(seen, sent, stored)
                merged = sent if fields == sent.fields else build(fields)
                conflicts = stored.told(clashing) | conflicts
                disputed |= clashing
        self._given_values |= given.values
        self._merged_values |= merged.values
        self._disputed |= disputed
        self._conflicts |= conflicts
        self.fields |= merged.fields
        self.seen |= stored_values
        return merged.slot

    def _check(self) -> None:
        for control in self._writer.controls:
            if control.choices:
                either = " or ".join(label for _, label in control.choices)
                control.error = f"{control.text.strip()} could be {either}. Choose which you mean."
        for entry in self._writer.missing_files:
            entry.error = entry.error or "Choose a file."
        for question in self.questions:
            try:
                if value := self._values[question.variable.name]:
                    check_value(self._spec, question.variable, value, self._context)
            except Refusal as refusal:
                self.show_error(refusal)
            for entry in question.slot.entries.values():
                rules.enforce(entry, question.variable)

    def _parts(self) -> Iterator[Control | Entry]:
        return _parts_of([question.slot for question in self.questions])


def _parts_of(slots: list[Slot]) -> Iterator[Control | Entry]:
    for slot in slots:
        for entry in slot.entries.values():
            yield from filter(None, (entry, entry.control, *entry.attributes.values()))
            yield from _parts_of(entry.slots)


def with_decimal_points(fields: Fields) -> Fields:
    """Reads ambiguous numbers such as `1.250` as decimals, where nobody can be asked."""
    doubtful = (key for key, text in fields.items() if len(number_readings(text.strip())) > 1)
    return {key + MEANT: fields[key].strip() for key in doubtful if "." in fields[key]} | fields


def _belongs(name: str, key: str) -> bool:
    return name.startswith(key) and name[len(key) :][:1] in "/[#?!"


def _is_unseen(key: str, submission: Submission) -> bool:
    """Whether the page that was sent did not have this question."""
    if not submission.seen or f"{key}#" in submission.seen:
        return False
    return not any(_belongs(name, key) for name in submission.fields)


def _drafted_from(draft: Fields) -> Fields | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(draft.get(_GIVEN, ""), type=Fields)
    return None


@cached
def _query(spec: Specification, text: str) -> Query:
    """Caches one `Query` for each text, so that it is compiled once."""
    return Query(text)
