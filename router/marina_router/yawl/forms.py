"""The form encoding in which calls arrive and announcements leave."""

import re
from urllib.parse import quote

from fast_query_parsers import parse_query_string

from marina.core.refusals import Cause, Refusal

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,24}")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


class Form(dict[str, str]):
    def __missing__(self, name: str) -> str:
        raise Refusal(Cause.INVALID, f"The field {name} is missing.")

    def flag(self, name: str) -> bool:
        return self.get(name, "").lower() == "true"

    def number(self, name: str) -> int:
        if not _WHOLE_NUMBER.fullmatch(text := self[name].strip()):
            raise Refusal(
                Cause.INVALID, f'The field {name} must be a whole number, but is "{text[:40]}".'
            )
        return int(text)


def decode(encoded: bytes) -> Form:
    form = Form(parse_query_string(encoded, "&"))
    # The parser gives up on bytes that are not UTF-8, and leaves such a field unsplit.
    if "=" in "".join(form) or (not form and encoded.strip(b"&")):
        raise Refusal(Cause.INVALID, "The request must be a form whose text is encoded as UTF-8.")
    if "\0" in "".join(form.values()):
        raise Refusal(Cause.INVALID, "A field holds the character NUL, which XML does not allow.")
    return form


def encode(value: str) -> str:
    """Escapes all that means something to a form parser. Escaping `<` too costs 20 times more."""
    value = (
        value.replace("%", "%25")
        .replace("&", "%26")
        .replace("+", "%2B")
        .replace("=", "%3D")
        .replace(";", "%3B")
        .replace("\n", "%0A")
        .replace("\r", "%0D")
        .replace(" ", "+")
    )
    return value if value.isascii() else _NOT_ASCII.sub(lambda run: quote(run[0]), value)
