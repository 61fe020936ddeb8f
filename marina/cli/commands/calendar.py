"""`marina calendar`."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Context, Option

from marina.cli import output, tenant
from marina.cli.output import AsJson
from marina.cli.tenant import connect, plain

if TYPE_CHECKING:
    from marina.schemas.calendar import Calendar

_SHOWN = {"Zone": "zone", "Working days": "working_days", "Holidays": "holidays"}
_CLOSED = {"closed on": "day", "holiday": "holiday"}


def register(app: typer.Typer) -> None:
    purpose = "See and set a tenant's time zone, working week and holidays."
    tenant.add_group(app, "calendar", purpose, show, change)


def _day(purpose: str) -> Any:
    return Option(parser=date.fromisoformat, metavar="DATE", help=f"{purpose} Repeatable.")


def _print(calendar: "Calendar", as_json: bool) -> None:
    output.print_record(plain(calendar), _SHOWN, as_json)
    if calendar.closed and not as_json:
        typer.echo()
        output.print_table(plain(calendar.closed), _CLOSED, False, "")


def show(
    context: Context,
    year: Annotated[int, Option(help="Whose closed days to list. This one, by default.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show the calendar, with a year's holidays and days off."""
    _print(connect(context).calendar.get(year), as_json)


def change(
    context: Context,
    zone: Annotated[str | None, Option(help="Such as Europe/Amsterdam.")] = None,
    week: Annotated[str | None, Option(help="The working days, such as mon,tue,wed.")] = None,
    holidays: Annotated[
        str | None, Option(help='A country or region, such as NL or DE-BY, or "" for none.')
    ] = None,
    close: Annotated[list[date] | None, _day("Add a day off of your own.")] = None,
    reopen: Annotated[list[date] | None, _day("Remove a day off of your own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change the calendar. Running timers and deadlines keep their times."""
    calendars, days_off = connect(context).calendar, None
    if close or reopen:
        days_off = sorted({*calendars.get().days_off, *(close or ())} - {*(reopen or ())})
    working_days = None if week is None else week.replace(",", " ").split()
    _print(calendars.change(zone, working_days, holidays, days_off), as_json)
