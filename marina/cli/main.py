"""The `marina` command."""

import atexit
import gc
import importlib
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from marina.cli import commands
from marina.cli.output import EXIT_CODES, tell
from marina.core.refusals import Refusal


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"marina {version('yawl-marina')}")
        raise typer.Exit


def _global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def build() -> typer.Typer:
    app = typer.Typer(
        help="YAWL in the cloud.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_global_options)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    # Most of a command's time goes to imports, which leave no garbage to look for.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        build()()
    except Refusal as refusal:
        tell(f"marina: {refusal}")
        sys.exit(EXIT_CODES[refusal.cause])
