"""Takes secrets out of what a server answers, in the encodings in which servers repeat them."""

import base64
import html
import json
import re
from collections.abc import Collection, Iterator
from urllib.parse import quote, quote_plus, unquote, unquote_plus

REDACTED = "[secret]"
SHORTEST = 8  # a shorter text may be there by chance, and replacing it would falsify the answer
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_LAYERS = 3
# What the JSON writers of .NET, Go and Gson escape beyond need.
_MORE_ESCAPES = [
    {ord(one): f"\\u{ord(one):04{case}}" for one in characters}
    for characters, case in (("<>&'+", "X"), ("<>&", "x"), ("<>&'=", "x"))
]


class Unredactable(Exception):
    """The text holds a secret in a way that cannot be replaced."""


def redact(text: str, values: Collection[str]) -> str:
    """Replaces the values. Raises `Unredactable` if decoding the rest would still give one."""
    forms = {form for value in values if len(value) >= SHORTEST for form in _forms(value)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, REDACTED)
    if any(value in decoded for decoded in _decodings(text) for value in values):
        raise Unredactable
    return text


def _forms(value: str) -> Iterator[str]:
    last = re.split(r"[\s:]", value)[-1]  # of "Bearer TOKEN" or "user:password"
    for text in {value, last} if len(last) >= SHORTEST else {value}:
        quoted = [quote(text), quote(text, safe=""), quote_plus(text)]
        quoted += [re.sub("%..", lambda found: found[0].lower(), one) for one in quoted]
        for encoded in {text, *quoted, *_base64(text)}:
            yield from (encoded, html.escape(encoded), html.escape(encoded, quote=False))
            for ascii_only in (True, False):
                in_json = json.dumps(encoded, ensure_ascii=ascii_only)[1:-1]
                # Twice, for a JSON body that is repeated as a text within JSON.
                yield from (in_json, in_json.replace("/", "\\/"), json.dumps(in_json)[1:-1])
                yield from map(in_json.translate, _MORE_ESCAPES)
        yield from (text.encode().hex(), text.encode().hex().upper())


def _base64(text: str) -> Iterator[str]:
    """The characters that depend only on the text, wherever it stands in what was encoded."""
    data = text.encode()
    for offset in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            whole = encode(bytes(offset) + data).decode()
            yield whole[(offset * 8 + 5) // 6 : (offset + len(data)) * 8 // 6]


def _decodings(text: str) -> Iterator[str]:
    yield text
    for _ in range(_LAYERS):
        unescaped = html.unescape(_JSON_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text))
        if (decoded := unquote(unescaped)) == text:
            return
        yield from (unescaped, decoded, unquote_plus(unescaped))
        text = decoded
