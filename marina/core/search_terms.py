"""The terms by which a case is found, and the terms that a search asks for.

A term is a text: a word with the path at which it stands, or a path with a value. Terms sort as
their words and values do, so a word's beginning and a comparison are both a range of terms.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from marina.core.documents import Element, local_name
from marina.core.refusals import invalid_input

MOST_TERMS = 5000  # of one case
MOST_VALUES = 20_000  # that are read of one case
MOST_CRITERIA = 12  # of one search
WORD_LENGTH = 40
VALUE_LENGTH = 100
_TEXT_LENGTH = 100_000  # of a value, in which words are looked for
_PATH_LENGTH = 200
_SHORT = 64

_WORD, _VALUE, _NUMBER, _TEXT, _HIGHEST = "w", "v", "n", "t", "\U0010ffff"
_WORDS = re.compile(r"[^\W_]+")
_ACCENTS = re.compile("[\u0300-\u036f\u00ad]")
# Unicode does not take these apart.
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?")
# Amounts and dates as people write them, which as text would sort wrongly.
_LOCAL_FORM = re.compile(
    r"[+-]?[0-9]+(?:[., ][0-9]+)+|[€$£] ?[+-]?[0-9].*|[+-]?[0-9][0-9., ]*[€$£%]"
    r"|(?![0-9]{4}-[0-9]{2}-[0-9]{2})[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[a-z]{3,9})[-/. ][0-9]{1,4}"
    r"(?:[ t].*)?",
    re.IGNORECASE,
)
_MAYBE_THOUSANDS = re.compile(r'[<>=]\s*"?([+-]?[1-9][0-9]{0,2})\.([0-9]{3})"?$')
_NAME = r"[^\W\d][\w.-]*"
_COMPARISON = re.compile(rf"\s*({_NAME})\s*(<=|>=|!=|==?|<|>)(?![<>=])(.*)", re.DOTALL)
_TYPED_VALUE = r'"[^"]*"|[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{1,2}[:.][0-9]\S*|\S*'
_TYPED_COMPARISON = re.compile(rf"(?<!\S){_NAME}\s*(?:<=|>=|!=|==?|<|>)\s*(?:{_TYPED_VALUE})")
_FURTHER_COMPARISON = re.compile(rf"[\s,;&]{_NAME}\s*(?:[<>]|!?=)")
_AMONG_WORDS = re.compile(r"[^\W\d]\s*[<>]=?\s*[0-9]|\w\s*[!<>]?=+\s*[^\s=]")
_OTHER_SIGNS = re.compile("[≤≥≠]")
_REVERSED = str.maketrans("0123456789", "9876543210")
_UNSTORABLE = re.compile(f"[\0-\x1f\ud800-\udfff{_HIGHEST}]")

Range = tuple[str, str]  # from, and before
Criterion = tuple[Range, ...]  # a case meets it if it has a term in one of these


class Comparison(Struct, frozen=True):
    path: str  # a variable or a part of one, as it was written
    operator: str
    written: str  # the value
    is_number: bool
    criterion: Criterion

    @property
    def is_bound(self) -> bool:
        return self.operator[0] in "<>"


class Content(Struct, frozen=True):
    """What a search asks of a case's reference and data: all of these criteria."""

    criteria: tuple[Criterion, ...] = ()
    words: tuple[Criterion, ...] = ()  # the criteria come from these, and from the comparisons
    comparisons: tuple[Comparison, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.criteria)


NO_CONTENT = Content()


def fold(text: str) -> str:
    """Returns the text without capitals and accents."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return _ACCENTS.sub("", apart).translate(_PLAIN_LETTERS)


def terms_of(reference: str, variables: Iterable[Element]) -> set[str]:
    """Returns a case's terms. Past the limit, the longest values lose theirs first."""
    terms = set(_words(fold(reference)))
    values = islice(_values(variables, ""), MOST_VALUES)
    for path, text in sorted(values, key=lambda value: len(value[1])):
        own = (_short_terms if len(path) + len(text) <= _SHORT else _terms)(path, text)
        if len(terms) + len(own) <= MOST_TERMS:
            terms.update(own)
            continue
        for term in own:
            if len(terms) >= MOST_TERMS:
                return terms
            terms.add(term)
    return terms


def _terms(path: str, text: str) -> Sequence[str]:
    folded = fold(text[:_TEXT_LENGTH].strip())
    start, mark = _start_of(path.replace("/", ".")), path_mark(path)[:_PATH_LENGTH]
    return [start + _sortable(folded), *_words(folded, mark)]


_short_terms = lru_cache(2048)(_terms)  # such as towns, dates and choices, which cases share


def path_mark(path: str) -> str:
    """The text that is in the term of each word at or below a path such as `applicant/name`.

    It begins with a space, and the words of a reference have none.
    """
    return f" {path}/"


