"""Reads the JSON that people write: data, costs and choices."""

import json
from decimal import Decimal
from typing import Any

import msgspec

from marina.core.limits import XML_DEPTH
from marina.core.refusals import Cause, Refusal, invalid_input


def parse_json(text: str) -> Any:
    """Parses JSON. Unlike most parsers, it refuses a repeated key and rounds no number."""
    try:
        parsed = json.loads(
            text, parse_float=Decimal, parse_constant=str, object_pairs_hook=without_repeats
        )
        json.dumps(parsed, ensure_ascii=False, default=str).encode()
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        message = (
            f"This is not JSON: {error.msg.removesuffix(' at')} at {line}column {error.colno}."
        )
        raise invalid_input(message, line=error.lineno) from None
    except UnicodeEncodeError as error:
        half = ord(error.object[error.start])
        raise Refusal(Cause.INVALID, f"The JSON has half a character: U+{half:X}.") from None
    except (ValueError, ArithmeticError):
        raise Refusal(Cause.LIMIT, "A number in the JSON is too large.") from None
    except RecursionError:
        raise Refusal(Cause.LIMIT, f"The JSON is nested over {XML_DEPTH} levels deep.") from None
    return parsed


def refuse_repeated_keys(text: str, parsed: Any) -> None:
    """Refuses a repeated key in JSON that a faster parser, which keeps only the last, has read.

    Each member has one colon outside its strings, so a dropped one leaves fewer colons. The slow
    parser runs only if some are missing, or if an escape in the text may stand for one.
    """
    if text.count(":") != msgspec.json.encode(parsed).count(b":") or "\\u003" in text:
        json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=without_repeats)


def without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in members:
        if name in found:
            shown = name.encode(errors="replace").decode()
            raise Refusal(Cause.INVALID, f'"{shown}" is given more than once.')
        found[name] = value
    return found
