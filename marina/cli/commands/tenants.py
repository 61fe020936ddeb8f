"""`marina tenants`: the operator's commands for tenants."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from msgspec import UNSET
from typer import Argument, Context, Option

from marina.cli import output
from marina.cli.admin import add_group, connect, follow
from marina.cli.archive_keys import Identity, PassphraseFile, Recipients, key_of_archive, to_encrypt
from marina.cli.output import AsJson, Yes
from marina.cli.tenant import plain
from marina.core.refusals import Cause, Refusal
from marina.runtime.files import private_file

Name = Annotated[str, Argument(help="The tenant's name.")]
_LISTED = {
    "name": "name",
    "state": "state",
    "open cases": "usage.open_cases",
    "launched": "usage.launched_cases",
    "specifications": "usage.specifications",
    "requests": "usage.requests",
    "bytes stored": "usage.storage_bytes",
    "most bytes": "quotas.storage_bytes",
    "pinned to": "engines",
}
_ADDRESSES = {"Name": "name", "YAWL URL": "yawl_url", "Portal": "portal_url"}
_SECRETS = {"API key": "api_key", "Password of admin": "yawl_password"}
_SHOWN = _ADDRESSES | {
    "Title": "title",
    "State": "state",
    "Created": "created_at",
    "Open cases": "usage.open_cases",
    "Launched cases": "usage.launched_cases",
    "Specifications": "usage.specifications",
    "Requests": "usage.requests",
    "Bytes stored": "usage.storage_bytes",
    "Most open cases": "quotas.open_cases",
    "Most per specification": "quotas.open_cases_per_specification",
    "Most specifications": "quotas.specifications",
    "Most requests a second": "quotas.requests_per_second",
    "Most bytes stored": "quotas.storage_bytes",
    "Most mails an hour": "quotas.mails_per_hour",
    "Pinned to engines": "engines",
    "Days to keep finished cases": "keep_finished_days",
    "Days to keep its audit log": "keep_audit_days",
    "Codelets": "codelets",
    "Pools": "pools",
}


def register(app: typer.Typer) -> None:
    commands = (list_tenants, ("set", configure), add, show, usage, incidents, pin, suspend, resume)
    purpose = "Add, change, move and remove tenants."
    add_group(app, "tenants", purpose, *commands, release, rotate, remove, export, import_tenant)


def list_tenants(context: Context, as_json: AsJson = False) -> None:
    """List tenants with their usage."""
    none = "There are no tenants. Add one with: marina tenants add NAME"
    output.print_table(map(plain, connect(context).tenants.list()), _LISTED, as_json, none)


def _print_credentials(credentials: dict[str, Any], as_json: bool) -> None:
    fresh = {label: field for label, field in _SECRETS.items() if field in credentials}
    output.print_record(credentials, _ADDRESSES | fresh, as_json)
    if not as_json:
        output.tell("Keep these now. They are not shown again.")


def add(
    context: Context,
    name: Name,
    title: Annotated[str, Option(help="The name that its portal shows.")] = "",
    as_json: AsJson = False,
) -> None:
    """Add a tenant, and print its credentials."""
    _print_credentials(plain(connect(context).tenants.add(name, title=title or UNSET)), as_json)


def show(context: Context, name: Name, as_json: AsJson = False) -> None:
    """Show a tenant's settings and usage."""
    output.print_record(plain(connect(context).tenants.get(name)), _SHOWN, as_json)


