"""Which codelet a task names, and the extended attributes that say how to run it."""

import math
from dataclasses import dataclass

from marina.core.documents import parse
from marina.core.events import (
    AnyEvent,
    CaseCancelled,
    CaseCompleted,
    ItemCancelled,
    ItemChanged,
    MessageAwaited,
)
from marina.core.items import STARTED, Actor, Item, Status
from marina.core.model import Decomposition, Gateway, Specification
from marina.core.refusals import Cause, Refusal
from marina.core.secret_references import MARK

CODELET = Actor("codelet", "codelet:marina")
WAITING = "codelet:message"  # holds an item that waits for a message, and has no job
RELATIVE = "marina:relative"  # the observer of a case that another case has launched

CHAIN, NEST, MEET = "Chain", "Nest", "Meet"
RECEIVE, SEND, THROW = "Receive", "Send", "Throw"
MAIL, LETTER = "Mail", "Letter"
COOPERATING = frozenset({CHAIN, NEST, MEET, SEND})
# No resource service has these, so Marina runs them for every tenant.
NATIVE = frozenset({RECEIVE, SEND, THROW, MAIL, LETTER})
# These need the callback rules, the mail server or the tenant's people and files,
# and only routers have those.
ON_ROUTERS = frozenset(
    {
        "DirectReports",
        "Http",
        "ItemMetaData",
        LETTER,
        MAIL,
        "ParticipantInfo",
        "SupervisorInfo",
        "TaskCompleterInfo",
        "UsersWithPosition",
        "UsersWithRole",
    }
)

TAKE_SECRETS = ("url", "headers", "body")  # the settings of Http
LONGEST_SECONDS = 366 * 86_400
_YAWL_PACKAGE = "org.yawlfoundation.yawl.resourcing.codelets."


def is_automatic(gateway: Gateway) -> bool:
    """Whether Marina itself runs the task.

    An automated task that names only a service is for that service, or for a worker.
    """
    return gateway.automated and bool(gateway.codelet or not gateway.service)


def is_unattended(gateway: Gateway) -> bool:
    """Whether the task is automatic, and does not wait for a message from outside."""
    return is_automatic(gateway) and gateway.codelet != RECEIVE


def codelet_name(gateway: Gateway) -> str:
    return gateway.codelet.removeprefix(_YAWL_PACKAGE)


def gateway_of(spec: Specification, item: Item) -> Gateway:
    return spec.gateways[spec.task(item.net, item.task).decomposition]


def has_result(item: Item) -> bool:
    """Whether the item's codelet has ended, and its result waits in `draft` for its turn."""
    return item.blocked and item.draft is not None and item.holder == CODELET.holder


def is_running(item: Item) -> bool:
    return item.holder == CODELET.holder and item.status in STARTED and bool(item.started_at)


def concerns_other_cases(spec: Specification, event: AnyEvent) -> bool:
    if type(event) is ItemChanged:
        item = event.item
        if item.awaits:
            return item.is_waiting
        begins = event.old is Status.FIRED and item.holder == CODELET.holder and is_running(item)
        done_by_codelet = item.status is Status.COMPLETE and not event.note
        if not begins and (event.old not in STARTED or item.status in STARTED or done_by_codelet):
            return False
    elif type(event) is MessageAwaited:
        return True
    elif type(event) is not ItemCancelled or event.item.holder != CODELET.holder:
        ended = type(event) is CaseCompleted or type(event) is CaseCancelled
        return ended and getattr(event, "observer", "") == RELATIVE
    return gateway_of(spec, event.item).codelet in COOPERATING


class Settings:
    """Reads a codelet's settings: from the item's input, or else from extended attributes."""

    def __init__(self, owner: Decomposition, data: str | None = None) -> None:
        self._owner, self._data = owner, data

    def text(self, name: str, default: str | None = None) -> str:
        given = ""
        if self._data and name in self._owner.inputs:
            given = parse(self._data).findtext(name) or ""
        if found := given.strip() or self._owner.attributes.get(name, "").strip():
            return found
        if default is None:
            message = f"{self._owner.id} needs an input parameter or extended attribute {name}."
            raise Refusal(Cause.INVALID, message)
        return default

    def number(self, name: str, default: float | None, least: float, most: float) -> float:
        text = self.text(name, None if default is None else "")
        if not text and default is not None:
            return default
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise self._wrong(name, f"a number from {least:,} to {most:,}", text)
        return value

    def count(self, name: str, default: int, least: int, most: int) -> int:
        value = self.number(name, default, least, most)
        if value % 1:
            raise self._wrong(name, "a whole number", self.text(name))
        return int(value)

    def choice(self, name: str, options: tuple[str, ...], default: str) -> str:
        text = self.text(name, default)
        if text != default and text.upper() not in options:
            raise self._wrong(name, f"one of {', '.join(options)}", text)
        return text.upper()

    def _wrong(self, name: str, expected: str, found: str) -> Refusal:
        message = f'The {name} of {self._owner.id} must be {expected}, but is "{found[:40]}".'
        return Refusal(Cause.INVALID, message)


@dataclass(frozen=True, slots=True)
class Options:
    timeout: float  # seconds; 0 for none
    retries: int
    backoff: int  # milliseconds
    cores: int
    pool: str


def options_of(gateway: Gateway) -> Options:
    for name, text in gateway.attributes.items() if gateway.codelet else ():
        if MARK in text and (codelet_name(gateway) != "Http" or name not in TAKE_SECRETS):
            problem = f"The {name} of {gateway.id} names a secret, which only the url, headers"
            raise Refusal(Cause.INVALID, f"{problem} and body of Http can use.")
    settings = Settings(gateway if gateway.codelet else Decomposition(id=gateway.id))
    patient = gateway.codelet in COOPERATING
    # A mail server that is away, or defers a new sender, gets ten minutes.
    retries, backoff = (6, 10) if gateway.codelet == MAIL else (3, 1)
    return Options(
        settings.number("timeout", 0 if patient else 300, 0.001, LONGEST_SECONDS),
        settings.count("retries", 0 if gateway.codelet in (NEST, MEET) else retries, 0, 1000),
        round(settings.number("backoff", backoff, 0.001, 86_400) * 1000),
        settings.count("cores", 1, 1, 4096),
        settings.text("pool", ""),
    )
