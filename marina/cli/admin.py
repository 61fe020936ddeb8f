"""How the operator's commands reach the management API."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from marina.cli.tenant import Command, with_commands
from marina.core.refusals import Cause, Refusal
from marina.node.folder import DEFAULT, DataFolder

if TYPE_CHECKING:
    from marina.client.management import ManagementClient

Entry = TypeVar("Entry")

DEFAULT_URL = "http://127.0.0.1:8081"
_POLL_SECONDS = 0.25

AdminUrl = Annotated[str, typer.Option("--url", envvar="MARINA_ADMIN_URL", help="The admin port.")]
Data = Annotated[
    Path,
    typer.Option(
        "--data",
        envvar="MARINA_DATA",
        help="The data folder, which knows the URL and token of a Marina on this machine.",
    ),
]


def remember_options(context: typer.Context, url: AdminUrl = "", data: Data = DEFAULT) -> None:
    context.obj = (url, data)


def add_group(app: typer.Typer, name: str, purpose: str, *commands: Command) -> None:
    """Adds a group of the operator's commands, which may then `connect`."""
    group = typer.Typer(help=purpose, no_args_is_help=True, callback=remember_options)
    app.add_typer(with_commands(group, commands), name=name)


def connect(context: typer.Context, timeout_seconds: float | None = 60) -> "ManagementClient":
    """Makes a client, with the URL and the token that the options or the data folder give."""
    from marina.client.connections import is_address
    from marina.client.management import ManagementClient

    url, data = context.obj
    folder = DataFolder(data)
    token = folder.admin_token(create=False)
    if not is_address(url := (url or folder.admin_url() or DEFAULT_URL).rstrip("/")):
        raise Refusal(Cause.INVALID, f"The admin URL must look like {DEFAULT_URL}.")
    return ManagementClient(url, token, timeout_seconds)


def follow(
    entries: Callable[[], Iterable[Entry]], wanted: Callable[[Entry], bool]
) -> Iterator[Entry]:
    """Gives the wanted entry of a list, again and again for as long as it is there."""
    while found := next(filter(wanted, entries()), None):
        yield found
        time.sleep(_POLL_SECONDS)
