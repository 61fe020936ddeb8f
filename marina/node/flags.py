"""Checks what the operator has typed, before anything is started."""

import re
from urllib.parse import urlsplit

from marina.core.refusals import Cause, Refusal
from marina.node.addresses import split_address
from marina.store.nodes import Policy, Role
from marina_router.mail_server import parse_mail_server
from marina_router.outbound import parse_networks

_MOST_ROUTERS = 1000


def parse_roles(words: list[str]) -> tuple[Role, ...]:
    named = [role.strip().lower() for word in words for role in word.split(",")]
    if unknown := set(named) - set(Role):
        choices = ", ".join(Role)
        raise Refusal(Cause.INVALID, f'A role is one of {choices}, not "{min(unknown)}".')
    return tuple(role for role in Role if role in named)


def parse_range(text: str) -> tuple[int, int]:
    """Reads `MIN:MAX`, or one number for both. No MAX gives 0, for one router per two cores."""
    if found := re.fullmatch(r"([0-9]{1,4})(:[0-9]{0,4})?", text.strip()):
        least = int(found[1])
        most = 0 if found[2] == ":" else int((found[2] or found[1]).lstrip(":"))
        if 1 <= least <= (least if found[2] == ":" else most) <= _MOST_ROUTERS:
            return least, most
    raise Refusal(
        Cause.INVALID,
        f'--routers is MIN:MAX with 1 <= MIN <= MAX <= {_MOST_ROUTERS}, such as 1:4, not "{text}".',
    )


def parse_proxies(text: str) -> tuple[str, ...]:
    try:
        return tuple(map(str, parse_networks(text)))
    except ValueError as error:
        message = f"--trusted-proxies lists networks such as 10.0.0.0/8, but {error}."
        raise Refusal(Cause.INVALID, message) from None


def parse_policy(
    public_url: str, callback_networks: str, balancer: str, smtp_url: str = "", mail_from: str = ""
) -> Policy:
    parse_mail_server(smtp_url, mail_from)
    try:
        parse_networks(callback_networks)
    except ValueError as error:
        message = f"MARINA_CALLBACK_NETWORKS lists networks such as 10.0.0.0/8, but {error}."
        raise Refusal(Cause.INVALID, message) from None
    if public_url and not _is_web_address(public_url):
        message = f'--public-url looks like https://marina.example.org, not "{public_url}".'
        raise Refusal(Cause.INVALID, message)
    if balancer and "/" not in balancer:
        split_address(balancer)
    return Policy(public_url.rstrip("/"), callback_networks, balancer, smtp_url, mail_from)


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not parts.query
