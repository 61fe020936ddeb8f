"""Defines an operation: its route, its request and its reply.

An operation is an attribute of a `Resource`. On the class it is the definition, which a server
implements. On an instance it is a client's method, blocking or async, whose parameters are the
request's fields.

A field travels in the path if the route names it. Otherwise it is a member of the JSON body of a
POST, PUT or PATCH, and a query parameter of any other method. A field named `file` is the whole
body, which puts the others into the query; `idempotency_key` is a header, and so is a field
whose name in HTTP begins with `Marina-`.
"""

import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import cached_property
from operator import attrgetter
from typing import (
    Any,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from marina.schemas.errors import Result, Results
from marina.schemas.fields import Entry, Listing, Page, Paging, Request
from marina.schemas.scopes import ADMINISTER, Scopes

P = ParamSpec("P")
Asked = TypeVar("Asked", bound=Request)
Reply = TypeVar("Reply")
Out = TypeVar("Out")
AsyncOut = TypeVar("AsyncOut")
Later = Coroutine[Any, Any, Out]

PREFIX = "/api/v1"
NOTHING: type[None] = type(None)  # the reply of an operation that answers 204
BINARY, SVG, XML = "application/octet-stream", "image/svg+xml", "application/xml"


class Blocking:
    """The mode of a client whose methods return their results."""


class Async:
    """The mode of a client whose methods are awaited."""


Mode = TypeVar("Mode", bound=Blocking | Async)


class Access(TypedDict, total=False):
    """Which keys may call an operation. By default, only those that administer all models."""

    scope: Scopes
    per_model: bool  # also keys that are limited to some models: its handler shows them no others


class Connection(Protocol):
    def invoke(self, operation: "AnyOperation", request: Request) -> Any: ...
    def run(self, steps: Any) -> Any: ...


class Resource(Generic[Mode]):
    """The operations on one kind of thing. Its class may state the `Access` that they share."""

    def __init_subclass__(cls, **shared: Unpack[Access]) -> None:
        super().__init_subclass__()
        for member in vars(cls).values():
            if isinstance(member, Operation):
                member.access = shared | member.access

    def __init__(self, connection: Connection) -> None:
        self._connection = connection


class Method(Generic[P, Out, AsyncOut]):
    """A method that gives `Out` on a blocking client, and `AsyncOut` on an async one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @overload
    def __get__(self, resource: Resource[Blocking], owner: type) -> Callable[P, Out]: ...
    @overload
    def __get__(self, resource: Resource[Async], owner: type) -> Callable[P, AsyncOut]: ...
    @overload
    def __get__(self, resource: object, owner: type) -> Self: ...
    def __get__(self, resource: Any, owner: type) -> Any:
        return self._function.__get__(resource) if isinstance(resource, Resource) else self


class Operation(Method[P, Out, AsyncOut], Generic[P, Asked, Reply, Out, AsyncOut]):
    """Made by the functions below, which differ in what the client's method returns."""

    def __init__(
        self,
        route: str,
        request: Callable[P, Asked],
        reply: Any,
        description: str,
        *,
        style: Literal["single", "paged", "batch", "stream"] = "single",
        status: int = 200,
        read_only: bool = False,
        media_type: str = "",
        paging: type[Request] | None = None,
        give: Callable[[Any], Any] = lambda reply: reply,
        **access: Unpack[Access],
    ) -> None:
        self.method, self.path = route.split()
        self.request, self.reply = cast(type[Asked], request), reply
        self.description, self.style, self.media_type = description, style, media_type
        self.status = 204 if reply is NOTHING else status
        self.writes = self.method != "GET" and not read_only
        self.paging, self.give, self.access = paging, give, access

        # Each maps a name in HTTP to the request's field.
        fields = self.request.__struct_fields__
        rest = dict(zip(self.request.__struct_encode_fields__, fields, strict=True))
        self.in_path = {name: rest.pop(name) for name in re.findall(r"{(\w+)}", self.path)}
        self.takes_file = bool(rest.pop("file", None))
        rest.pop("idempotency_key", None)
        self.in_headers = {one: rest.pop(one) for one in list(rest) if one.startswith("Marina-")}
        has_json = self.method in ("POST", "PUT", "PATCH") and not self.takes_file
        self.in_body, self.in_query = (rest, {}) if has_json else ({}, rest)

        def call(resource: Resource[Any], /, *args: Any, **kwargs: Any) -> Any:
            return resource._connection.invoke(self, request(*args, **kwargs))

        call.__doc__ = description
        super().__init__(call)

    @cached_property
    def scopes(self) -> Scopes:
        return self.access.get("scope", ADMINISTER) | ADMINISTER

    @cached_property
    def per_model(self) -> bool:
        return self.access.get("per_model", False)

    def giving(
        self, part: Callable[[Reply], Entry]
    ) -> "Operation[P, Asked, Reply, Entry, Later[Entry]]":
        """Makes the client's method return a part of the reply."""
        self.give = part
        return cast(Any, self)  # type: ignore[no-any-return]


AnyOperation = Operation[..., Any, Any, Any, Any]


def operation(
    route: str,
    request: Callable[P, Asked],
    reply: type[Reply],
    description: str,
    *,
    status: int = 200,
    read_only: bool = False,
    **access: Unpack[Access],
) -> Operation[P, Asked, Reply, Reply, Later[Reply]]:
    """One request and its reply. `read_only` is for a POST that changes nothing."""
    return Operation(
        route, request, reply, description, status=status, read_only=read_only, **access
    )


def listed(
    route: str,
    request: Callable[P, Asked],
    entry: type[Entry],
    description: str,
    status: int = 200,
    page: Any = Listing,
    **access: Unpack[Access],
) -> Operation[P, Asked, Listing[Entry], list[Entry], Later[list[Entry]]]:
    """A list that comes whole."""
    reply, give = page[entry], attrgetter("items")
    return Operation(route, request, reply, description, status=status, give=give, **access)


def paged(
    route: str,
    request: Callable[P, Asked],
    entry: type[Entry],
    description: str,
    page: Any = Page,
    paging: type[Request] = Paging,
    **access: Unpack[Access],
) -> Operation[P, Asked, Page[Entry], Iterator[Entry], AsyncIterator[Entry]]:
    """A list in pages. The route also takes `cursor` and `limit`; the client iterates over all."""
    return Operation(
        route, request, page[entry], description, style="paged", paging=paging, **access
    )


def batch(
    route: str,
    request: Callable[P, Asked],
    description: str,
    *,
    read_only: bool = False,
    **access: Unpack[Access],
) -> Operation[P, Asked, Results, list[Result], Later[list[Result]]]:
    """Many entries, each done or refused by itself. The client splits the request's `Batch`."""
    return Operation(
        route, request, Results, description, style="batch", read_only=read_only, **access
    )


def document(
    route: str,
    request: Callable[P, Asked],
    media_type: str,
    description: str,
    **access: Unpack[Access],
) -> Operation[P, Asked, bytes, bytes, Later[bytes]]:
    """A file that comes whole."""
    return Operation(route, request, bytes, description, media_type=media_type, **access)


def stream(
    route: str,
    request: Callable[P, Asked],
    media_type: str,
    description: str,
    **access: Unpack[Access],
) -> Operation[P, Asked, bytes, Iterator[bytes], AsyncIterator[bytes]]:
    """A file of any size, which the client gives in pieces."""
    return Operation(
        route, request, bytes, description, style="stream", media_type=media_type, **access
    )
