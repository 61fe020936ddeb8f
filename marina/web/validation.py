"""Reads an operation's request from HTTP, and says all that is wrong with a bad one.

msgspec takes a regular request in one call. Only if it refuses is the request read member by
member, which accepts other spellings (2.0 for 2, "true" in a query) and collects every fault.
"""

import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from enum import EnumType
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin
from urllib.parse import parse_qsl

import msgspec

from marina.core.refusals import Cause, Refusal
from marina.schemas.errors import FieldError
from marina.schemas.fields import MOST_IN_BATCH, Request
from marina.schemas.operations import AnyOperation, Asked
from marina.web.json_encoding import decode
from marina.web.problems import PointedRefusal, json_pointer

Place = tuple[str | int, ...]
Fault = tuple[Place, str]

_MOST_FAULTS = 50
# A caller that pages through every list sends these to one that has a single page, too.
_PAGING = ("limit", "cursor")
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_TYPE_NAMES: dict[object, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    datetime: "a time with its zone, such as 2030-01-31T09:00:00Z",
}


def read_request(
    operation: AnyOperation,
    in_path: Mapping[str, str],
    query_string: bytes,
    body: bytes,
    text_in_body: bool = False,
) -> tuple[Any, Any]:
    """Gives the operation's request and its paging, if any.

    With `text_in_body`, text may stand for a number in the body, as it does in a query.
    """
    faults: list[Fault] = []
    members = _read_query(operation, query_string, faults) if query_string else {}
    parameters = {*in_path, *operation.in_query, *(place[0] for place, _ in faults)}
    paging = None
    if operation.paging:
        asked = {name: members.pop(name) for name in _fields(operation.paging) if name in members}
        paging = convert(asked, operation.paging, True, {*asked, *parameters}, faults)
    if operation.takes_file:
        members["file"] = body
    elif operation.in_body and body:
        given = decode(body)
        if not isinstance(given, dict | None):
            raise _refusal([((), "the body: Input should be an object.")], ())
        members, known = given or {}, ", ".join(operation.in_body)
        for name in [name for name in members if name not in operation.in_body]:
            del members[name]
            faults.append(((name,), f"{name[:100]} is not known here, only {known}."))
    members |= in_path
    from_text = text_in_body or not operation.in_body
    return convert(members, operation.request, from_text, parameters, faults), paging


def convert(
    members: dict[str, Any],
    request: type[Asked],
    from_text: bool,
    parameters: Container[object] = (),
    faults: Sequence[Fault] = (),
) -> Asked:
    """Makes the request, or refuses with all its faults and those given.

    `parameters` names the members that came in the path or the query.
    """
    if not faults:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(members, request)
    reader = _Reader(from_text)
    regular = reader.read(members, request, ())
    if faults or reader.faults:
        raise _refusal([*reader.faults, *faults], parameters)
    return msgspec.convert(regular, request)


def _read_query(
    operation: AnyOperation, query_string: bytes, faults: list[Fault]
) -> dict[str, Any]:
    """Gives the known parameters. Unknown and repeated ones are added to `faults`."""
    fields = _fields(cast(Any, operation.request))
    known = {name: fields[name] for name in operation.in_query}
    known |= _fields(operation.paging) if operation.paging else {}
    given: dict[str, Any] = {}
    for name, value in parse_qsl(query_string.decode("latin-1"), keep_blank_values=True):
        if name not in known and name not in _PAGING:
            only = f"only {', '.join(known)}" if known else "nor is any other parameter"
            faults.append(((name[:100],), f"{name[:100]} is not known here, {only}."))
        elif name in known and get_origin(_unwrap(known[name].type)[0]) is list:
            given.setdefault(name, []).append(value)
        elif name in given:
            faults.append(((name,), f"{name} is given more than once, but takes one value."))
        else:
            given[name] = value
    return {name: value for name, value in given.items() if name in known}


@cache
def _fields(request: Any) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(request)}


