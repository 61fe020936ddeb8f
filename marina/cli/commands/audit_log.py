"""`marina audit-log`: a tenant's own audit log."""

from datetime import datetime
from typing import Annotated, Any

import typer
from typer import Context, Option

from marina.cli import output, tenant
from marina.cli.output import AsJson
from marina.cli.tenant import Limit, OutputFile, connect

_LISTED = {
    name: name for name in ("at", "actor", "via", "action", "subject", "case", "outcome", "times")
}
_FORMATS = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]

Kind = Annotated[str, Option(help="change, correction, export, login, look or refusal.")]
Actor = Annotated[str, Option(help="A part of a user's or a key's name.")]
Action = Annotated[str, Option(help="Such as key.create, or key for all about keys.")]
Subject = Annotated[str, Option(help="Such as person/ada.")]
Case = Annotated[str, Option(help="A case's id.")]
Time = Annotated[
    datetime | None,
    Option(formats=_FORMATS, metavar="TIME", help="Such as 2027-01-31. Local time."),
]


def register(app: typer.Typer) -> None:
    purpose = "See who has logged in, changed, exported and looked at what."
    tenant.add_group(app, "audit-log", purpose, list_entries, export)


def _filters(kind: str, texts: tuple[str, ...], *times: datetime | None) -> tuple[Any, ...]:
    return (kind or None, *texts, *(one and one.astimezone() for one in times))


def list_entries(
    context: Context,
    kind: Kind = "",
    actor: Actor = "",
    action: Action = "",
    subject: Subject = "",
    case: Case = "",
    since: Time = None,
    before: Time = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List entries, the newest first."""
    filters = _filters(kind, (actor, action, subject, case), since, before)
    entries = tenant.first(connect(context).audit.list(*filters), limit)
    output.print_table(entries, _LISTED | {"details": "details"}, as_json, "No entry fits.")


def export(
    context: Context,
    kind: Kind = "",
    actor: Actor = "",
    action: Action = "",
    subject: Subject = "",
    case: Case = "",
    since: Time = None,
    before: Time = None,
    file: OutputFile = None,
) -> None:
    """Write entries as JSON, one on each line."""
    filters = _filters(kind, (actor, action, subject, case), since, before)
    tenant.write_document(connect(context).audit.export(*filters), file)
