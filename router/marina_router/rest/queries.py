"""Refuses the query parameters that FastAPI would drop in silence: unknown and repeated ones."""

from typing import get_origin

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute

from marina.core.refusals import Cause
from marina.web.problems import PointedRefusal

# A caller that pages through every list sends these to one that has a single page, too.
_PAGING = ("limit", "cursor")
_parameters: dict[object, dict[str, bool]] = {}  # by endpoint


def check_query(route: APIRoute, request: Request) -> None:
    if not request.scope["query_string"]:
        return
    known, seen = _parameters_of(route), set()
    for name, _ in request.query_params.multi_items():
        if name not in known and name not in _PAGING:
            only = f"only {', '.join(known)}" if known else "nor is any other parameter"
            raise _refusal(name, f"{name[:100]} is not known here, {only}.")
        if name in seen and not known.get(name):
            raise _refusal(name, f"{name} is given more than once, but takes one value.")
        seen.add(name)


def _parameters_of(route: APIRoute) -> dict[str, bool]:
    """For each name, whether it may be repeated."""
    if route.endpoint not in _parameters:
        _parameters[route.endpoint] = {
            field.alias: get_origin(field.field_info.annotation) is list
            for field in get_flat_params(route.dependant)
            if field.alias not in route.param_convertors  # those are in the path
        }
    return _parameters[route.endpoint]


def _refusal(name: str, message: str) -> PointedRefusal:
    return PointedRefusal(Cause.INVALID, message, [{"detail": message, "parameter": name[:100]}])
