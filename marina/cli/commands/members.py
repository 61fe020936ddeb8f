"""`marina engines`, `marina routers` and `marina nodes`."""

import time
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from marina.cli import output
from marina.cli.admin import Admin, command_group
from marina.cli.output import AsJson
from marina.core.refusals import Cause, Refusal

Id = Annotated[int, Argument(min=1)]
Wait = Annotated[int, Option(help="Seconds to wait for it. With 0, return at once.", min=0)]
_MEMBER = {name: name for name in ("id", "state", "node", "pid", "address", "requests")}
_ENGINE = _MEMBER | {"open cases": "open_cases", "pinned tenants": "pinned_tenants"}
_NODE = {one: one for one in ("name", "state", "address", "roles", "cores", "engines", "routers")}


def register(app: typer.Typer) -> None:
    engines = command_group(app, "engines", "List, add and drain engines.")
    engines.command("list")(list_engines)
    engines.command("add")(add_engine)
    engines.command("drain")(drain_engine)
    engines.command("remove", help="The same as drain.")(drain_engine)
    engines.command("resume")(resume_engine)
    routers = command_group(app, "routers", "List, enable and disable routers.")
    routers.command("list")(list_routers)
    routers.command("enable")(enable_router)
    routers.command("disable")(disable_router)
    command_group(app, "nodes", "List the deployment's machines.").command("list")(list_nodes)


def list_engines(context: Context, as_json: AsJson = False) -> None:
    """List engines."""
    output.print_table(context.obj.items("/engines"), _ENGINE, as_json, "There are no engines.")


def _outlast(admin: Admin, engine: dict[str, Any], state: str, seconds: int) -> dict[str, Any]:
    """The engine when it has left `state`."""
    until, at_first = time.monotonic() + seconds, engine["open_cases"]
    with output.progress_bar(f"Engine {engine['id']} is {state}") as advance:
        for now in admin.follow("/engines", lambda one: one["id"] == engine["id"]):
            if now["state"] != state or not seconds:
                return dict(now)
            if time.monotonic() > until:
                raise Refusal(
                    Cause.UNAVAILABLE, f"Engine {engine['id']} is still {state} after {seconds} s."
                )
            advance(at_first - now["open_cases"], at_first or None)
    return engine | {"state": "removed", "open_cases": 0}


def _report(kind: str, member: dict[str, Any], as_json: bool) -> None:
    output.report(member, f"{kind} {member['id']} is {member['state']}.", as_json)


def add_engine(
    context: Context,
    node: Annotated[str, Option(help="Where to run it. The controller chooses otherwise.")] = "",
    wait: Wait = 120,
    as_json: AsJson = False,
) -> None:
    """Add an engine."""
    engine = context.obj.call("POST", "/engines", {"node": node})
    _report("Engine", _outlast(context.obj, engine, "starting", wait), as_json)


def drain_engine(context: Context, engine: Id, wait: Wait = 3600, as_json: AsJson = False) -> None:
    """Move an engine's cases to other engines, and then remove it."""
    draining = context.obj.call("DELETE", f"/engines/{engine}")
    drained = _outlast(context.obj, draining, "draining", wait)
    if drained["state"] not in ("draining", "removed"):
        raise Refusal(Cause.CONFLICT, f"The drain of engine {engine} was called off.")
    _report("Engine", drained, as_json)


def resume_engine(context: Context, engine: Id, as_json: AsJson = False) -> None:
    """Call off a drain."""
    _report("Engine", context.obj.call("POST", f"/engines/{engine}/resume"), as_json)


def list_routers(context: Context, as_json: AsJson = False) -> None:
    """List routers."""
    output.print_table(context.obj.items("/routers"), _MEMBER, as_json, "There are no routers.")


def enable_router(context: Context, router: Id, as_json: AsJson = False) -> None:
    """Give a router callers again."""
    _report("Router", context.obj.call("POST", f"/routers/{router}/enable"), as_json)


def disable_router(context: Context, router: Id, as_json: AsJson = False) -> None:
    """Give a router no more callers."""
    _report("Router", context.obj.call("POST", f"/routers/{router}/disable"), as_json)


def list_nodes(context: Context, as_json: AsJson = False) -> None:
    """List nodes."""
    output.print_table(context.obj.items("/nodes"), _NODE, as_json, "There are no nodes.")
