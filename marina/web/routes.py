"""Finds the handler of an API request, for the tenant's API and the management API alike."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fastapi import Response

from marina.schemas.operations import PREFIX, AnyOperation
from marina.web.json_encoding import encode
from marina.web.problems import problem, problem_response


@dataclass(frozen=True)
class Route:
    """An operation with the function that serves it, whose name is its id in OpenAPI."""

    operation: AnyOperation
    handler: Callable[[Any, Any], Awaitable[Any]]
    tag: str


AnyRoute = TypeVar("AnyRoute", bound=Route)


class RouteTable(Generic[AnyRoute]):
    def __init__(self, routes: Iterable[AnyRoute]) -> None:
        self.routes = list(routes)
        self._by_shape: dict[tuple[str, int], list[tuple[re.Pattern[str], AnyRoute]]] = {}
        # Fixed steps first: /cases/batch/cancel is not about a case named "batch".
        for route in sorted(self.routes, key=lambda one: len(one.operation.in_path)):
            path = route.operation.path
            pattern = re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", PREFIX + path))
            self._by_shape.setdefault(_shape(PREFIX + path), []).append((pattern, route))

    def find(self, method: str, path: str) -> tuple[AnyRoute, dict[str, str]] | None:
        """Gives the route and the values in its path."""
        for pattern, route in self._by_shape.get(_shape(path), ()):
            if route.operation.method == method and (match := pattern.fullmatch(path)):
                return route, match.groupdict()
        return None

    def no_route(self, path: str, request_id: str = "") -> Response:
        """Answers a request that `find` has no route for, with 404 or 405."""
        candidates = self._by_shape.get(_shape(path), ())
        methods = {route.operation.method for fits, route in candidates if fits.fullmatch(path)}
        if allowed := ", ".join(sorted(methods)):
            wrong = problem(405, "method-not-allowed", f"This path takes {allowed}.", request_id)
            return problem_response(wrong, {"Allow": allowed})
        return problem_response(
            problem(404, "not-found", "There is no such path. See /docs.", request_id)
        )


def _shape(path: str) -> tuple[str, int]:
    return path[len(PREFIX) + 1 :].partition("/")[0], path.count("/")


def response_of(operation: AnyOperation, reply: object) -> Response:
    """Turns what a handler returns into a response."""
    if isinstance(reply, Response):
        return reply
    if reply is None:
        return Response(status_code=operation.status)
    return Response(encode(reply), operation.status, media_type="application/json")
