"""The settings of single sign-on, and the rules that say whom a provider's claims let in."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from marina.core.refusals import Cause, Refusal

Claims = Mapping[str, Any]

SESSION_MS = 12 * 3_600_000  # never extended, so that the provider is asked again


class Link(StrEnum):
    """By what a first login may be taken for a person who is already there."""

    NEVER = "never"
    EMAIL = "email"
    LOGIN = "login"


class Rule(Struct, frozen=True):
    """Lets in whoever has this value in this claim, and says what they get."""

    claim: str
    value: str  # a * at its start stands for any text
    roles: tuple[str, ...] = ()
    launches: bool = False
    administrator: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]

    def fits(self, claims: Claims) -> bool:
        found, wanted = values_of(claims, self.claim), self.value
        if self.claim == "email":
            found, wanted = [verified_email(claims).lower()], wanted.lower()
        if wanted.startswith("*"):
            return any(one and one.endswith(wanted[1:]) for one in found)
        return wanted in found


class SsoSettings(Struct, frozen=True):
    issuer: str = ""
    client_id: str = ""
    scopes: tuple[str, ...] = ("openid", "profile", "email")
    rules: tuple[Rule, ...] = ()
    passwords: bool = True  # on the dashboard, the admin token
    login_claim: str = "preferred_username"
    link: Link = Link.NEVER

    def changed(self, changes: Mapping[str, Any]) -> "SsoSettings":
        """These settings with the changes, which are as in JSON. Refuses what cannot work."""
        new = msgspec.convert(msgspec.to_builtins(self) | dict(changes), SsoSettings)
        if not new.issuer or not new.client_id:
            raise Refusal(Cause.INVALID, "Give both the issuer and the client ID.")
        if not is_secure(new.issuer) or any(sign in new.issuer for sign in "?#"):
            raise Refusal(Cause.INVALID, "The issuer must be an https:// address without ? or #.")
        if not all(name.strip() for rule in new.rules for name in rule.roles):
            raise Refusal(Cause.INVALID, "A role needs a name.")
        if not new.passwords and not new.rules:
            raise Refusal(Cause.INVALID, "Without passwords and without a rule, nobody can log in.")
        return msgspec.structs.replace(new, scopes=tuple(dict.fromkeys(("openid", *new.scopes))))

    @property
    def needed_claims(self) -> set[str]:
        named = {self.login_claim, *(rule.claim for rule in self.rules)}
        by_email = self.link is Link.EMAIL or "email" in named
        return named | {"email", "email_verified"} if by_email else named

    def fitting_rules(self, claims: Claims) -> list[Rule]:
        return [rule for rule in self.rules if rule.fits(claims)]

    def check_access(self, claims: Claims) -> None:
        if not self.fitting_rules(claims):
            raise Refusal(
                Cause.FORBIDDEN, "Your account has no access here. Ask an administrator for it."
            )

    def login_in(self, claims: Claims) -> str:
        """The user name that the claims give, or else the verified mail address or the subject."""
        named = (*values_of(claims, self.login_claim), verified_email(claims), claims["sub"])
        return str(next(one.strip() for one in named if one.strip() and one.isprintable()))


def values_of(claims: Claims, name: str) -> list[str]:
    """A claim's values as text. A name with dots may lead into nested claims."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    values = found if isinstance(found, list) else [found]
    plain = (one for one in values if isinstance(one, str | int))
    return [one if isinstance(one, str) else str(one).lower() for one in plain]


def text_in(claims: Claims, name: str) -> str:
    return next(iter(values_of(claims, name)), "").strip()


def verified_email(claims: Claims) -> str:
    return text_in(claims, "email") if text_in(claims, "email_verified") == "true" else ""


def is_secure(url: str) -> bool:
    """Whether a URL is one with TLS, or stays on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or "@" in parts.netloc:
            return False
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ip_address(parts.hostname).is_loopback
        return parts.scheme == "https"
    return False
