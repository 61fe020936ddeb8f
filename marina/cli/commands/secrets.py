"""`marina secrets`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict
from typer import Argument, Context, Option

from marina.cli import output
from marina.cli.output import AsJson
from marina.cli.tenant import add_group, connect, plain
from marina.runtime.files import read_file

Name = Annotated[str, Argument(help="As in ${secret:NAME}.")]

_COLUMNS = {"name": "name", "hosts": "hosts", "token url": "token_url", "own ca": "has_ca"}
_COLUMNS |= {"changed": "changed_at"}


def register(app: typer.Typer) -> None:
    about = "Keep the tokens and passwords that a tenant's calls need."
    add_group(app, "secrets", about, list_secrets, put, delete)


def list_secrets(context: Context, as_json: AsJson = False) -> None:
    """List secrets, without their values."""
    listed = [
        plain(asdict(one)) | {"has_ca": bool(one.ca)} for one in connect(context).secrets.list()
    ]
    output.print_table(listed, _COLUMNS, as_json, "There are no secrets.")


def put(
    context: Context,
    name: Name,
    hosts: Annotated[
        list[str], Option("--host", help="HOST:PORT that it may be sent to. Repeatable.")
    ],
    token_url: Annotated[str, Option(help="Makes the value an OAuth client secret.")] = "",
    client_id: Annotated[str, Option(help="Of the OAuth client.")] = "",
    scope: Annotated[str, Option(help="To ask the token URL for.")] = "",
    ca: Annotated[Path | None, Option(help="A PEM file that calls to these hosts trust.")] = None,
    no_value: Annotated[bool, Option("--no-value", help="Store only the CA.")] = False,
    as_json: AsJson = False,
) -> None:
    """Store or replace a secret. Its value is asked for, or read from standard input."""
    stored = connect(context).secrets.put(
        name,
        value="" if no_value else _read_value(),
        hosts=hosts,
        token_url=token_url,
        client_id=client_id,
        scope=scope,
        ca=_read_text(ca) if ca else "",
    )
    output.report(plain(stored), f"Stored {name}, for {', '.join(stored.hosts)}.", as_json)


def _read_value() -> str:
    """Never an argument, which the shell's history and other users' `ps` would show."""
    if sys.stdin.isatty():
        return str(typer.prompt("Value", hide_input=True, err=True))
    return _read_text(Path("-"))


def _read_text(file: Path) -> str:
    from marina.core.spreadsheets import decode

    return decode(read_file(file))


def delete(context: Context, name: Name, as_json: AsJson = False) -> None:
    """Remove a secret. Calls that name it then fail."""
    connect(context).secrets.delete(name)
    output.report({"name": name, "state": "deleted"}, f"Deleted {name}.", as_json)
