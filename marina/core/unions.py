"""Makes the unions that msgspec needs to decode tagged structs."""

from functools import reduce
from operator import or_
from typing import Any


def union_below(base: type) -> Any:
    """The union of the classes below `base` that have no subclasses themselves."""
    below: list[type] = base.__subclasses__()
    return reduce(or_, map(union_below, below)) if below else base
