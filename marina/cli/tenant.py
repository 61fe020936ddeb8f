"""How a tenant's commands reach the JSON API."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from marina.cli import output
from marina.cli.option_groups import with_option_groups
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.client import Client, MarinaError
    from marina.core.model import Specification

_RETRY_SECONDS = 3  # somebody is waiting, and Marina itself holds calls during a failover


Command = Callable[..., None] | tuple[str, Callable[..., None]]
Url = Annotated[str, typer.Option("--url", envvar="MARINA_URL", help="The tenant port.")]
Version = Annotated[str, typer.Option(help="Of the specification.")]
Search = Annotated[
    str,
    typer.Option("--search", "-q", help="Words, or their beginnings, in the reference or data."),
]
Where = Annotated[
    list[str] | None, typer.Option(help="A comparison such as 'cost>1000'. Repeatable.")
]
Limit = Annotated[int, typer.Option(min=0, help="The most to list; 0 for all.")]
OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", dir_okay=False, help="In place of standard output.")
]
Pairs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME=VALUE]...", help="Such as cost=120 or applicant.name=Ada."),
]
DataText = Annotated[
    str, typer.Option("--data", metavar="JSON", help="The data as JSON, @FILE, or @- for stdin.")
]


def _remember_url(context: typer.Context, url: Url = "") -> None:
    context.obj = url


def add_group(app: typer.Typer, name: str, purpose: str, *commands: Command) -> None:
    """Adds a group of a tenant's commands, which may then `connect`."""
    epilog = "Set MARINA_API_KEY to the tenant's API key."
    group = typer.Typer(help=purpose, epilog=epilog, no_args_is_help=True, callback=_remember_url)
    app.add_typer(with_commands(group, commands), name=name)


def with_commands(group: typer.Typer, commands: Iterable[Command]) -> typer.Typer:
    """Names each command after its function, up to the first underscore, unless it has a name."""
    for one in commands:
        name, function = one if isinstance(one, tuple) else (one.__name__.partition("_")[0], one)
        group.command(name)(refusing(with_option_groups(function)))
    return group


def refusing(command: Callable[..., None]) -> Callable[..., None]:
    """Turns the client's errors into refusals, which have exit codes."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from marina.client import MarinaError

        try:
            command(**arguments)
        except MarinaError as error:
            raise refusal_of(error) from None
        except UnicodeEncodeError:
            raise Refusal(Cause.INVALID, "An argument is not valid UTF-8.") from None

    return run


def refusal_of(error: "MarinaError") -> Refusal:
    cause = next((one for one in Cause if one == error.kind), Cause.UNAVAILABLE)
    untold = [one for one in error.errors if one.detail not in error.detail]
    lines = (f"  {f'Line {one.line}: ' if one.line else ''}{one.detail}" for one in untold)
    return Refusal(cause, "\n".join([error.detail, *lines]))


def connect(context: typer.Context, retry_seconds: float = _RETRY_SECONDS) -> "Client":
    from marina.client import Client

    return context.with_resource(Client(context.obj, retry_seconds=retry_seconds))


def model_of(client: "Client", name: str, version: str = "") -> "Specification":
    from marina.core.reader import read_specifications

    loaded = client.specifications.get(name, version)
    models = read_specifications(client.specifications.download(loaded.id, loaded.version))
    return next(one for one in models if (one.uri, one.version) == (loaded.uri, loaded.version))


def plain(record: object) -> Any:
    """Converts records to the dicts and lists that `marina.cli.output` takes."""
    return msgspec.to_builtins(record, builtin_types=(Decimal,))


def first(records: Iterable[object], limit: int) -> Iterator[Any]:
    remaining = iter(records)
    yield from map(plain, itertools.islice(remaining, limit or None))
    if next(remaining, None):
        output.tell(f"There are more than these {limit}. --limit 0 lists all.")


def write_document(pieces: Iterable[bytes], file: Path | None) -> None:
    if file is not None:
        from marina.runtime.files import private_file

        with private_file(file, True) as written, output.progress_bar(f"Writing {file}"):
            written.writelines(pieces)
    elif sys.stdout.isatty():
        lines = b"".join(pieces).decode().splitlines()
        typer.echo("\n".join(map(output.strip_controls, lines)))
    else:
        sys.stdout.buffer.writelines(pieces)
