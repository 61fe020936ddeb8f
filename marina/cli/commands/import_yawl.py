"""`marina import-yawl`: copy a live YAWL engine into a tenant."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from marina.cli.output import progress_bar
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina_router.yawl_import.importer import Report

_PATIENCE_SECONDS = 120


def register(app: typer.Typer) -> None:
    app.command("import-yawl")(import_yawl)
    app.command("finish-import")(finish_import)


def _password(name: str, variable: str, whose: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        name,
        envvar=variable,
        prompt=f"Password at {whose}",
        hide_input=True,
        help="Else asked for.",
    )
    return option


def import_yawl(
    source: Annotated[str, typer.Argument(help="YAWL, as in http://localhost:8080/yawl.")],
    target: Annotated[str, typer.Argument(help="The tenant's yawl_url.")],
    source_password: Annotated[
        str, _password("--source-password", "MARINA_SOURCE_PASSWORD", "YAWL")
    ],
    password: Annotated[str, _password("--password", "MARINA_YAWL_PASSWORD", "Marina")],
    source_user: Annotated[str, typer.Option(help="An account of YAWL's.")] = "admin",
    user: Annotated[str, typer.Option(help="An account of the tenant's.")] = "admin",
    move_url: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Change how the URLs of services begin. Repeatable."),
    ] = None,
    last_case: Annotated[
        int | None,
        typer.Option(min=0, help="The highest case number that YAWL has used. Else from its log."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, but copy nothing.")] = False,
) -> None:
    """Copy specifications, accounts, services and running cases from a YAWL engine."""
    import httpx

    from marina.store.secrets import yawl_digest
    from marina_router.yawl_import.connection import EngineFailure, YawlConnection
    from marina_router.yawl_import.importer import YawlImport

    urls = {old: new for old, _, new in (pair.partition("=") for pair in move_url or ())}
    if not all([*urls, *urls.values()]):
        raise Refusal(Cause.INVALID, "--move-url takes OLD=NEW, such as http://a:8080=https://b.")
    with httpx.Client(timeout=_PATIENCE_SECONDS) as http:
        yawl = YawlConnection(http, source, source_user, yawl_digest(source_password))
        marina = YawlConnection(http, target, user, yawl_digest(password))
        try:
            at_log = partial(YawlConnection, http, login_at="logGateway")
            move = YawlImport(yawl, marina, dry_run, urls, connect=at_log)
            import_steps = list(move.import_steps())
            move.continue_numbering(last_case)
        except EngineFailure as failure:
            raise Refusal(Cause.INVALID, f"Cannot list what there is to copy: {failure}") from None
        try:
            with progress_bar("Checking" if dry_run else "Copying") as advance:
                for done, import_step in enumerate(import_steps, 1):
                    move.run_step(import_step)
                    advance(done, len(import_steps))
        finally:  # new passwords are shown only once, so also when the run breaks off
            _show(move.report, dry_run)
        if marina.text("ia", "isTenantHeld") == "true":
            typer.echo(
                "The tenant is held: no timer ends and no service is called. Stop YAWL, point the"
                f" services at Marina, then run: marina finish-import {marina.url}"
            )
    raise typer.Exit(1 if move.report.left else 0)


def finish_import(
    target: Annotated[str, typer.Argument(help="The tenant's yawl_url.")],
    password: Annotated[str, _password("--password", "MARINA_YAWL_PASSWORD", "Marina")],
    user: Annotated[str, typer.Option(help="An account of the tenant's.")] = "admin",
) -> None:
    """Start the timers and announcements of a tenant that import-yawl has held."""
    import httpx

    from marina.store.secrets import yawl_digest
    from marina_router.yawl_import.connection import EngineFailure, YawlConnection

    with httpx.Client(timeout=_PATIENCE_SECONDS) as http:
        try:
            reply = YawlConnection(http, target, user, yawl_digest(password)).tree(
                "ia", "releaseTenant"
            )
        except EngineFailure as failure:
            raise Refusal(Cause.CONFLICT, f"Cannot release the tenant: {failure}") from None
    for warning in reply.iter("warning"):
        typer.echo(f"Note: {warning.text}")
    typer.echo("The tenant is running.")


def _show(report: "Report", dry_run: bool) -> None:
    from marina_router.yawl_import.importer import LEFT

    if dry_run:
        typer.echo("Dry run: nothing was changed. A real run would give:")
    for kind, outcomes in report.counts.items():
        typer.echo(f"{kind}s: {', '.join(f'{count} {how}' for how, count in outcomes.items())}")
    for line in report.left:
        typer.echo(f"Not carried: {line}")
    if report.counts["case"][LEFT]:
        typer.echo(
            "A case that is not carried stays in YAWL, and its items leave the worklists at the"
            " switch. Finish it in YAWL first, or launch it anew in Marina."
        )
    for line in report.notes:
        typer.echo(f"Note: {line}")
    for name, password in report.new_passwords.items():
        new = "It will get a new one." if dry_run else f"Its new password is {password}"
        typer.echo(f"{name} has a password that YAWL ships with. {new}")
    typer.echo(
        "YAWL's interfaces do not give these, so they stay behind: the log of past events,"
        " delayed launches that are not yet due, and Interface X listeners."
    )
