"""`marina engines`, `marina routers` and `marina nodes`."""

import time
from itertools import islice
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

Id = Annotated[int, Argument(min=1, help="Its id, as `list` shows it.")]
Wait = Annotated[int, Option(help="Seconds to wait for it. With 0, return at once.", min=0)]
_MEMBER = {name: name for name in ("id", "state", "node", "pid", "address", "requests")}
_ENGINE = _MEMBER | {"open cases": "open_cases", "pinned tenants": "pinned_tenants"}
_NODE = {one: one for one in ("name", "state", "address", "roles", "cores", "engines", "routers")}


def register(app: typer.Typer) -> None:
    engines = (list_engines, add_engine, attach_engine, keep_specifications, detach_engine)
    draining = (drain_engine, ("remove", drain_engine), resume_engine)
    add_group(app, "engines", "List, add, attach and drain engines.", *engines, *draining)
    routers = (list_routers, enable_router, disable_router)
    add_group(app, "routers", "List, enable and disable routers.", *routers)
    add_group(app, "nodes", "List the deployment's machines.", list_nodes, ("events", list_events))


def list_engines(context: Context, as_json: AsJson = False) -> None:
    """List engines."""
    engines = connect(context).fleet.engines()
    output.print_table(plain(engines), _ENGINE, as_json, "There are no engines.")
    for engine in () if as_json else engines:
        if engine.yawl_url:
            users = ", ".join(engine.tenants)
            output.tell(f"Engine {engine.id} is attached for {users}. {engine.problem}".strip())


def _wait_out(context: Context, engine: "Engine", state: str, seconds: int) -> "Engine":
    """Waits until the engine has left `state`, and gives it."""
    until = time.monotonic() + seconds
    with output.progress_bar(f"Engine {engine.id} is {state}") as advance:
        for now in follow(connect(context).fleet.engines, lambda one: one.id == engine.id):
            if now.state != state or not seconds:
                return now
            if now.problem:
                raise Refusal(Cause.CONFLICT, f"Engine {engine.id} goes on {state}. {now.problem}")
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


def attach_engine(
    context: Context,
    yawl_url: Annotated[str, Argument(help="YAWL, as in http://localhost:8080/yawl.")],
    tenant: Annotated[str, Argument(help="The first gets what is on it. Later ones share it.")],
    password: Annotated[
        str,
        Option(
            envvar="MARINA_SOURCE_PASSWORD",
            prompt="Password at YAWL",
            hide_input=True,
            help="Else asked for.",
        ),
    ],
    user: Annotated[str, Option(help="An account of YAWL's.")] = "admin",
    move_url: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Change how the URLs of services begin. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put a running YAWL engine behind Marina."""
    moved = {old: new for old, _, new in (pair.partition("=") for pair in move_url or ())}
    fleet = connect(context, timeout_seconds=None).fleet
    engine = fleet.add_engine("", yawl_url, user, password, tenant, moved)
    if as_json:
        return output.print_json(plain(engine))
    lines = [
        f"Engine {engine.id} is {engine.state}, with {engine.open_cases} open cases.",
        *engine.notes,
    ]
    lines += [
        f"{name} has a password that YAWL ships with. Its new password is {new}"
        for name, new in engine.new_passwords.items()
    ]
    if not engine.exclusive:
        purpose = "To share it or give it new specifications"
        lines.append(f"{purpose}, set its DefaultWorklist to {engine.worklist_url}")
    for line in lines:
        output.report({}, line, as_json=False)


def keep_specifications(
    context: Context,
    tenant: Annotated[str, Argument(help="The tenant's name.")],
    specifications: Annotated[
        list[str] | None, Argument(help="URIs or identifiers, or * for all. They replace the list.")
    ] = None,
    none: Annotated[bool, Option("--none", help="Empty the list.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or set the specifications whose new cases start on a tenant's attached engines."""
    if none and specifications:
        raise Refusal(Cause.INVALID, "Give either specifications or --none.")
    fleet = connect(context).fleet
    kept = (
        fleet.keep(tenant, specifications or []) if specifications or none else fleet.kept(tenant)
    )
    names = ", ".join(kept.specifications) or "only what needs Java"
    output.report(plain(kept), f"Kept on attached engines: {names}.", as_json)


def detach_engine(
    context: Context,
    engine: Id,
    tenant: Annotated[str, Option(help="Only this tenant stops using it.")] = "",
    abandon_cases: Annotated[
        bool, Option("--abandon-cases", help="Count its open cases as cancelled.")
    ] = False,
) -> None:
    """Forget an attached engine without moving its cases. `drain` moves them."""
    connect(context).fleet.detach_engine(engine, tenant, abandon_cases)
    typer.echo(f"Engine {engine} is detached{f' from {tenant}' if tenant else ''}.")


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


def list_events(
    context: Context,
    subject: Annotated[str, Option(help="Such as engine/3 or node/a.")] = "",
    limit: Annotated[int, Option(help="How many events.", min=1, max=10_000)] = 50,
    as_json: AsJson = False,
) -> None:
    """Show when nodes, engines and routers started, stopped or failed, the newest first."""
    events = map(plain, islice(connect(context).monitoring.events(subject), limit))
    columns = {name: name for name in ("at", "subject", "kind", "message")}
    output.print_table(events, columns, as_json, "There are no events.")
