"""`marina cases`."""

import math
from collections.abc import Callable
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Context, Option

from marina.cli import output, tenant
from marina.cli.case_changes import migrate, repair
from marina.cli.case_erasure import erase, erasures
from marina.cli.case_results import Id, Ids, Reason, report_each
from marina.cli.output import AsJson
from marina.cli.tenant import DataText, Limit, OutputFile, Pairs, Version, connect, plain
from marina.core.refusals import Cause, Refusal
from marina.runtime.files import read_file
from marina.schemas.cases import PLAIN_ACTIONS, PlainAction

if TYPE_CHECKING:
    from marina.client import Case

_PATIENT_SECONDS = 60
_IN_FILE = "With --from"


def _time(purpose: str) -> Any:
    def parse(text: str) -> datetime:
        return datetime.fromisoformat(text).astimezone()

    return Option(parser=parse, metavar="TIME", help=f"{purpose} Such as 2030-01-31T09:00.")


_LISTED = {"id": "id", "specification": "specification.uri", "version": "specification.version"}
_LISTED |= {"state": "state", "reference": "reference", "started": "started_at"}
_LISTED |= {"ended": "ended_at", "due": "due_at", "overdue": "overdue"}
_SHOWN = {heading.capitalize(): path for heading, path in _LISTED.items()}
_ITEMS = {
    "item": "id",
    "status": "status",
    "holder": "holder",
    "due": "due_at",
    "overdue": "overdue",
}
_EVENTS = {"time": "at", "event": "type", "item": "item.id", "status": "item.status"}
_EVENTS |= {"by": "actor", "note": "note"}


def register(app: typer.Typer) -> None:
    tenant.add_group(
        app,
        "cases",
        "Launch, find and steer a tenant's cases.",
        *(launch, list_all, show, wait, history, correct),
        *starmap(_plain, PLAIN_ACTIONS.items()),
        *(cancel, xes, migrate, repair, erase, erasures),
    )


def launch(
    context: Context,
    specification: Annotated[str, Argument(help="Its URI or id.")],
    pairs: Pairs = None,
    data: DataText = "",
    version: Version = "",
    reference: Annotated[str, Option(help="Your own name for the case.")] = "",
    start_at: Annotated[datetime | None, _time("Put off the start.")] = None,
    file: Annotated[
        Path | None, Option("--from", help=".xlsx, CSV or JSON Lines: one case for each row.")
    ] = None,
    key: Annotated[
        str, Option(metavar="COLUMN", help=f"{_IN_FILE}: the column of references.")
    ] = "",
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help=f"{_IN_FILE}: leave it out. Repeatable.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, Option(help=f"{_IN_FILE}: the decimal mark.")
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None, Option(help=f"{_IN_FILE}: the order within dates.")
    ] = None,
    encoding: Annotated[
        str, Option(help=f"{_IN_FILE}: that of a CSV file not in Unicode, such as windows-1252.")
    ] = "",
    batch: Annotated[
        str, Option(metavar="NAME", help=f"{_IN_FILE}: rows are launched once for each name.")
    ] = "",
    dry_run: Annotated[bool, Option("--dry-run", help=f"{_IN_FILE}: only check.")] = False,
    as_json: AsJson = False,
) -> None:
    """Launch a case, or one for each row of a file."""
    from marina.cli.case_data import arguments, from_file, number_formats, rows
    from marina.core.spreadsheets import to_unicode

    if file and any((pairs, data, reference, start_at)):
        raise typer.BadParameter("With --from, all data and references come from the file.")
    if not file and any((key, ignore, decimal, dates, encoding, batch, dry_run)):
        raise typer.BadParameter("These options go with --from FILE.")
    client = connect(context)
    if file:
        loaded = client.specifications.get(specification, version)
        conventions = number_formats.Conventions(decimal or "", dates or "")
        layout = rows.Layout(conventions, key, tuple(ignore or ()))
        client, content = connect(context, _PATIENT_SECONDS), to_unicode(read_file(file), encoding)
        from_file.launch_file(
            client, loaded, content, layout, batch=batch, dry_run=dry_run, as_json=as_json
        )
        return
    if pairs:
        model = tenant.model_of(client, specification, version)
        given, version = arguments.given_data(model, model.root.inputs, pairs, data), model.version
    else:
        given = arguments.json_data(data)
    case = client.cases.launch(
        specification, given, version=version, reference=reference, start_at=start_at
    )
    work = f" Its work: {', '.join(item.id for item in case.items)}" if case.items else ""
    output.report(plain(case), f"Case {case.id} is {case.state}.{work}", as_json)


