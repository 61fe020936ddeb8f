"""How secrets are kept: hashed where they are only compared, encrypted where they are needed."""

import base64
import hashlib
import hmac

from cryptography.fernet import Fernet, InvalidToken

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


class Vault:
    """Encrypts stored secrets and derives further keys, from the deployment's key."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._cipher = Fernet(base64.urlsafe_b64encode(self.derive("stored secrets")))

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._key, purpose.encode(), "sha256")

    def seal(self, secret: str) -> str:
        return self._cipher.encrypt(secret.encode()).decode()

    def unseal(self, sealed: str) -> str:
        try:
            return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            raise Refusal(
                Cause.CONFLICT,
                "A stored secret was encrypted with another key than this deployment's."
                " Restore the key that belongs to this database.",
            ) from None
