"""Converts values as a trip through the JSON API would."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from marina.client.calls import encode
from marina.core.json_text import parse_json
from marina.core.simulation.local_case import Data

decode = msgspec.json.Decoder(float_hook=Decimal).decode


def as_sent(values: Mapping[str, Any]) -> Data:
    """What a server reads when a client sends these values, such as dates and dataclasses."""
    sent: Data = parse_json(encode(values).decode())
    return sent


def as_received(values: Mapping[str, Any]) -> Data:
    """What a client reads when a server sends these values."""
    received: Data = decode(encode(values))
    return received
