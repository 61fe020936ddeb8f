"""`marina offline` and `marina checkouts`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from marina.cli import output, tenant
from marina.cli.output import AsJson
from marina.cli.tenant import Limit, connect, plain
from marina.runtime.files import read_file
from marina.schemas.checkouts import DEFAULT_HOURS

ItemId = Annotated[str, Argument(help="A work item's id, such as 7:Look_up_client.")]
Id = Annotated[str, Argument(help="The check-out's id.")]
Bundle = Annotated[Path, Argument(help="The file of offline work.")]
Person = Annotated[str, Option(help="The user name of whoever does the work.")]
Force = Annotated[bool, Option("--force", help="Overwrite the file, and any work in it.")]

Kept = Annotated[str, Argument(help="The id that `show` gives the kept work.")]
_LISTED = {"id": "id", "case": "case", "with": "taken_by", "state": "state", "until": "expires_at"}
_SHOWN = {heading.capitalize(): path for heading, path in _LISTED.items()} | {"Tasks": "tasks"}
_OPTIONS = {"exit": "exit", "tasks": "tasks", "obstacle": "obstacle"}


def register(app: typer.Typer) -> None:
    app.command()(offline)
    commands = (options, take, download, return_work, list_checkouts, show, revoke, apply, discard)
    tenant.add_group(app, "checkouts", "Take part of a case offline, and return it.", *commands)


def offline(
    file: Bundle,
    port: Annotated[int, Option(min=0, max=65535, help="By default, any that is free.")] = 0,
) -> None:
    """Do checked-out work in a browser, with no network. Every step is saved in the file."""
    import asyncio

    from marina.cli.offline_server import serve

    asyncio.run(serve(file, port))


def options(context: Context, item: ItemId, person: Person = "", as_json: AsJson = False) -> None:
    """List the partitions that can go offline with a work item."""
    found = connect(context).checkouts.options(item, person=person)
    output.print_table(map(plain, found), _OPTIONS, as_json, f"{item} is in no partition.")


def take(
    context: Context,
    item: ItemId,
    file: Bundle,
    person: Person = "",
    exit: Annotated[str, Option(help="The last task. By default, as many as can be.")] = "",
    hours: Annotated[float, Option(help="How long to reserve them.")] = DEFAULT_HOURS,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Reserve a partition, and write its file."""
    from marina.runtime.files import private_file

    checkouts = connect(context).checkouts
    with private_file(file, force) as written:
        taken = checkouts.take(item, person=person, exit=exit, hours=hours)
        written.write(checkouts.download(taken.id))
    sentence = f"Check-out {taken.id} has {', '.join(taken.tasks)}. Run: marina offline {file}"
    output.report(plain(taken), sentence, as_json)


def download(context: Context, checkout: Id, file: Bundle, force: Force = False) -> None:
    """Write a check-out's file again, with no work in it."""
    from marina.runtime.files import private_file

    with private_file(file, force) as written:
        written.write(connect(context).checkouts.download(checkout))


def return_work(context: Context, file: Bundle, as_json: AsJson = False) -> None:
    """Return the work in a file, and end its reservation. It takes effect once."""
    receipt = connect(context).checkouts.give_back(read_file(file))
    sentence = f"Case {receipt.checkout.case} has taken the work. Completed tasks: {receipt.steps}."
    if receipt.repeated:
        sentence = "This work had already been returned. Nothing was done twice."
    elif not receipt.finished:
        sentence += " The rest is on offer again."
    output.report(plain(receipt), sentence, as_json)


def list_checkouts(
    context: Context,
    case: Annotated[str, Option(help="Only those of this case.")] = "",
    kept: Annotated[
        bool, Option("--kept", help="Only those with work to apply or discard.")
    ] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List check-outs, the newest first."""
    found = tenant.first(connect(context).checkouts.search(case, kept), limit)
    output.print_table(found, _LISTED, as_json, "Nothing has been checked out.")


def show(context: Context, checkout: Id, as_json: AsJson = False) -> None:
    """Show a check-out, and what was entered in the files that have come back."""
    from marina.cli.case_data.display import print_data

    found = connect(context).checkouts.get(checkout)
    output.print_record(plain(found), _SHOWN, as_json)
    for made in () if as_json else found.returns:
        outcome = f"{made.refusal} It is kept as {made.id}." if made.refusal else "It took effect."
        typer.echo(output.strip_controls(f"\nReturned {made.at:%Y-%m-%d %H:%M} UTC. {outcome}"))
        for one in made.entered:
            print_data(
                output.strip_controls(one.task) + ("" if one.done_at else " (draft)"), one.data
            )


def revoke(context: Context, checkout: Id, as_json: AsJson = False) -> None:
    """End a reservation. Work that is returned afterwards is only kept."""
    revoked = connect(context).checkouts.revoke(checkout)
    output.report(plain(revoked), f"Revoked {revoked.id}. Its tasks are on offer again.", as_json)


def apply(context: Context, checkout: Id, kept: Kept, as_json: AsJson = False) -> None:
    """Let kept work take effect. Whoever holds one of its tasks loses it."""
    receipt = connect(context).checkouts.apply(checkout, kept)
    output.report(plain(receipt), f"Case {receipt.checkout.case} has taken the work.", as_json)


def discard(context: Context, checkout: Id, kept: Kept, as_json: AsJson = False) -> None:
    """Delete work that was returned and took no effect."""
    connect(context).checkouts.discard(checkout, kept)
    output.report({"id": kept, "state": "discarded"}, "The work is discarded.", as_json)
