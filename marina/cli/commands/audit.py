"""`marina audit`."""

from itertools import islice
from typing import Annotated

import typer

from marina.cli import output
from marina.cli.admin import Admin, AdminUrl, Data
from marina.node.folder import DEFAULT

_COLUMNS = {name: name for name in ("at", "actor", "action", "subject", "details")}


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    subject: Annotated[str, typer.Option(help="Such as tenant/ede or engine/3.")] = "",
    limit: Annotated[int, typer.Option(help="How many entries.", min=1, max=10**9)] = 50,
    url: AdminUrl = "",
    data: Data = DEFAULT,
    as_json: output.AsJson = False,
) -> None:
    """Show what operators have done, the newest first."""
    entries = islice(Admin(url, data).items("/audit", subject=subject), limit)
    output.print_table(entries, _COLUMNS, as_json, "Nothing is in the audit log.")
