"""One value on a form: which control suits its type, and what the typed text means."""

import re
from dataclasses import dataclass

from marina.core.datatypes.builtin import SIMPLE_TYPES
from marina.core.datatypes.samples import sample_text
from marina.core.datatypes.shapes import Simple
from marina.core.datatypes.typed_numbers import is_number, readings_of, unambiguous_text
from marina.web.languages import gettext as _
from marina.web.languages import translated

_FREE_TEXT = ("string", "normalizedString", "token", "anySimpleType", "anyURI")
_DAY, _TIME = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(:\d\d)?"
# A browser's picker silently drops any other value, such as one with a time zone.
_PICKERS = {
    "date": ("date", re.compile(_DAY)),
    "time": ("time", re.compile(_TIME)),
    "dateTime": ("datetime-local", re.compile(f"{_DAY}T{_TIME}")),
}
BOUNDS = {
    "minInclusive": "at least {}",
    "minExclusive": "more than {}",
    "maxInclusive": "at most {}",
    "maxExclusive": "less than {}",
    "length": "exactly {} characters",
    "minLength": "{} or more characters",
    "maxLength": "up to {} characters",
    "fractionDigits": "up to {} decimals",
}
_WITHOUT_SECONDS = re.compile(r"(?:^|T)\d\d:\d\d$")
MEANT = "!"  # after a key: the field that says which of two readings of a number holds
_LONG_TEXT = 120
_EXAMPLE_LENGTH = 60


@dataclass(kw_only=True)
class Control:
    key: str
    label: str
    shape: Simple
    text: str
    optional: bool = False  # left out when blank
    mandatory: bool = False  # may not be blank, even where its type allows that
    fixed: bool = False
    multiline: bool = False
    is_xml: bool = False
    meant: str = ""
    advice: str = ""
    error: str = ""

    @property
    def kind(self) -> str:
        """The type of an `<input>`, or else `select` or `textarea`."""
        shape, text = self.shape, self.text
        if shape.kind == "boolean" and not self.optional:
            return "checkbox"
        if shape.kind == "boolean" or shape.enumeration:
            return "select"
        if self.multiline or self.is_xml or "\n" in text or len(text) > _LONG_TEXT:
            return "textarea"
        picker, fitting = _PICKERS.get(shape.base, ("text", None))
        return picker if fitting and (not text or fitting.fullmatch(text)) else "text"

    @property
    def options(self) -> list[tuple[str, str]]:
        if self.shape.kind == "boolean":
            return [("", ""), ("true", _("Yes")), ("false", _("No"))]
        return [(one, one) for one in dict.fromkeys(("", *self.shape.enumeration, self.value))]

    @property
    def required(self) -> bool:
        shape = self.shape
        least = shape.facets.get("minLength") or shape.facets.get("length") or "0"
        restricted = shape.enumeration or shape.patterns or shape.members or least != "0"
        needs_text = bool(restricted) or shape.base not in _FREE_TEXT
        needs_text &= "" not in shape.enumeration
        return self.kind != "checkbox" and (self.mandatory or (needs_text and not self.optional))

    @property
    def hint(self) -> str:
        shape, rules = self.shape, []
        if self.is_xml:
            rules.append("text or XML")
        elif shape.item:
            rules.append("separate the values with spaces")
        elif self.kind in ("text", "textarea"):
            if shape.kind == "text" and shape.base not in _FREE_TEXT:
                rules.append(SIMPLE_TYPES[shape.base][0])
            if self.example and not self.advice:
                rules.append(f"for example {self.example}")
        if not shape.item and not shape.enumeration:
            bounds = ((f, shape.facets[f]) for f in BOUNDS if f in shape.facets)
            rules += [BOUNDS[f].format(n) for f, n in bounds if (f, n) != ("minLength", "1")]
        said = ", ".join(map(translated, rules))
        return " · ".join(filter(None, (self.advice.strip(), said[:1].upper() + said[1:])))

    @property
    def example(self) -> str:
        """A value that fits the type's pattern, if it has one."""
        text = sample_text(self.shape) if len(self.shape.patterns) == 1 else ""
        return text if len(text) <= _EXAMPLE_LENGTH else ""

    @property
    def is_number(self) -> bool:
        return is_number(self.shape)

    @property
    def readings(self) -> list[str]:
        """The numbers that the text can be: two as long as its user has not said which."""
        found = readings_of(self.text, self.shape)
        return [self.meant] if self.meant in found else found

    @property
    def choices(self) -> list[tuple[str, str]]:
        """Value and label of each reading, if there are two."""
        return (
            [(one, unambiguous_text(one)) for one in self.readings]
            if len(self.readings) > 1
            else []
        )

    @property
    def understood(self) -> str:
        """The number that the text was read as, unless that is plain to see."""
        found = readings_of(self.text, self.shape)
        if found in ([], [self.text.strip()]) or self.choices:
            return ""
        return unambiguous_text(self.value)

    @property
    def value(self) -> str:
        """The text as XSD writes it."""
        shape, text = self.shape, self.text
        if shape.base == "string" or self.is_xml:
            return text
        text = text.strip()
        if shape.kind == "boolean":
            unticked = "" if self.optional else "false"
            return {"1": "true", "0": "false", "": unticked}.get(text, text)
        if len(readings := self.readings) == 1:
            return readings[0]
        if shape.base in ("time", "dateTime") and _WITHOUT_SECONDS.search(text):
            return f"{text}:00"
        return text
