"""`marina messages`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Context, Option

from marina.cli import output, tenant
from marina.cli.output import AsJson
from marina.cli.tenant import DataText, Limit, Pairs, connect, plain
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.client import Client

_LISTED = {"id": "id", "name": "name", "key": "key", "sender": "sender", "sent": "sent_at"}


def register(app: typer.Typer) -> None:
    purpose = "Send messages to cases, and see those that no case took."
    tenant.add_group(app, "messages", purpose, send, list_messages, discard)


def send(
    context: Context,
    name: Annotated[str, Argument(help="As the model names it.")],
    pairs: Pairs = None,
    key: Annotated[str, Option(help="Tells the cases apart that wait for this name.")] = "",
    data: DataText = "",
    broadcast: Annotated[bool, Option("--broadcast", help="To all who wait now.")] = False,
    keep_seconds: Annotated[int, Option(min=0, help="If nobody waits yet.")] = 7 * 86_400,
    any_case: Annotated[
        bool, Option("--any-case", help="Also for a later case with a used key.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give a message to the case that waits for it, launch a case with it, or keep it."""
    from marina.cli.case_data.arguments import json_data

    client = connect(context)
    given = _given_data(client, name, pairs, data) if pairs else json_data(data)
    sent = client.messages.send(name, key, given, broadcast, keep_seconds, any_case)
    cases = f"case {sent.cases[0]}" if len(sent.cases) == 1 else f"{len(sent.cases)} cases"
    sentence = {
        "launched": f"Launched {cases}.",
        "delivered": f"Delivered to {cases}.",
        "broadcasting": f"Delivered to {cases}, and on its way to more.",
    }.get(sent.state)
    sentence = sentence or f"No case waits for it. It is kept until {sent.expires_at:%F %TZ}."
    if sent.key_used_by:
        sentence += f" Case {sent.key_used_by} has used this key, so no later case takes it."
    output.report(plain(sent), sentence, as_json)


def _given_data(client: "Client", name: str, pairs: list[str], text: str) -> dict[str, Any]:
    """Reads the data by the types of the first task or model that it fits."""
    from marina.cli.case_data.arguments import given_data
    from marina.core.automation.messages import fields_of, receivers

    refusals = []
    for loaded in client.specifications.list():
        model = tenant.model_of(client, loaded.id, loaded.version)
        by_name = receivers(model)
        for receiver in by_name.get(name.strip(), []) + by_name.get("", []):
            try:
                return given_data(model, fields_of(receiver), pairs, text)
            except Refusal as refusal:
                if text == "@-":  # it cannot be read twice
                    raise
                refusals.append(refusal)
    unknown = Refusal(Cause.INVALID, f'No loaded specification takes the message "{name}".')
    raise refusals[0] if refusals else unknown


def list_messages(
    context: Context,
    name: Annotated[str, Argument(help="Only those of this name.")] = "",
    key: Annotated[str, Option(help="Only messages with this key.")] = "",
    state: Annotated[str, Option(help="kept, expired or refused.")] = "kept",
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the messages that no case took, the newest first."""
    found = connect(context).messages.list(name, key, state)  # type: ignore[arg-type]
    last = (
        {"cause": "cause"}
        if state == "refused"
        else {"expires": "expires_at", "key used by": "key_used_by"}
    )
    output.print_table(tenant.first(found, limit), _LISTED | last, as_json, "There are none.")


def discard(
    context: Context, message: Annotated[str, Argument(help="Its id.")], as_json: AsJson = False
) -> None:
    """Delete a message that no case took."""
    connect(context).messages.discard(message)
    output.report({"id": message, "state": "discarded"}, f"Discarded {message}.", as_json)
