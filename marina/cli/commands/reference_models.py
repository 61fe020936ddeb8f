"""`marina references`: the operator's commands for reference models."""

from pathlib import Path
from typing import Annotated

import typer

from marina.cli import output
from marina.cli.admin import add_group, connect
from marina.cli.tenant import plain
from marina.runtime.files import read_file

Name = Annotated[str, typer.Argument(help="Lower-case letters, digits, - and _.")]

_COLUMNS = {"name": "name", "title": "title", "version": "version", "published": "published_at"}


def register(app: typer.Typer) -> None:
    purpose = "Publish models that every tenant may configure."
    add_group(app, "references", purpose, publish, list_all, withdraw)


def publish(
    context: typer.Context,
    name: Name,
    file: Annotated[Path, typer.Argument(help="A model with configurable tasks.")],
    as_json: output.AsJson = False,
) -> None:
    """Publish a reference model, or replace one. What tenants have made of it stays."""
    made = connect(context).references.publish(name, read_file(file))
    output.report(plain(made), f"Published {name} version {made.version}. {made.summary}", as_json)
    for warning in made.warnings:
        output.tell(f"Warning: {warning}")


def list_all(context: typer.Context, as_json: output.AsJson = False) -> None:
    """List the reference models."""
    none = "There are none. Add one with: marina references publish NAME FILE"
    output.print_table(plain(connect(context).references.list()), _COLUMNS, as_json, none)


def withdraw(context: typer.Context, name: Name) -> None:
    """Stop offering a reference model. What tenants have made of it stays."""
    connect(context).references.withdraw(name)
    typer.echo(f"Withdrew {name}.")