def usage(
    context: Context,
    name: Name,
    days: Annotated[int, Option(help="How many days to show.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Show a tenant's requests by day."""
    counted = plain(connect(context).tenants.usage(name, days))
    output.print_table(counted, {"day": "day", "requests": "requests"}, as_json, "")


def incidents(
    context: Context,
    name: Annotated[str, Argument(help="Only this tenant's.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the open incidents of all tenants, or of one."""
    found = map(plain, connect(context).monitoring.incidents(name))
    columns = {"tenant": "tenant", "case": "number", "time": "at", "task": "task"}
    output.print_table(found, columns | {"cause": "message"}, as_json, "No incident is open.")


def _number_or(word: str, purpose: str) -> Any:
    return Option(metavar=f"N|{word}", help=purpose)


def _numbers(word: str, **given: str | None) -> dict[str, str | None]:
    return {name: None if text == word else text for name, text in given.items() if text}


def _names(listed: str | None) -> list[str] | None:
    return None if listed is None else listed.replace(",", " ").split()


def configure(
    context: Context,
    name: Name,
    open_cases: Annotated[str | None, _number_or("default", "Most open cases in all.")] = None,
    open_cases_per_specification: Annotated[
        str | None, _number_or("default", "Most open cases of one specification.")
    ] = None,
    specifications: Annotated[str | None, _number_or("default", "Most specifications.")] = None,
    requests_per_second: Annotated[str | None, _number_or("default", "Most requests.")] = None,
    storage: Annotated[
        str | None, _number_or("default", "Most bytes stored, or with a unit, as 50GiB.")
    ] = None,
    mails_per_hour: Annotated[str | None, _number_or("default", "Most mails.")] = None,
    keep_finished_days: Annotated[
        str | None, _number_or("forever", "Delete finished cases after this many days.")
    ] = None,
    keep_audit_days: Annotated[int | None, Option(help="Keep its audit entries this long.")] = None,
    title: Annotated[str | None, Option(help="The name that its portal shows.")] = None,
    colour: Annotated[str | None, Option(help="Its portal's colour, as #rrggbb.")] = None,
    codelets: Annotated[
        str | None, Option(help="Installed codelets that it may use, separated by commas.")
    ] = None,
    pools: Annotated[
        str | None, Option(help="Pools of nodes that it may use, separated by commas.")
    ] = None,
    run_automated_tasks: Annotated[
        bool | None, Option(help="Run them in Marina even though it has a DefaultWorklist.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change quotas, retention and other settings."""
    quotas = _numbers(
        "default",
        open_cases=open_cases,
        open_cases_per_specification=open_cases_per_specification,
        specifications=specifications,
        requests_per_second=requests_per_second,
        storage_bytes=storage,
        mails_per_hour=mails_per_hour,
    )
    others = {
        "quotas": quotas or None,
        "keep_audit_days": keep_audit_days,
        "title": title,
        "colour": colour,
        "codelets": _names(codelets),
        "pools": _names(pools),
        "run_automated_tasks": run_automated_tasks,
    }
    changes: dict[str, Any] = {name: value for name, value in others.items() if value is not None}
    if not (changes := changes | _numbers("forever", keep_finished_days=keep_finished_days)):
        raise typer.BadParameter("Name at least one setting.")
    tenant = connect(context).tenants.configure(name, **changes)
    output.print_record(plain(tenant), _SHOWN, as_json)
    for warning in tenant.warnings:
        output.tell(warning)


def pin(
    context: Context,
    name: Name,
    engines: Annotated[list[int] | None, Argument(help="Engine ids. None unpins it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give a tenant engines of its own."""
    tenant = plain(connect(context).tenants.configure(name, engines=engines or []))
    where = f"engines {', '.join(map(str, tenant['engines']))}" if engines else "the shared engines"
    output.report(tenant, f"{name} now runs on {where}.", as_json)


def suspend(context: Context, name: Name, as_json: AsJson = False) -> None:
    """Refuse a tenant's calls. Its timers, deliveries and automated tasks wait."""
    tenant = plain(connect(context).tenants.suspend(name))
    output.report(tenant, f"{name} is suspended.", as_json)


def resume(context: Context, name: Name, as_json: AsJson = False) -> None:
    """Serve a suspended tenant again."""
    tenant = plain(connect(context).tenants.resume(name))
    output.report(tenant, f"{name} is {tenant['state']}.", as_json)


def release(
    context: Context,
    name: Annotated[str, Argument(help="The tenant's name.")] = "",
    every: Annotated[bool, Option("--all", help="Every restored tenant.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let a restored or imported tenant run its timers, call its services and send mail."""
    if bool(name) == every:
        raise typer.BadParameter("Name one tenant, or give --all.")
    tenants = connect(context).tenants
    names = [name] if name else [one.name for one in tenants.list() if one.restored]
    released = [plain(tenants.release(one)) for one in names]
    output.print_table(released, {"name": "name", "state": "state"}, as_json, "None is restored.")


def rotate(
    context: Context,
    name: Name,
    api_key: Annotated[bool, Option("--api-key", help="Only its API keys.")] = False,
    password: Annotated[bool, Option("--password", help="Only the password of admin.")] = False,
    grace: Annotated[int, Option(help="Seconds for which old API keys go on working.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Replace a tenant's API keys and the password of its YAWL user admin."""
    changes: dict[str, Any] = {"grace_seconds": grace}
    if api_key != password:
        changes["secrets"] = ["api_key" if api_key else "yawl_password"]
    _print_credentials(plain(connect(context).tenants.rotate(name, **changes)), as_json)


def remove(context: Context, name: Name, yes: Yes = False, as_json: AsJson = False) -> None:
    """Remove a tenant with all its data, for good."""
    tenants = connect(context).tenants
    confirmation = name
    if not yes:
        open_cases = tenants.get(name).usage.open_cases
        if not sys.stdin.isatty():
            raise Refusal(Cause.INVALID, f"This deletes all data of {name}. Confirm with --yes.")
        question = f"This deletes {open_cases} open cases and all history. Type the tenant's name"
        confirmation = typer.prompt(question, err=True)
    tenants.remove(name, confirmation)
    with output.progress_bar(f"Deleting the data of {name}") as advance:
        for job in follow(tenants.jobs, lambda j: (j.name, j.stage) == (name, "removing")):
            advance(job.done, job.total or None)
    output.report({"name": name, "state": "removed"}, f"{name} is removed.", as_json)


def export(
    context: Context,
    name: Name,
    file: Annotated[Path | None, Argument(help="NAME.marina by default.")] = None,
    recipients: Recipients = None,
    passphrase_file: PassphraseFile = None,
    force: Annotated[bool, Option("--force", help="Overwrite the file.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a whole tenant to an archive, while it runs."""
    file = file or Path(f"{name}.marina")
    recipients, passphrase = to_encrypt(recipients, passphrase_file)
    with private_file(file, force) as archive, output.progress_bar(f"Packing {name}") as advance:
        for chunk in connect(context, timeout_seconds=None).tenants.export(
            name, ",".join(recipients), passphrase
        ):
            archive.write(chunk)
            advance(archive.tell(), None, f"Received {archive.tell() >> 20} MB")
    written = {"name": name, "file": str(file), "bytes": file.stat().st_size}
    output.report(
        written, f"Wrote {file}. Its secrets are encrypted, and its case data is not.", as_json
    )


def import_tenant(
    context: Context,
    file: Annotated[Path, Argument(help="An exported tenant.", exists=True, dir_okay=False)],
    name: Annotated[str, Option(help="Another name than it had.")] = "",
    live: Annotated[bool, Option("--live", help="A real move: do not hold it.")] = False,
    identity: Identity = None,
    passphrase_file: PassphraseFile = None,
    as_json: AsJson = False,
) -> None:
    """Add a tenant from an archive, wholly or not at all."""
    key = key_of_archive(file, identity, passphrase_file)
    with output.progress_bar("Sending") as advance:
        imported = plain(_send_archive(context, file, name, live, key, advance))
    tenant, cases = imported["tenant"], imported["rows"].get("cases", 0)
    sentence = f"Imported {tenant['name']}: {cases} cases, {tenant['usage']['open_cases']} open."
    output.report(imported, sentence, as_json)
    for note in imported["notes"]:
        output.tell(note)


def _send_archive(
    context: Context, file: Path, name: str, live: bool, key: str, advance: output.Progress
) -> Any:
    import threading
    from concurrent.futures import Future, wait

    def chunks() -> Iterator[bytes]:
        with file.open("rb") as archive:
            while chunk := archive.read(1 << 20):
                yield chunk
                advance(archive.tell(), file.stat().st_size)

    def send() -> None:
        try:
            archive = cast(bytes, chunks())
            answer.set_result(tenants.import_archive(archive, name, archive_key=key, live=live))
        except Exception as error:
            answer.set_exception(error)

    answer: Future[Any] = Future()
    tenants = connect(context, timeout_seconds=None).tenants
    others = {job.name for job in tenants.jobs() if job.stage != "removing"}
    threading.Thread(target=send, daemon=True).start()  # unlike a pool's, Ctrl-C leaves it behind
    while not wait([answer], 0.25).done:
        for job in tenants.jobs():
            if job.stage != "removing" and job.name not in others:
                advance(job.done, job.total, job.stage.capitalize())
    return answer.result()