def _values(elements: Iterable[Element], above: str) -> Iterator[tuple[str, str]]:
    """Yields the path and text of each element that has text, at any depth."""
    for element in elements:
        path = above + local_name(element)
        if (text := element.text) and not text.isspace():
            yield path, text
        if len(element):
            yield from _values(element, f"{path}/")


def _words(folded: str, mark: str = "") -> list[str]:
    return [f"{_WORD}{word[:WORD_LENGTH]}{mark}" for word in _WORDS.findall(folded)]


def _start_of(path: str) -> str:
    return _VALUE + fold(path)[:_PATH_LENGTH] + " "


def _sortable(folded: str) -> str:
    """Encodes a value so that terms compare as numbers do, or else as text does."""
    if len(folded) > VALUE_LENGTH or not _DECIMAL.fullmatch(folded):
        return _TEXT + _UNSTORABLE.sub(" ", folded[:VALUE_LENGTH])
    if not (number := Decimal(folded)):
        return f"{_NUMBER}0"
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    size = f"{number.adjusted() + 5000}{digits}"
    return f"{_NUMBER}1{size}" if number > 0 else f"{_NUMBER}-{size.translate(_REVERSED)}~"


def parse_content(words: str = "", comparisons: Iterable[str] = ()) -> Content:
    """Reads the `q` and the `where` of a search."""
    if _AMONG_WORDS.search(words):
        problem = "Only words are searched for here, and no comparisons."
        raise invalid_input(f"{problem} Programs give a comparison as the filter where.", "q")
    if _OTHER_SIGNS.search(words):
        raise invalid_input("Write a comparison with <=, >= or !=.", "q")
    criteria: list[Criterion] = [((one, one + _HIGHEST),) for one in _words(fold(words))]
    if words.strip() and not criteria:
        raise invalid_input("Search for at least one letter or digit.", "q")
    content = content_of(criteria, [_compared(one) for one in comparisons if one])
    if max(len(content.criteria), len(content.comparisons)) > MOST_CRITERIA:
        raise invalid_input(
            f"A search may have {MOST_CRITERIA} words and comparisons at most.", "q"
        )
    return content


def content_of(words: Sequence[Criterion], comparisons: list[Comparison]) -> Content:
    criteria = dict.fromkeys([*words, *_joined(comparisons)])
    return Content(tuple(criteria), tuple(dict.fromkeys(words)), tuple(comparisons))


def _joined(comparisons: list[Comparison]) -> list[Criterion]:
    """Makes one range of a variable's bounds, each of which alone may fit most cases."""
    ranges: dict[tuple[str, bool], Range] = {}
    for one in comparisons:
        if one.is_bound:
            [(start, end)], bounded = one.criterion, (fold(one.path), one.is_number)
            lowest, highest = ranges.get(bounded, (start, end))
            ranges[bounded] = max(start, lowest), min(end, highest)
    others = (one.criterion for one in comparisons if not one.is_bound)
    return [*((one,) for one in ranges.values()), *others]


def parse_typed(text: str) -> Content:
    """Reads a search box, in which words and comparisons stand together."""
    comparisons = _TYPED_COMPARISON.findall(text)
    for found in filter(None, map(_MAYBE_THOUSANDS.search, comparisons)):
        whole, rest = found.groups()
        problem = f"{whole}.{rest} could be two numbers. Write {whole}{rest} or {whole}.{rest}0."
        raise invalid_input(problem, "where")
    return parse_content(_TYPED_COMPARISON.sub(" ", text), comparisons)


def _compared(comparison: str) -> Comparison:
    parts = _COMPARISON.fullmatch(comparison)
    if not parts or not (written := parts[3].strip().strip('"').strip()):
        problem = f'"{comparison.strip()[:60]}" is not a comparison such as cost>1000 or city=Ede.'
        raise invalid_input(problem, "where")
    if not parts[3].strip().startswith('"') and _FURTHER_COMPARISON.search(written):
        problem = "Give each comparison a `where` of its own, or put the value in double quotes."
        raise invalid_input(problem, "where")
    found = comparison_of(parts[1], parts[2], written)
    if found.is_bound and not found.is_number and _LOCAL_FORM.fullmatch(written):
        problem = f'Write "{written[:60]}" as a number such as 1250.5, or a date as 2030-12-31.'
        raise invalid_input(problem, "where")
    return found


def comparison_of(path: str, operator: str, written: str, is_period: bool = False) -> Comparison:
    """A period, such as a month or a day, equals every value that begins with it."""
    start, value = _start_of(path), _sortable(fold(written))
    kind = value[:1]
    first, last = start + kind, start + kind + _HIGHEST
    equal, above = start + value, start + value + (_HIGHEST if is_period else "\x01")
    criterion = {
        "<": ((first, equal),),
        "<=": ((first, above),),
        ">": ((above, last),),
        ">=": ((equal, last),),
        "!=": ((start, equal), (above, start + _HIGHEST)),
    }.get(operator, ((equal, above),))
    return Comparison(path, operator, written, kind == _NUMBER, criterion)
