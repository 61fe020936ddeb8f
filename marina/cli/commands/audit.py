"""`marina audit`."""

from itertools import islice
from typing import Annotated

import typer

from marina.cli import output
from marina.cli.admin import AdminUrl, Data, connect, remember_options
from marina.cli.tenant import plain, refusing
from marina.node.folder import DEFAULT

_COLUMNS = {name: name for name in ("at", "actor", "action", "subject", "details")}


def register(app: typer.Typer) -> None:
    app.command()(refusing(audit))


def audit(
    context: typer.Context,
    subject: Annotated[str, typer.Option(help="Such as tenant/ede or engine/3.")] = "",
    limit: Annotated[int, typer.Option(help="How many entries.", min=1, max=10**9)] = 50,
    url: AdminUrl = "",
    data: Data = DEFAULT,
    as_json: output.AsJson = False,
) -> None:
    """Show what operators have done, the newest first."""
    remember_options(context, url, data)
    entries = map(plain, islice(connect(context).monitoring.audit(subject), limit))
    output.print_table(entries, _COLUMNS, as_json, "Nothing is in the audit log.")
