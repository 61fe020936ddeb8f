"""A logged-in connection to YAWL's interfaces, whether YAWL or Marina serves them."""

import html
import re
from abc import ABC, abstractmethod
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import httpx

from marina.core.refusals import Cause, Refusal

_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>\s*")
_TAG = re.compile(r"<[^>]*>")


class EngineFailure(Exception):
    """The engine answered, but with a failure or with XML that cannot be read."""


class Connection(ABC):
    @abstractmethod
    def text(self, interface: str, action: str, **fields: str) -> str:
        """Makes a call, and returns the `content_of` its reply."""

    def tree(self, interface: str, action: str, **fields: str) -> Element:
        return tree_of(self.text(interface, action, **fields))


class YawlConnection(Connection):
    def __init__(
        self, http: httpx.Client, url: str, user: str, digest: str, login_at: str = "ib"
    ) -> None:
        self._http = http
        self.url = url.rstrip("/").removesuffix("/ib").removesuffix("/ia")
        self._handle = ""
        try:
            self._handle = self.text(login_at, "connect", userid=user, password=digest)
        except EngineFailure as failure:
            raise Refusal(
                Cause.UNAUTHENTICATED, f"Cannot log in at {self.url} as {user}: {failure}"
            ) from None

    def text(self, interface: str, action: str, **fields: str) -> str:
        form = {"action": action, "sessionHandle": self._handle, **fields}
        try:
            response = self._http.post(f"{self.url}/{interface}", data=form)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Refusal(Cause.UNAVAILABLE, f"Cannot reach {self.url}: {error}") from None
        if response.status_code != 200:
            raise EngineFailure(f"{action} was answered with HTTP {response.status_code}.")
        return content_of(interface, response.text)


def content_of(interface: str, reply: str) -> str:
    """A reply without its envelope and its XML declaration. A failure is raised."""
    reply = reply.strip()
    if interface != "logGateway":
        if not reply.startswith("<response>"):
            raise EngineFailure("what answers there is not a YAWL engine.")
        reply = reply.removeprefix("<response>").removesuffix("</response>")
    if reply.startswith("<failure>"):
        raise EngineFailure(" ".join(html.unescape(_TAG.sub(" ", reply)).split()))
    return _DECLARATION.sub("", reply)


def tree_of(reply: str) -> Element:
    """Parses a reply, which may have several top elements, under one root."""
    try:
        return ElementTree.fromstring(f"<reply>{reply}</reply>")
    except ElementTree.ParseError as error:
        raise EngineFailure(f"the engine's reply is not well-formed XML: {error}.") from None
