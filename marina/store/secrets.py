"""How secrets are kept: hashed where they are only compared, encrypted where they are needed."""

import base64
import contextlib
import hashlib
import hmac
from collections.abc import Callable, Iterable
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from sqlalchemy import Column

from marina.core.refusals import Cause, Refusal


def token_digest(token: str) -> str:
    """Hashes a random token. Not for passwords, which need a slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def yawl_digest(password: str) -> str:
    """Hashes a password as YAWL's clients do before they send it."""
    return base64.b64encode(hashlib.sha1(password.encode()).digest()).decode()


# What YAWL's engine, services and sample people come with. Anyone can look them up.
_STOCK_PASSWORDS = (
    *("", "YAWL", "yawl", "apple", "resource", "yCost", "yDemo", "yDigitalSignature", "yDocStore"),
    *("yEditor", "yMail", "yMonitor", "yProclet", "yScheduling", "ySMS", "yTwitter", "yWorklet"),
    *("yWSInvoker", "yYUI"),
)
_PUBLIC_DIGESTS = frozenset({*map(yawl_digest, _STOCK_PASSWORDS), *filter(None, _STOCK_PASSWORDS)})
PUBLIC_PASSWORD = "This password comes with YAWL, so anyone can know it."


def is_public(digest: str) -> bool:
    """Whether it stands for a password that YAWL ships with. Such a password never logs in."""
    return digest in _PUBLIC_DIGESTS


def is_sealed(column: Column[Any]) -> bool:
    """Whether a column's values are sealed, which archives and a rotation of the key must know."""
    return bool(column.info.get("sealed", column.name == "secret"))


def _derive(key: str, purpose: str) -> bytes:
    return hmac.digest(key.encode(), purpose.encode(), "sha256")


def _cipher(*keys: str) -> MultiFernet:
    """It seals with the first key, and unseals with any."""
    derived = (_derive(key, "stored secrets") for key in keys)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(one)) for one in derived])


def check_of(key: str) -> str:
    """Names a key without giving it away."""
    return _derive(key, "key check").hex()


class Vault:
    """Encrypts stored secrets and derives further keys, from the deployment's key.

    That key can be rotated while a process runs, so keep the vault and not what it derives.
    """

    def __init__(self, key: str, key_files: Callable[[], Iterable[str]] = tuple) -> None:
        self.key = key
        self.key_files = key_files  # reads the keys that this node has now
        self._cipher = _cipher(key)

    @property
    def check(self) -> str:
        return check_of(self.key)

    def follow(self, check: str, sealed_previous: str = "") -> bool:
        """Takes the key that the database names. Returns whether this node has it."""
        if check and check != self.check:
            if not (found := [key for key in self.key_files() if check_of(key) == check]):
                return False
            self.key = found[0]
        previous = [_cipher(self.key).decrypt(sealed_previous).decode()] if sealed_previous else []
        self._cipher = _cipher(self.key, *previous)
        return True

    def derive(self, purpose: str) -> bytes:
        return _derive(self.key, purpose)

    def seal(self, secret: str) -> str:
        return self._cipher.encrypt(secret.encode()).decode()

    def unseal(self, sealed: str) -> str:
        with contextlib.suppress(InvalidToken):
            return self._cipher.decrypt(sealed).decode()
        # Another process may have heard of a rotation first.
        *_, newest = self.key, *self.key_files()
        with contextlib.suppress(InvalidToken):
            return _cipher(newest).decrypt(sealed).decode()
        raise Refusal(
            Cause.CONFLICT,
            "A stored secret was encrypted with another key than this deployment's."
            " Restore the key that belongs to this database.",
        )
