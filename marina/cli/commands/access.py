"""`marina keys`, `marina webhooks` and `marina people`."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from msgspec.structs import asdict
from typer import Argument, Context, Option

from marina.cli import output
from marina.cli.output import AsJson, Yes
from marina.cli.tenant import add_group, connect, plain
from marina.runtime.files import read_file

if TYPE_CHECKING:
    from marina.schemas.people import Imported
    from marina.schemas.scopes import Scope

KeyId = Annotated[str, Argument(help="The id that `marina keys list` shows.")]
WebhookId = Annotated[str, Argument(help="The id that `marina webhooks list` shows.")]
Events = Annotated[
    list[str] | None, Option("--event", help="Such as case.completed. Repeatable; all by default.")
]
Headers = Annotated[
    list[str] | None,
    Option("--header", help="Such as 'Authorization: Bearer ${secret:NAME}'. Repeatable."),
]
Days = Annotated[
    int | None, Option("--days", min=1, max=36_500, help="After how many the new key expires.")
]

_KEYS = {"id": "id", "name": "name", "begins": "hint", "scopes": "scopes", "models": "models"}
_KEYS |= {"created": "created_at", "expires": "expires_at"}
_WEBHOOKS = {"id": "id", "url": "url", "description": "description", "events": "events"}
_WEBHOOKS |= {"failing": "failing.error", "disabled": "disabled_at", "dropped": "dropped_cases"}
_PEOPLE = {"login": "login", "name": "name", "roles": "roles", "administrator": "administrator"}


def register(app: typer.Typer) -> None:
    add_group(app, "keys", "Manage a tenant's API keys.", list_keys, create_key, rotate, revoke)
    hooks = (list_webhooks, create_webhook, change, delete)
    add_group(app, "webhooks", "Have a tenant's events posted to URLs.", *hooks)
    add_group(app, "people", "Manage who works in the portal.", list_people, import_people, remove)


def _print_secret(made: object, label: str, field: str, as_json: bool) -> None:
    output.print_record(plain(made), {"Id": "id", label: field}, as_json)
    if not as_json:
        output.tell("Keep it now. It is not shown again.")


def _after(days: int | None) -> datetime | None:
    return datetime.now(UTC) + timedelta(days) if days else None


def list_keys(context: Context, as_json: AsJson = False) -> None:
    """List the keys that work."""
    output.print_table(plain(connect(context).keys.list()), _KEYS, as_json, "")


def create_key(
    context: Context,
    name: Annotated[str, Argument(help="It goes into the history of cases.")],
    scopes: Annotated[
        list[str] | None,
        Option(
            "--scope", help="read, launch, work, message or, by default, administer. Repeatable."
        ),
    ] = None,
    models: Annotated[
        list[str] | None, Option("--model", help="Only for this specification. Repeatable.")
    ] = None,
    days: Days = None,
    read_only: Annotated[bool, Option("--read-only", help="The same as --scope read.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it."""
    wanted = cast("list[Scope] | None", scopes or None)  # the server checks them
    made = connect(context).keys.create(name, read_only, wanted, models or None, _after(days))
    _print_secret(made, "Key", "key", as_json)


def rotate(
    context: Context,
    key: KeyId,
    grace: Annotated[int, Option(help="Seconds for which the old key goes on working.")] = 0,
    days: Days = None,
    as_json: AsJson = False,
) -> None:
    """Replace a key by a new one with the same name and rights."""
    _print_secret(connect(context).keys.rotate(key, grace, _after(days)), "Key", "key", as_json)


def revoke(context: Context, key: KeyId, as_json: AsJson = False) -> None:
    """End a key at once."""
    connect(context).keys.revoke(key)
    output.report({"id": key, "state": "revoked"}, f"Revoked key {key}.", as_json)


def list_webhooks(context: Context, as_json: AsJson = False) -> None:
    """List webhooks."""
    listed = [plain(asdict(one)) for one in connect(context).webhooks.list()]
    output.print_table(listed, _WEBHOOKS, as_json, "There are no webhooks.")
    if listed and listed[0]["warning"] and not as_json:
        output.tell(listed[0]["warning"])


