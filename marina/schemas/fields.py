"""The base classes of requests and replies, and the field types that they share."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, get_args

from msgspec import Meta, Struct

Entry = TypeVar("Entry")

MOST_IN_BATCH = 1000
LONGEST_WAIT_SECONDS = 60
DAY_SECONDS = 86_400
BATCH = Meta(max_length=MOST_IN_BATCH, extra={"batch": True})


def doc(description: str, *examples: object) -> Meta:
    """Describes a field in the OpenAPI document."""
    return Meta(description=description, examples=list(examples) or None)


def matching(pattern: str, rule: str) -> Meta:
    """Requires the whole text to match. `rule` completes the refusal's "Input should ..."."""
    return Meta(pattern=rf"^{pattern}$(?!\n)", extra={"rule": rule})


def one_of(literal: object) -> Meta:
    """Documents the values of a reply's text. Clients accept others, from a later server."""
    return Meta(extra_json_schema={"enum": list(get_args(literal))})


class Request(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a caller sends. Its fields, in order, are the parameters of the client's method."""


class Record(Struct, frozen=True, omit_defaults=True):
    """What a server replies. A field is left out of the JSON while it has its default."""


class Listing(Record, Generic[Entry], frozen=True):
    items: list[Entry]


class Page(Listing[Entry], Generic[Entry], frozen=True):
    next_cursor: Annotated[str | None, doc("Null on the last page.")]


Data = dict[str, Any]  # a number with a fraction is a `Decimal`
Text = Annotated[str, matching(r"[^\x00]*", "not hold the character U+0000")]
Line = Annotated[str, matching(r"[^\x00-\x1f]*", "be one line, without control characters")]
Name = Annotated[Text, Meta(min_length=1, max_length=1000)]
Label = Annotated[Line, Meta(min_length=1, max_length=100)]
Time = Annotated[datetime, Meta(tz=True)]
Wait = Annotated[float, Meta(ge=0, le=LONGEST_WAIT_SECONDS)]
Limit = Annotated[int, Meta(ge=1, le=MOST_IN_BATCH)]

# For these, Python callers may pass more than JSON has. The client converts it.
if TYPE_CHECKING:
    Values = Any  # a dict or a dataclass, which may hold Decimals and dates
    CaseId = str | int
    File = bytes | str | PathLike[str]  # the content, or a path
    VersionMember = str
    Batch = Iterable[Entry]
    OneOrMore = str | Sequence[str] | Sequence[Entry]
else:
    Values = Data
    CaseId = Text
    File = Any
    VersionMember = Annotated[Any, Meta(extra_json_schema={"type": ["string", "number"]})]
    Batch = Annotated[list[Entry], BATCH]
    OneOrMore = list[Entry]

Words = Annotated[
    Text,
    Meta(max_length=1000),
    doc("Words, or their beginnings, that the case's reference and data must all have.", "jansen"),
]
Comparisons = Annotated[
    OneOrMore[Text], doc("Comparisons on the case's variables that must all hold.", ["cost>1000"])
]


class NoArguments(Request, frozen=True):
    if TYPE_CHECKING:  # without fields, mypy would take any arguments and lose the reply's type

        def __init__(self) -> None: ...


class Upload(Request, frozen=True):
    file: File


class Paging(Request, frozen=True):
    cursor: Annotated[
        str,
        matching("([0-9]{1,15}_-?[0-9]{1,15})?", "be the next_cursor of a page"),
        doc("The `next_cursor` of the page before, which was asked with the same filters."),
    ] = ""
    limit: Limit = 50
