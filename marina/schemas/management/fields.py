"""What the operator's operations share: pages, cursors and the types of fields."""

from datetime import datetime
from typing import Annotated, Generic

from msgspec import Meta

from marina.schemas import fields
from marina.schemas.fields import Entry, Limit, Request, doc, matching

Moment = datetime | None


class Page(fields.Page[Entry], Generic[Entry], frozen=True):
    next: Annotated[str | None, doc("The same as `next_cursor`. Pass it as `cursor` or `after`.")]


Id = Annotated[int, Meta(ge=1, le=2**62)]
Line = Annotated[fields.Line, Meta(max_length=200)]
Words = Annotated[str, matching(r"[\x20-\x7e]{0,200}", "be at most 200 characters of ASCII")]
_AfterId = Annotated[int, Meta(ge=0, le=2**62)]


class ByName(Request, frozen=True):
    after: Words = ""
    limit: Limit = 100
    cursor: Words = ""


class ById(Request, frozen=True):
    after: _AfterId = 0
    limit: Limit = 100
    cursor: _AfterId = 0
