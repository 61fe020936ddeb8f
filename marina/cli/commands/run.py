"""`marina run`: one case of a model, with no server."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from marina.cli.output import AsJson
from marina.cli.tenant import DataText, Pairs
from marina.runtime.files import read_file


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    file: Annotated[Path, Argument(help="A model: .yaml, .yawl or .bpmn.")],
    pairs: Pairs = None,
    data: DataText = "",
    specification: Annotated[str, Option(help="Its URI, if the file holds several.")] = "",
    script: Annotated[
        Path | None, Option(help="A file of steps, one a line. By default, standard input.")
    ] = None,
    auto: Annotated[
        bool, Option("--auto", help="After the script, go on to the end with made-up data.")
    ] = False,
    seed: Annotated[int, Option(help="For the choices of --auto.")] = 0,
    zone: Annotated[str, Option(help="The time zone, such as Europe/Amsterdam.")] = "UTC",
    holidays: Annotated[str, Option(help="Whose public holidays count, such as NL.")] = "",
    as_json: AsJson = False,
) -> None:
    """Step through a case on this machine, by hand or from a script. Nothing is stored."""
    from marina.cli.stepping.running import RunOptions, run_file
    from marina.core.calendars import UTC_CALENDAR, checked_calendar

    calendar = checked_calendar(zone, list(UTC_CALENDAR.working_days), holidays, [])
    steps = None if script is None else read_file(script)
    options = RunOptions(specification, pairs or [], data, steps, auto, seed, as_json, calendar)
    run_file(read_file(file), options)
