"""The languages of pages and of mail to staff. English is the source, and has no catalogue.

A catalogue is `CODE.po` in this folder. Its entries have these contexts:

- none: marked with `_()` or `{% trans %}`, or with `N_()` where it is translated later.
- `count`: a noun after a number, for the filter `counted`.
- `script`: marked with `gettext()` in a page's script.
- `message`: worded in English by code that also serves the API, and put through `translated`.
"""

import re
from contextvars import ContextVar
from functools import cache
from importlib.resources import files

from babel.messages.pofile import read_po
from babel.numbers import get_decimal_symbol, get_group_symbol

ENGLISH = "en"
LANGUAGES = {ENGLISH: "English", "nl": "Nederlands"}

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_SENTENCE_END = re.compile(r"(?<=\.) ")
_LONGEST_MESSAGE = 500  # these two bound the time that matching takes
_MOST_SENTENCES = 12
_language = ContextVar("language", default=ENGLISH)


class Verbatim(str):
    """A user's text that stands where a message could. It is never translated."""


class _Catalogue:
    def __init__(self, code: str) -> None:
        with (files(__name__) / f"{code}.po").open("rb") as file:
            entries = [one for one in read_po(file) if one.id and one.string]
        self.texts: dict[str | None, dict[str, str]] = {}
        for one in entries:
            self.texts.setdefault(one.context, {})[str(one.id)] = str(one.string)
        self.separators = str.maketrans(".,", get_decimal_symbol(code) + get_group_symbol(code))
        messages = self.texts["message"]
        self._whole = self.texts[None] | messages
        # The message with the most fixed text is the most specific, and is tried first.
        with_values = sorted(
            filter(_PLACEHOLDER.search, messages), key=lambda one: -len(_PLACEHOLDER.sub("", one))
        )
        self._patterns = [(_pattern(one), messages[one]) for one in with_values]

    def message(self, text: str) -> str | None:
        if text in self._whole:
            return self._whole[text]
        for pattern, translation in self._patterns:
            if found := pattern.fullmatch(text):
                values = {name: self._value(name, one) for name, one in found.groupdict().items()}
                if None not in values.values():
                    return translation % values
        return None

    def sentences(self, sentences: list[str]) -> list[str]:
        """Translates each run of sentences that is a message, and keeps the others."""
        if not sentences:
            return []
        for count in range(1, len(sentences) + 1):
            if found := self.message(" ".join(sentences[:count])):
                return [found, *self.sentences(sentences[count:])]
        return [sentences[0], *self.sentences(sentences[1:])]

    def _value(self, name: str, value: str) -> str | None:
        if name.endswith("_words"):
            return self.message(value)
        return value.translate(self.separators) if name.endswith("_number") else value


def _pattern(message: str) -> re.Pattern[str]:
    parts = enumerate(_PLACEHOLDER.split(message))
    return re.compile("".join(f"(?P<{one}>.+?)" if n % 2 else re.escape(one) for n, one in parts))


_catalogue = cache(_Catalogue)


def use_language(code: str) -> None:
    """Sets the language for the rest of this asyncio task."""
    _language.set(code if code in LANGUAGES else ENGLISH)


def language() -> str:
    return _language.get()


def texts(context: str | None) -> dict[str, str]:
    code = _language.get()
    return {} if code == ENGLISH else _catalogue(code).texts[context]


def gettext(text: str) -> str:
    code = _language.get()
    return text if code == ENGLISH else _catalogue(code).texts[None].get(text, text)


def pgettext(context: str, text: str) -> str:
    return texts(context).get(text, text)


def ngettext(singular: str, plural: str, count: int) -> str:
    return gettext(singular if count == 1 else plural)


def N_(text: str) -> str:
    """Marks a text that is given to `gettext` later."""
    return text


def translated(text: str) -> str:
    """Translates a finished English message, such as a refusal's. What is unknown stays English.

    The values in it stay as they are. Only a placeholder whose name ends in `_words` must be a
    message in its turn, and one that ends in `_number` gets the language's separators.
    """
    code = _language.get()
    if code == ENGLISH or not text or isinstance(text, Verbatim) or len(text) > _LONGEST_MESSAGE:
        return text
    return " ".join(_catalogue(code).sentences(_SENTENCE_END.split(text, _MOST_SENTENCES)))


def local_number(text: str) -> str:
    """Turns a number such as `1,250.5` into the language's form, such as `1.250,5`."""
    code = _language.get()
    return text if code == ENGLISH else text.translate(_catalogue(code).separators)
