"""Makes the public records of `marina.schemas.management` from stored rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec

from marina.core.times import as_datetime_or_none
from marina.schemas.fields import Entry, Record
from marina.schemas.management.fields import Moment, Page

Kind = TypeVar("Kind", bound=Record)

_fields = cache(msgspec.structs.fields)


def record_of(kind: type[Kind], row: object, **others: Any) -> Kind:
    """Takes each field from `others`, or else from the row's item or attribute of that name."""
    values = {}
    for field in _fields(kind):
        if field.name in others:
            value = others[field.name]
        else:
            value = row[field.name] if isinstance(row, Mapping) else getattr(row, field.name)
        if field.type == Moment:  # stored as milliseconds
            value = as_datetime_or_none(value)
        values[field.name] = int(value) if field.type is int else value  # a sum may be a Decimal
    return kind(**values)


def page_of(found: Sequence[Entry], limit: int, key: Callable[[Entry], object]) -> Page[Entry]:
    """Cuts a page from `found`, which holds one more than `limit` if there is a next one."""
    cursor = str(key(found[limit - 1])) if len(found) > limit else None
    return Page(list(found[:limit]), cursor, cursor)


def only_page(entries: list[Entry]) -> Page[Entry]:
    return Page(entries, None, None)
