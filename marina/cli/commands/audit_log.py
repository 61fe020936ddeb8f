"""`marina audit-log`: a tenant's own audit log."""

from dataclasses import dataclass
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

Time = Annotated[
    datetime | None,
    Option(formats=_FORMATS, metavar="TIME", help="Such as 2027-01-31. Local time."),
]


def register(app: typer.Typer) -> None:
    purpose = "See who has logged in, changed, exported and looked at what."
    tenant.add_group(app, "audit-log", purpose, list_entries, export)


@dataclass
class Filters:
    kind: Annotated[str, Option(help="change, correction, export, login, look or refusal.")] = ""
    actor: Annotated[str, Option(help="A part of a user's or a key's name.")] = ""
    action: Annotated[str, Option(help="Such as key.create, or key for all about keys.")] = ""
    subject: Annotated[str, Option(help="Such as person/ada.")] = ""
    case: Annotated[str, Option(help="A case's id.")] = ""
    since: Time = None
    before: Time = None

    def arguments(self) -> tuple[Any, ...]:
        times = (one and one.astimezone() for one in (self.since, self.before))
        return (self.kind or None, self.actor, self.action, self.subject, self.case, *times)


def list_entries(
    context: Context, filters: Filters, limit: Limit = 50, as_json: AsJson = False
) -> None:
    """List entries, the newest first."""
    entries = tenant.first(connect(context).audit.list(*filters.arguments()), limit)
    output.print_table(entries, _LISTED | {"details": "details"}, as_json, "No entry fits.")


def export(context: Context, filters: Filters, file: OutputFile = None) -> None:
    """Write entries as JSON, one on each line."""
    tenant.write_document(connect(context).audit.export(*filters.arguments()), file)