def _headers(lines: list[str]) -> dict[str, str]:
    pairs = [line.partition(":") for line in lines if line]
    if not all(colon for _, colon, _ in pairs):
        raise typer.BadParameter("A header looks like 'Name: value'.", param_hint="--header")
    return {name.strip(): value.strip() for name, _, value in pairs}


def create_webhook(
    context: Context,
    url: Annotated[str, Argument(help="Where its events are posted.")],
    events: Events = None,
    description: Annotated[str, Option(help="What it is for.")] = "",
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that signs its calls."""
    made = connect(context).webhooks.create(url, events or (), description, _headers(headers or []))
    _print_secret(made, "Secret", "secret", as_json)
    if made.warning and not as_json:
        output.tell(made.warning)


def change(
    context: Context,
    webhook: WebhookId,
    url: Annotated[str, Option("--to", help="A new URL.")] = "",
    events: Events = None,
    description: Annotated[str | None, Option(help="What it is for.")] = None,
    headers: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Change a webhook, and enable it. What is left out stays as it is."""
    webhooks = connect(context).webhooks
    old = webhooks.get(webhook)
    description = old.description if description is None else description
    sent = _headers(headers) if headers else old.headers
    changed = webhooks.change(webhook, url or old.url, events or old.events, description, sent)
    output.report(plain(asdict(changed)), f"Changed {webhook}.", as_json)


def delete(context: Context, webhook: WebhookId, as_json: AsJson = False) -> None:
    """Remove a webhook, with what it has not yet been sent."""
    connect(context).webhooks.delete(webhook)
    output.report({"id": webhook, "state": "deleted"}, f"Deleted {webhook}.", as_json)


def list_people(context: Context, as_json: AsJson = False) -> None:
    """List people with their roles."""
    none = "There is nobody yet. Add people with: marina people import FILE"
    output.print_table(plain(connect(context).people.list()), _PEOPLE, as_json, none)


def import_people(
    context: Context,
    file: Annotated[Path, Argument(help=".xlsx, CSV, or an export of YAWL's resource service.")],
    encoding: Annotated[
        str, Option(help="Of a CSV file that is not in Unicode, such as windows-1252.")
    ] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Add and update people: all of the file's, or none. It shows the changes first."""
    people, content = connect(context).people, read_file(file)
    preview = people.import_file(content, dry_run=True, encoding=encoding)
    if not as_json:
        _print_preview(preview)
    if dry_run:
        sentence = f"Would add {preview.added} and update {preview.updated}."
        return output.report(plain(preview), sentence, as_json)
    if preview.changes and not (yes or as_json) and sys.stdin.isatty():
        typer.confirm("Make these changes?", abort=True, err=True)
    with output.progress_bar(f"Importing {file}"):
        done = people.import_file(content, fingerprint=preview.fingerprint, encoding=encoding)
    output.report(plain(done), f"Added {done.added} and updated {done.updated}.", as_json)


def _print_preview(preview: "Imported") -> None:
    rows = [
        (
            one.subject,
            "new",
            "",
            ", ".join(f"{name}: {value}" for name, value in one.values.items()),
        )
        for one in preview.new
    ]
    rows += [(one.subject, one.field, one.before, one.after) for one in preview.changes]
    if rows:
        output.print_rows([("WHO", "WHAT", "BEFORE", "AFTER"), *rows])
    if preview.passwords_kept:
        output.tell(f"People who keep the password that they have: {preview.passwords_kept}.")
    if preview.ignored_columns:
        output.tell(f"These columns are not used: {', '.join(preview.ignored_columns)}.")


def remove(
    context: Context,
    login: Annotated[str, Argument(help="The user name.")],
    as_json: AsJson = False,
) -> None:
    """Remove a person, and release their work."""
    connect(context).people.remove(login)
    output.report({"login": login, "state": "removed"}, f"Removed {login}.", as_json)
