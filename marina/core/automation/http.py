"""The Http codelet without its network: the request of a task, and what a status means."""

import html
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, quote_plus

from marina.core.automation.codelets import TAKE_SECRETS, Settings
from marina.core.documents import inner_xml, parse, split_values
from marina.core.model import Gateway
from marina.core.refusals import Cause, Refusal
from marina.core.secret_references import MARK, REFERENCE

Escaping = Callable[[str], str]

_REFERENCES = re.compile(REFERENCE.pattern + r"|\$\{input:([^{}]*)\}")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


@dataclass(frozen=True, slots=True)
class HttpRequest:
    method: str
    url: str
    headers: dict[str, str]  # by lower-case name
    body: str


def request_of(
    gateway: Gateway, inputs: str | None, secrets: Mapping[str, str] | None = None
) -> HttpRequest:
    """Without `secrets`, the references to them stay as they are written."""
    settings, texts = Settings(gateway, inputs), _Texts(gateway, inputs, secrets)
    has_body = bool(texts.body())
    method = settings.choice("method", _METHODS, "POST" if has_body else "GET")
    headers = {"content-type": settings.text("contentType", "application/json")} if has_body else {}
    headers |= texts.headers()
    body = texts.body(_escaping_for(headers.get("content-type", "").lower()))
    return HttpRequest(method, texts.url(), headers, body)


def secrets_named(gateway: Gateway) -> list[str]:
    texts = (gateway.attributes.get(name, "") for name in TAKE_SECRETS)
    return list(dict.fromkeys(name for text in texts for name in REFERENCE.findall(text)))


def is_transient(status: int) -> bool:
    """Whether another attempt may get a better answer."""
    return status >= 500 or status in (408, 429)


def is_accepted(gateway: Gateway, status: int) -> bool:
    """Whether the task goes on after a final answer with this status."""
    return status < 300 or "status" in gateway.outputs


def _escaping_for(content_type: str) -> Escaping:
    if "json" in content_type:
        return lambda text: json.dumps(text)[1:-1]
    if "urlencoded" in content_type:
        return quote_plus
    return html.escape if "xml" in content_type else str


class _Texts:
    """A call's URL, headers and body. References are filled only in the model's attributes.

    They are filled in one pass, so neither case data nor a secret is ever read as a reference.
    """

    def __init__(
        self, gateway: Gateway, inputs: str | None, secrets: Mapping[str, str] | None
    ) -> None:
        self._gateway, self._secrets = gateway, secrets
        self._settings = Settings(gateway, inputs)
        self._inputs = split_values(inputs or "<none/>")[1]

    def url(self) -> str:
        url = self._settings.text("url")
        return url if self._is_input("url") else self._filled(url, partial(quote, safe=""))

    def headers(self) -> dict[str, str]:
        headers, is_input = {}, self._is_input("headers")
        for line in filter(str.strip, self._settings.text("headers", "").splitlines()):
            name, colon, value = line.partition(":")
            if not colon or (not is_input and "${" in name):
                raise Refusal(Cause.INVALID, "Each line of its headers must look like Name: value.")
            if not is_input and MARK in value and name.strip().lower() == "content-type":
                raise Refusal(Cause.INVALID, "Its Content-Type cannot hold a secret.")
            headers[name.strip().lower()] = (value if is_input else self._filled(value)).strip()
        return headers

    def body(self, escaping: Escaping = str) -> str:
        if "body" in self._inputs:
            return self._input("body")
        return self._filled(self._gateway.attributes.get("body", ""), escaping)

    def _is_input(self, name: str) -> bool:
        return name in self._inputs and bool(self._input(name).strip())

    def _input(self, name: str) -> str:
        """A parameter with elements in it is sent as XML, and any other as its text."""
        element = parse(self._inputs[name])
        return inner_xml(element) if len(element) else element.text or ""

    def _filled(self, text: str, escaping: Escaping = str) -> str:
        def fill(found: re.Match[str]) -> str:
            secret, name = found.groups()
            if secret is not None and self._secrets is not None:
                return escaping(self._secrets[secret])
            if name in self._gateway.inputs:
                return self._input(name) if name in self._inputs else ""
            return found[0]

        return _REFERENCES.sub(fill, text)
