"""Data, and what a task asks for, as people read it."""

from collections.abc import Mapping
from typing import Any

import typer

from marina.cli import output
from marina.cli.case_data.arguments import Variables, as_cells
from marina.core.datatypes.cells import column_names, column_shape
from marina.core.datatypes.error_messages import wanted
from marina.core.model import Specification


def print_data(heading: str, data: Mapping[str, Any] | None) -> None:
    if cells := list(as_cells(data)):
        typer.echo(f"\n{heading}")
        output.print_rows([(f"  {name}", text) for name, text in cells])


def questions(spec: Specification, variables: Variables) -> dict[str, str]:
    """The name of each simple value, and what it must be."""
    names = column_names(spec, variables)
    in_order = sorted(names, key=lambda name: _position(name, variables))
    return {name: wanted(column_shape(spec, variables, name)) for name in in_order}


def _position(column: str, variables: Variables) -> int:
    fitting = (n for n, name in enumerate(variables) if f"{column}.".startswith(f"{name}."))
    return next(fitting, 0)
