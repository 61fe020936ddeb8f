"""JSON in which a decimal stays exactly what it was."""

import json
from decimal import Decimal
from typing import Any

import msgspec

from marina.core.json_text import refuse_repeated_keys
from marina.core.limits import XML_DEPTH
from marina.core.refusals import Cause, Refusal

_decode = msgspec.json.Decoder(float_hook=Decimal).decode

encode = msgspec.json.Encoder(decimal_format="number").encode


def decode(body: bytes) -> Any:
    try:
        text = body.decode(json.detect_encoding(body))
        parsed = _decode(text)
        refuse_repeated_keys(text, parsed)
    except UnicodeDecodeError:
        raise Refusal(Cause.INVALID, "The body must be JSON in UTF-8.") from None
    except (msgspec.DecodeError, ArithmeticError) as error:
        raise Refusal(Cause.INVALID, f"The body must be JSON. {error}") from None
    except RecursionError:
        raise Refusal(Cause.LIMIT, f"The body is nested over {XML_DEPTH} levels deep.") from None
    return parsed
