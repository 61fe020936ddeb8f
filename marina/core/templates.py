"""Fills the templates of mail, letters and public statuses. A template only names values."""

import re
from collections.abc import Callable, Iterator, Mapping

from marina.core.datatypes import shape_of
from marina.core.datatypes.shapes import Complex
from marina.core.documents import Element, local_name, parse
from marina.core.model import Specification, Values, Variable
from marina.core.refusals import Cause, Refusal

MOST_CHARACTERS = 100_000
BUILT_IN = ("case.number", "case.reference", "today")


def _within_braces(levels: int) -> str:
    """Makes a pattern for a pair of braces, with at most this many levels in all."""
    inner = f"|{_within_braces(levels - 1)}" if levels > 1 else ""
    return rf"\{{(?>[^{{}}]{inner})*+\}}"


_INNER = _within_braces(3)  # what a choice may hold: two more levels of choices, and their values
BRACES = re.compile(rf"\{{\{{|\}}\}}|\{{((?>[^{{}}]|{_INNER})*+)\}}")
_PLACEHOLDER = re.compile(
    rf"\s*([\w-]+(?:\.[\w-]+)*)\s*(?:\?((?>[^|{{]|{_INNER})*+)\|(.*))?", re.DOTALL
)
_FALSE = re.compile(r"|false|[+-]?(?:0++\.?0*+|\.0++)(?:[eE][+-]?[0-9]++)?")
_ADVICE = "Write {name}, {record.field} or {flag ? if true | if false}, and {{ or }} for a brace."


def _parsed(placeholder: str) -> re.Match[str]:
    if found := _PLACEHOLDER.fullmatch(placeholder):
        return found
    raise Refusal(Cause.INVALID, f'"{{{placeholder[:60]}}}" is not a placeholder. {_ADVICE}')


def paths_in(template: str) -> Iterator[str]:
    """Yields the dotted names that a template takes from variables."""
    if stray := re.search("[{}].{0,40}", BRACES.sub("…", template)):
        problem = (
            f'The brace in "{stray[0]}" has no partner, or its choices lie more than three deep.'
        )
        raise Refusal(Cause.INVALID, f"{problem} {_ADVICE}")
    for piece in BRACES.finditer(template):
        if piece[1] is not None:
            path, *choices = _parsed(piece[1]).groups("")
            yield from () if path in BUILT_IN else (path,)
            yield from (inner for choice in choices for inner in paths_in(choice))


class Filler:
    """Fills templates from variables. What a value holds is never read as a template."""

    def __init__(self, values: Values, built_in: Mapping[str, str]) -> None:
        self._values = values
        self._texts = dict(built_in)
        self._room = MOST_CHARACTERS

    def fill(self, template: str, quote: Callable[[str], str] = str) -> str:
        """Each value goes through `quote`."""
        self._use(len(template))
        return BRACES.sub(lambda piece: self._replacement(piece, quote), self.choose(template))

    def choose(self, template: str) -> str:
        """Gives the template with each choice made, so that it can be split before it is filled."""
        return BRACES.sub(self._choice, template)

    def _choice(self, piece: re.Match[str]) -> str:
        if piece[1] is None:
            return piece[0]
        path, if_true, if_false = _parsed(piece[1]).groups()
        if if_true is None:
            return f"{{{path}}}"
        return self.choose((if_false if _FALSE.fullmatch(self._text(path)) else if_true).strip())

    def _use(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            message = f"The filled template has more than {MOST_CHARACTERS:,} characters."
            raise Refusal(Cause.LIMIT, message)

    def _replacement(self, piece: re.Match[str], quote: Callable[[str], str]) -> str:
        if piece[1] is None:
            return piece[0][0]
        self._use(len(text := self._text(piece[1])))
        return quote(text)

    def _text(self, path: str) -> str:
        if path not in self._texts:
            found = elements_at(self._values, path.split("."))
            self._texts[path] = "\n".join(line for element in found for line in _lines(element))
        return self._texts[path]


def _lines(element: Element) -> Iterator[str]:
    """A list or a record gives one line for each value in it."""
    return filter(None, (str(text).strip() for text in element.itertext()))


def elements_at(values: Values, path: list[str]) -> list[Element]:
    name, *steps = path
    elements = [parse(values[name])] if values.get(name) else []
    for step in steps:
        elements = [part for one in elements for part in one if local_name(part) == step]
    return elements


def path_exists(spec: Specification, variables: Mapping[str, Variable], path: list[str]) -> bool:
    if path[0] not in variables:
        return False
    shape = shape_of(spec, variables[path[0]])
    for step in path[1:]:
        if not isinstance(shape, Complex) or step not in shape.members:
            return isinstance(shape, Complex) and shape.form == "xml"
        shape = shape.members[step].child.shape
    return True
