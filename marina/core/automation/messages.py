"""Messages: who waits for one, what a task sends, and which models take it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from marina.core.automation.codelets import RECEIVE, SEND, Settings
from marina.core.commands import KEEP_SECONDS, Message
from marina.core.datatypes import to_json, values_from_json
from marina.core.json_text import parse_json
from marina.core.limits import MESSAGE_BYTES, MESSAGE_NAME_CHARACTERS
from marina.core.model import Decomposition, Gateway, Specification, Values, Variable
from marina.core.refusals import Cause, Refusal

LONGEST_KEEP_SECONDS = 366 * 86_400
_SETTINGS = frozenset({"message", "key", "broadcast", "keep", "anyCase"})
_encode = msgspec.json.Encoder(decimal_format="number").encode


def new_message(
    name: str,
    key: str = "",
    data: Mapping[str, Any] | None = None,
    broadcast: bool = False,
    keep_seconds: int = KEEP_SECONDS,
    any_case: bool = False,
) -> Message:
    """Checks the limits. Spaces around the name and the key do not count."""
    name, key = checked_address(name, key)
    encoded = _encode(data or {})
    if len(encoded) > MESSAGE_BYTES:
        raise Refusal(
            Cause.LIMIT,
            f"The data of a message may take {MESSAGE_BYTES:,} bytes, but takes {len(encoded):,}.",
        )
    if not 0 <= keep_seconds <= LONGEST_KEEP_SECONDS:
        raise Refusal(
            Cause.INVALID, f"A message is kept for 0 to {LONGEST_KEEP_SECONDS:,} seconds."
        )
    return Message(name, key, encoded.decode(), broadcast, keep_seconds, any_case)


def checked_address(name: str, key: str) -> tuple[str, str]:
    name, key = name.strip(), key.strip()
    if not name:
        raise Refusal(Cause.INVALID, "A message needs a name.")
    for what, text in (("name", name), ("key", key)):
        if len(text) > MESSAGE_NAME_CHARACTERS or "\0" in text:
            limit = f"at most {MESSAGE_NAME_CHARACTERS} characters"
            raise Refusal(Cause.INVALID, f"The {what} of a message is text of {limit}.")
    return name, key


def address_of(gateway: Gateway, inputs: str | None, default_key: str) -> tuple[str, str]:
    """Returns the name and key that a Receive or Send task has with these inputs."""
    settings = Settings(gateway, inputs)
    key = settings.text("key", "")
    if not key and "key" in gateway.inputs:  # it would match every other that lacks one
        raise Refusal(Cause.INVALID, f"The input key of {gateway.id} is empty.")
    return checked_address(settings.text("message"), key or default_key)


def sent_by(spec: Specification, gateway: Gateway, inputs: str | None, reference: str) -> Message:
    """Returns the message of a Send task, in a case with this reference."""
    assert gateway.codelet == SEND
    settings = Settings(gateway, inputs)
    broadcast = settings.choice("broadcast", ("TRUE", "FALSE"), "false") == "TRUE"
    name, key = address_of(gateway, inputs, "" if broadcast else reference)
    given = to_json(spec, gateway.inputs, inputs or "")
    data = {one: value for one, value in given.items() if one not in _SETTINGS}
    keep = settings.count("keep", KEEP_SECONDS, 0, LONGEST_KEEP_SECONDS)
    any_case = settings.choice("anyCase", ("TRUE", "FALSE"), "false") == "TRUE"
    return new_message(name, key, data, broadcast, keep, any_case)


def start_message(spec: Specification) -> str:
    """Returns the name of the message that launches a case, if there is one."""
    return spec.root.attributes.get("startMessage", "").strip()


def unique_among(spec: Specification) -> str:
    """Returns the key that the model's versions share, if it demands unique references."""
    demanded = spec.root.attributes.get("uniqueReference", "").strip().lower() == "true"
    return (spec.identifier or spec.uri) if demanded else ""


def receivers(spec: Specification) -> dict[str, list[Decomposition]]:
    """Lists the Receive tasks, and the root net if a message launches it, by message name.

    A task that takes the name from an input is listed under the empty name.
    """
    found: dict[str, list[Decomposition]] = {}
    used = {task.decomposition for net in spec.nets.values() for task in net.tasks.values()}
    for gateway in spec.gateways.values():
        if gateway.automated and gateway.codelet == RECEIVE and gateway.id in used:
            name = "" if "message" in gateway.inputs else gateway.attributes.get("message", "")
            found.setdefault(name.strip(), []).append(gateway)
    if name := start_message(spec):
        found.setdefault(name, []).append(spec.root)
    return found


def fields_of(receiver: Decomposition) -> dict[str, Variable]:
    """Returns the parameters that take a message's data."""
    return receiver.outputs if isinstance(receiver, Gateway) else receiver.inputs


def values_for(spec: Specification, receiver: Decomposition, data: str) -> Values:
    """Converts a message's data, and leaves out what this receiver does not declare."""
    fields = fields_of(receiver)
    wanted = {name: value for name, value in parse_json(data).items() if name in fields}
    return values_from_json(spec, fields, wanted)