def list_all(
    context: Context,
    specification: Annotated[str, Argument(help="Only those of this one.")] = "",
    version: Version = "",
    state: Annotated[
        list[str] | None, Option(help="Such as open, running or completed. Repeatable.")
    ] = None,
    reference: Annotated[str, Option(help="Only cases with this reference.")] = "",
    since: Annotated[datetime | None, _time("Started at or after.")] = None,
    before: Annotated[datetime | None, _time("Started before.")] = None,
    overdue: Annotated[bool, Option("--overdue", help="Only those past their deadline.")] = False,
    search: tenant.Search = "",
    where: tenant.Where = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List cases, the newest first."""
    found = connect(context).cases.search(
        specification,
        version=version,
        state=state or (),
        reference=reference,
        started_from=since,
        started_before=before,
        q=search,
        where=where or (),
        overdue=overdue or None,
    )
    output.print_table(tenant.first(found, limit), _LISTED, as_json, "There are no such cases.")


def _print_case(case: "Case", as_json: bool) -> None:
    from marina.cli.case_data.display import print_data

    output.print_record(plain(case), _SHOWN, as_json)
    if as_json:
        return
    print_data("Data", case.data)
    if case.items:
        typer.echo()
        output.print_table(plain(case.items), _ITEMS, False, "")
    if case.incidents:
        typer.echo()
        output.print_table(plain(case.incidents), {"incident": "id", "cause": "message"}, False, "")


def show(context: Context, case: Id, as_json: AsJson = False) -> None:
    """Show a case with its data and its work."""
    _print_case(connect(context).cases.get(case), as_json)


def wait(
    context: Context,
    case: Id,
    timeout: Annotated[
        float, Option(min=0, metavar="SECONDS", help="Give up after this long.")
    ] = math.inf,
    as_json: AsJson = False,
) -> None:
    """Wait for a case to end. It fails unless the case completes."""
    connect(context).cases.get(case)
    try:
        with output.progress_bar(f"Waiting for case {case}"):
            found = connect(context, _PATIENT_SECONDS).cases.wait(case, timeout)
    except TimeoutError as error:
        raise Refusal(Cause.CONFLICT, str(error)) from None
    _print_case(found, as_json)
    if found.state != "completed":
        raise Refusal(Cause.CONFLICT, f"Case {case} is {found.state}.")


def history(context: Context, case: Id, as_json: AsJson = False) -> None:
    """List what has happened in a case."""
    output.print_table(map(plain, connect(context).cases.history(case)), _EVENTS, as_json, "")


def correct(
    context: Context,
    case: Annotated[str, Argument(help="A case, or one of its subnets, such as 7.1.")],
    pairs: Pairs = None,
    data: DataText = "",
    as_json: AsJson = False,
) -> None:
    """Overwrite variables of a running case, each as a whole."""
    from marina.cli.case_data.arguments import given_data

    client = connect(context)
    found = client.cases.get(case.partition(".")[0])
    model = tenant.model_of(client, found.specification.id, found.specification.version)
    net = next((model.nets[one.net] for one in found.nets if one.id == case), model.root)
    if not (given := given_data(model, net.variables, pairs or (), data)):
        raise typer.BadParameter("Name at least one variable.")
    corrected = client.cases.correct(case, given)
    output.report({"data": corrected}, f"Corrected {', '.join(given)} in case {case}.", as_json)


def _plain(name: str, action: PlainAction) -> Callable[..., None]:
    def command(context: Context, cases: Ids, as_json: AsJson = False) -> None:
        on_many = getattr(connect(context).cases, f"{name}_many")
        report_each(on_many, cases, action.done.capitalize(), as_json)

    command.__name__, command.__doc__ = name, action.help
    return command


def cancel(context: Context, cases: Ids, reason: Reason = "", as_json: AsJson = False) -> None:
    """End cases for good."""
    report_each(
        lambda ids: connect(context).cases.cancel_many(ids, reason), cases, "Cancelled", as_json
    )


def xes(context: Context, case: Id, file: OutputFile = None) -> None:
    """Export a case's event log."""
    tenant.write_document(connect(context).cases.xes(case), file)
