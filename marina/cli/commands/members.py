"""`marina engines`, `marina routers` and `marina nodes`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace
from typer import Argument, Context, Option

from marina.cli import output
from marina.cli.admin import add_group, connect, follow
from marina.cli.output import AsJson
from marina.cli.tenant import plain
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.schemas.management.fleet import Engine, Member

Id = Annotated[int, Argument(min=1)]
Wait = Annotated[int, Option(help="Seconds to wait for it. With 0, return at once.", min=0)]
_MEMBER = {name: name for name in ("id", "state", "node", "pid", "address", "requests")}
_ENGINE = _MEMBER | {"open cases": "open_cases", "pinned tenants": "pinned_tenants"}
_NODE = {one: one for one in ("name", "state", "address", "roles", "cores", "engines", "routers")}


def register(app: typer.Typer) -> None:
    add_group(
        app,
        "engines",
        "List, add and drain engines.",
        {
            "list": list_engines,
            "add": add_engine,
            "drain": drain_engine,
            "remove": drain_engine,
            "resume": resume_engine,
        },
    )
    add_group(
        app,
        "routers",
        "List, enable and disable routers.",
        {"list": list_routers, "enable": enable_router, "disable": disable_router},
    )
    add_group(app, "nodes", "List the deployment's machines.", {"list": list_nodes})


def list_engines(context: Context, as_json: AsJson = False) -> None:
    """List engines."""
    output.print_table(
        plain(connect(context).fleet.engines()), _ENGINE, as_json, "There are no engines."
    )


def _wait_out(context: Context, engine: "Engine", state: str, seconds: int) -> "Engine":
    """Waits until the engine has left `state`, and gives it."""
    until = time.monotonic() + seconds
    with output.progress_bar(f"Engine {engine.id} is {state}") as advance:
        for now in follow(connect(context).fleet.engines, lambda one: one.id == engine.id):
            if now.state != state or not seconds:
                return now
            if time.monotonic() > until:
                raise Refusal(
                    Cause.UNAVAILABLE, f"Engine {engine.id} is still {state} after {seconds} s."
                )
            advance(engine.open_cases - now.open_cases, engine.open_cases or None)
    return replace(engine, state="removed", open_cases=0)


def _report(kind: str, member: "Member", as_json: bool) -> None:
    output.report(plain(member), f"{kind} {member.id} is {member.state}.", as_json)


def add_engine(
    context: Context,
    node: Annotated[str, Option(help="Where to run it. The controller chooses otherwise.")] = "",
    wait: Wait = 120,
    as_json: AsJson = False,
) -> None:
    """Add an engine."""
    engine = connect(context).fleet.add_engine(node)
    _report("Engine", _wait_out(context, engine, "starting", wait), as_json)


def drain_engine(context: Context, engine: Id, wait: Wait = 3600, as_json: AsJson = False) -> None:
    """Move an engine's cases to other engines, and then remove it."""
    draining = connect(context).fleet.drain_engine(engine)
    drained = _wait_out(context, draining, "draining", wait)
    if drained.state not in ("draining", "removed"):
        raise Refusal(Cause.CONFLICT, f"The drain of engine {engine} was called off.")
    _report("Engine", drained, as_json)


def resume_engine(context: Context, engine: Id, as_json: AsJson = False) -> None:
    """Call off a drain."""
    _report("Engine", connect(context).fleet.resume_engine(engine), as_json)


def list_routers(context: Context, as_json: AsJson = False) -> None:
    """List routers."""
    output.print_table(
        plain(connect(context).fleet.routers()), _MEMBER, as_json, "There are no routers."
    )


def enable_router(context: Context, router: Id, as_json: AsJson = False) -> None:
    """Give a router callers again."""
    _report("Router", connect(context).fleet.enable_router(router), as_json)


def disable_router(context: Context, router: Id, as_json: AsJson = False) -> None:
    """Give a router no more callers."""
    _report("Router", connect(context).fleet.disable_router(router), as_json)


def list_nodes(context: Context, as_json: AsJson = False) -> None:
    """List nodes."""
    output.print_table(plain(connect(context).fleet.nodes()), _NODE, as_json, "There are no nodes.")
