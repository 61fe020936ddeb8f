"""The form encoding in which calls arrive."""

import re
from urllib.parse import unquote_to_bytes

from yarl import query_to_pairs

from marina.core.refusals import Cause, Refusal

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,24}")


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
    try:
        form = Form(query_to_pairs(encoded.decode()))
        text = "".join(form.values())
        if "\ufffd" in text:  # the caller's own, or the parser's for bytes that are not UTF-8
            unquote_to_bytes(encoded).decode()
    except UnicodeDecodeError:
        message = "The request must be a form whose text is encoded as UTF-8."
        raise Refusal(Cause.INVALID, message) from None
    if "\0" in text:
        raise Refusal(Cause.INVALID, "A field holds the character NUL, which XML does not allow.")
    return form
