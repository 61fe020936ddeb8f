"""The Http codelet without its network: the request of a task, and what a status means."""

from dataclasses import dataclass

from marina.core.automation.codelets import Settings
from marina.core.documents import inner_xml, parse, split_values
from marina.core.model import Gateway
from marina.core.refusals import Cause, Refusal

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str
    headers: dict[str, str]  # by lower-case name
    body: str


def request_of(gateway: Gateway, inputs: str | None) -> HttpRequest:
    settings, body = Settings(gateway, inputs), _body(gateway, inputs)
    method = settings.choice("method", _METHODS, "POST" if body else "GET")
    return HttpRequest(method, settings.text("url"), _headers(settings, body), body)


def is_transient(status: int) -> bool:
    """Whether another attempt may get a better answer."""
    return status >= 500 or status in (408, 429)


def is_accepted(gateway: Gateway, status: int) -> bool:
    """Whether the task goes on after a final answer with this status."""
    return status < 300 or "status" in gateway.outputs


def _body(gateway: Gateway, inputs: str | None) -> str:
    """A parameter with elements in it is sent as XML, and any other as its text."""
    given = split_values(inputs or "<none/>")[1].get("body")
    if given is None:
        return gateway.attributes.get("body", "")
    element = parse(given)
    return inner_xml(element) if len(element) else element.text or ""


def _headers(settings: Settings, body: str) -> dict[str, str]:
    headers = {"content-type": settings.text("contentType", "application/json")} if body else {}
    for line in filter(str.strip, settings.text("headers", "").splitlines()):
        name, colon, value = line.partition(":")
        if not colon:
            raise Refusal(Cause.INVALID, "Each line of its headers must look like Name: value.")
        headers[name.strip().lower()] = value.strip()
    return headers
