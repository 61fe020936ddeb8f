"""`marina convert` and `marina model-schema`. They need no server."""

from pathlib import Path
from typing import Annotated

import typer

from marina.cli import output
from marina.core.refusals import Cause, Refusal
from marina.runtime.files import read_file, write_text

_TEXT, _YAWL = (".yaml", ".yml"), (".yawl", ".xml")


def register(app: typer.Typer) -> None:
    app.command()(convert)
    app.command()(model_schema)


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A .yaml, .yawl or .bpmn file.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="A .yaml or .yawl file.")],
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """Write a model in another notation."""
    from marina.core.notations.files import as_text, check_model

    suffix = target.suffix.lower()
    if suffix not in (*_TEXT, *_YAWL):
        raise Refusal(Cause.INVALID, f"Cannot write {target}: its name must end in .yaml or .yawl.")
    if target.exists() and not force:
        raise Refusal(Cause.CONFLICT, f"{target} already exists. Rename it, or pass --force.")
    model = check_model(read_file(source))
    write_text(target, as_text(model) if suffix in _TEXT else model.yawl)
    for spec in model.specifications:
        for warning in spec.warnings:
            output.tell(f"Warning: {warning}")
    output.tell(f"Wrote {target}.")


def model_schema() -> None:
    """Print the JSON Schema with which editors complete a model's text."""
    from marina.core.notations import text

    output.print_json(text.model_schema())