def _unwrap(kind: Any) -> tuple[Any, dict[str, Any]]:
    """Gives the type within `Annotated` and `| None`, and the `extra` of its annotations."""
    if get_origin(kind) is Annotated:
        inner, *metas = get_args(kind)
        base, extra = _unwrap(inner)
        return base, extra | {key: one for meta in metas for key, one in (meta.extra or {}).items()}
    if get_origin(kind) in (Union, UnionType):
        return _unwrap(next(k for k in get_args(kind) if k not in (NoneType, msgspec.UnsetType)))
    return kind, {}


class _Reader:
    """Rewrites values to the spelling that msgspec takes, and collects the faults that remain."""

    def __init__(self, from_text: bool) -> None:
        self.faults: list[Fault] = []
        self._from_text = from_text

    def read(self, value: Any, kind: Any, place: Place) -> Any:
        base, extra = _unwrap(kind)
        before = len(self.faults)
        if before >= _MOST_FAULTS:
            return value
        if isinstance(value, dict) and isinstance(base, type) and issubclass(base, Request):
            return self._members(value, base, place)
        if isinstance(value, list) and get_origin(base) is list and len(value) <= MOST_IN_BATCH:
            value = [self.read(one, get_args(base)[0], (*place, n)) for n, one in enumerate(value)]
            if len(self.faults) > before:
                return value
        try:
            value = self._respelt(value, base, extra)
            msgspec.convert(value, kind)
        except ValueError as error:
            self._fault(place, f": Input should {_rule(str(error), base, extra)}.")
        return value

    def _members(self, given: dict[str, Any], request: type[Request], place: Place) -> Any:
        fields, read = _fields(request), {}
        for name, field in fields.items():
            if name in given:
                read[name] = self.read(given[name], field.type, (*place, name))
            elif field.required:
                self._fault((*place, name), ": Field required.")
        for name in [name for name in given if name not in fields][:_MOST_FAULTS]:
            self._fault((*place, name), " is not known here.")
        return read

    def _respelt(self, value: Any, base: Any, extra: dict[str, Any]) -> Any:
        if isinstance(value, Decimal) and base is int:  # JSON Schema counts 2.0 as an integer
            return int(value) if value.adjusted() < 18 and value == int(value) else value
        if not isinstance(value, str):
            return value
        if base is datetime:  # an unescaped plus sign in a query arrives as a space
            return datetime.fromisoformat((value[:11] + value[11:].replace(" ", "+")).upper())
        if "parse" in extra:
            return extra["parse"](value)
        if self._from_text and base in (int, float):
            return base(value)
        return _TRUTH.get(value.lower(), value) if self._from_text and base is bool else value

    def _fault(self, place: Place, text: str) -> None:
        self.faults.append((place, ".".join(str(step)[:100] for step in place) + text))


def _rule(error: str, base: Any, extra: dict[str, Any]) -> str:
    """Completes "Input should ...", given msgspec's message."""
    if get_origin(base) is Literal or isinstance(base, EnumType):
        return f"be one of {', '.join(get_args(base) or base)}"
    if bound := re.match(r"Expected `\w+` (of length )?([<>]=?) ([-+.e0-9]+)", error):
        words = {"<=": "at most", ">=": "at least", "<": "under", ">": "over"}[bound[2]]
        return f"{'have a length of' if bound[1] else 'be'} {words} {bound[3].removesuffix('.0')}"
    if "rule" in extra and ("regex" in error or "parse" in extra):
        return str(extra["rule"])
    return f"be {_TYPE_NAMES.get(get_origin(base) or base, 'an object')}"


def _refusal(faults: Sequence[Fault], parameters: Container[object]) -> Refusal:
    errors = [
        FieldError(detail, pointer="#" + json_pointer(place))
        if not place or place[0] not in parameters
        else FieldError(detail, parameter=str(place[0]))
        for place, detail in faults[:_MOST_FAULTS]
    ]
    return PointedRefusal(Cause.INVALID, " ".join(one.detail for one in errors[:5]), errors)
