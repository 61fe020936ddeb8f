"""`marina plan`: a schedule for one case of a specification on a number of cores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from marina.cli import output
from marina.runtime.files import read_file, write_text

if TYPE_CHECKING:
    from marina.analysis.planning import Plan


def register(app: typer.Typer) -> None:
    app.command()(plan)


def plan(
    file: Annotated[
        Path, typer.Argument(help="A model: .yaml, .yawl or .bpmn.", exists=True, dir_okay=False)
    ],
    cores: Annotated[int, typer.Option(help="How many cores the case may use.", min=1)],
    costs: Annotated[
        Path | None,
        typer.Option(help=".xlsx, CSV or JSON with each task's cost.", exists=True, dir_okay=False),
    ] = None,
    encoding: Annotated[
        str, typer.Option(help="Of a CSV file that is not in Unicode, such as windows-1252.")
    ] = "",
    as_json: output.AsJson = False,
    svg: Annotated[
        Path | None, typer.Option(help="Write a Gantt chart to this file.", dir_okay=False)
    ] = None,
) -> None:
    """Plan one case on several cores: schedule, critical path and degree of parallelism."""
    from marina.analysis import planning
    from marina.core.notations.files import read_model
    from marina.core.spreadsheets import to_unicode

    spec, *others = read_model(read_file(file)).specifications
    known = planning.read_costs(to_unicode(read_file(costs), encoding)) if costs else None
    made = planning.plan(spec, cores, known)
    if others:
        made.notes.append(f"The file has {len(others) + 1} specifications. This is the first.")
    if svg:
        write_text(svg, planning.gantt(made))
    if as_json:
        output.print_json(made)
    else:
        typer.echo("\n".join(map(output.strip_controls, _report(made))))


def _report(made: "Plan") -> list[str]:
    from marina.analysis.planning.chart import format_time, headline

    rows = [("Start", "End", "Cores", "Task")]
    for slot in made.schedule:
        if slot.task:
            name = f"{slot.id} (if chosen)" if slot.alternative else slot.id
            rows.append(
                (
                    format_time(slot.start),
                    format_time(slot.end),
                    ",".join(map(str, slot.cores)),
                    name,
                )
            )
    start, end, cores = (max(len(row[column]) for row in rows) for column in range(3))
    return [
        f"{headline(made)}.",
        "",
        *(f"{a:>{start}}  {b:>{end}}  {c:<{cores}}  {task}" for a, b, c, task in rows),
        "",
        f"Lower bound:           {format_time(made.lower_bound)}",
        f"Greatest parallelism:  {made.parallelism}",
        f"Critical path:         {' > '.join(made.critical_path) or 'no tasks'}"
        f" ({format_time(made.critical_length)})",
        *(f"Warning: {warning}" for warning in made.warnings),
        *(f"Note: {note}" for note in made.notes),
    ]
