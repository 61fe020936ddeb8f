"""The operator's SMTP server, and the addresses that mail may have."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import idna

from marina.core.refusals import Cause, Refusal

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
# Without quotes, comments and "?", so that no reader can take it for anything but one address.
_ADDRESS = re.compile(r"[\w#$&'*+/=^{}~-]+(\.[\w#$&'*+/=^{}~-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)+", re.A)
_ADDRESS_LENGTH = 254


@dataclass(frozen=True)
class MailServer:
    scheme: str
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    sender: str


def parse_mail_server(url: str, sender: str) -> MailServer | None:
    if not url:
        return None
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
        is_valid = host and parts.scheme in _PORTS and not (parts.path.strip("/") or parts.query)
    except (KeyError, ValueError):
        is_valid = False
    if not is_valid:
        raise Refusal(
            Cause.INVALID,
            "MARINA_SMTP_URL looks like smtp://user:password@mail.example.org:587. It begins with"
            " smtp (STARTTLS), smtps (TLS) or smtp+plain (no encryption).",
        )
    if not sender:
        raise Refusal(Cause.INVALID, "With an SMTP server, also give --mail-from ADDRESS.")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    return MailServer(parts.scheme, host, port, user, password, checked_address(sender))


def checked_address(text: str) -> str:
    """Returns one mail address with its domain in ASCII, and refuses anything else."""
    local, _, domain = text.strip().rpartition("@")
    try:
        address = f"{local}@{idna.encode(domain, uts46=True).decode()}"
    except UnicodeError:
        address = ""
    if len(address) > _ADDRESS_LENGTH or not _ADDRESS.fullmatch(address):
        shown = " ".join(text.split())[:80]
        raise Refusal(Cause.INVALID, f'"{shown}" is not one mail address, like jo@example.org.')
    return address
