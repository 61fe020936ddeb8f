"""`marina loops`: how the stages of each automated loop in a file would run."""

from pathlib import Path
from typing import Annotated

import typer

from marina.runtime.files import read_file


def register(app: typer.Typer) -> None:
    app.command()(loops)


def loops(
    file: Annotated[
        Path, typer.Argument(help="A model: .yaml, .yawl or .bpmn.", exists=True, dir_okay=False)
    ],
    cores: Annotated[int, typer.Option(help="How many cores the case may use.", min=1)] = 8,
    iterations: Annotated[int, typer.Option(help="How many instances.", min=1)] = 100,
) -> None:
    """Classify the stages of automated loops as DOALL, DOACROSS or DOPIPE."""
    from marina.core.automation.loops import automated_loops, classify
    from marina.core.notations.files import read_model

    lines = [
        f"{task.id}: {stage} {mode}"
        for spec in read_model(read_file(file)).specifications
        for task in automated_loops(spec)
        for stage, mode in classify(spec, task, cores, iterations).items()
    ]
    typer.echo("\n".join(lines) or "No multiple-instance task has an automated body.")
