"""Whose an API key is, and how one is replaced."""

import msgspec
from cachetools import LRUCache
from sqlalchemy import Connection

from marina.core.caching import cached
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.store import credentials
from marina.store.credentials import ApiKey as ApiKey
from marina.store.secrets import token_digest
from marina_router.routing.router import Router, Tenant
from marina_router.services import audit

MOST_KEYS = 200
_KNOWN_KEYS = 100_000


class Keyring:
    """Finds the tenant of an API key. Whether the key is valid is cached with that tenant."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._owners: LRUCache[str, int] = LRUCache(_KNOWN_KEYS)

    async def authenticate(
        self, secret: str, even_suspended: bool = False
    ) -> tuple[Tenant, ApiKey]:
        digest = token_digest(secret)
        tenant_id = self._owners.get(digest) or (await self._find(secret)).tenant_id
        self._owners[digest] = tenant_id
        try:
            tenant = await self._router.tenant(tenant_id, even_suspended)
        except Refusal as refusal:
            if refusal.cause is not Cause.NOT_FOUND:
                raise
            self._owners.pop(digest, None)
            if (await self._find(secret)).tenant_id == tenant_id:
                raise _unknown_key() from None
            # Its tenant was removed, and imported again.
            return await self.authenticate(secret, even_suspended)
        known = _keys_by_digest(tenant)
        # Read after the tenant, so that a later revocation replaces this very cache.
        key = known.get(digest) or known.setdefault(digest, await self._find(secret))
        if _has_expired(key):
            raise _unknown_key()
        return tenant, key

    async def _find(self, secret: str) -> ApiKey:
        if key := await self._router.read(credentials.find_api_key, secret):
            return key
        raise _unknown_key()


@cached
def _keys_by_digest(tenant: Tenant) -> dict[str, ApiKey]:
    return {}


def _unknown_key() -> Refusal:
    return Refusal(Cause.UNAUTHENTICATED, "This API key is unknown, revoked or expired.")


def _has_expired(key: ApiKey) -> bool:
    return 0 < key.expires_at <= now_ms()


def live_keys(connection: Connection, tenant_id: int) -> list[ApiKey]:
    return [
        key for key in credentials.list_api_keys(connection, tenant_id) if not _has_expired(key)
    ]


def create(
    connection: Connection, tenant_id: int, name: str, read_only: bool
) -> tuple[ApiKey, str]:
    """Add a key. Run it, like `rotate` and `revoke`, under `Tenant.change`."""
    for key in filter(_has_expired, credentials.list_api_keys(connection, tenant_id)):
        credentials.revoke_api_key(connection, tenant_id, key.id)
    if len(live_keys(connection, tenant_id)) >= MOST_KEYS:
        raise Refusal(Cause.QUOTA, f"A tenant can have {MOST_KEYS} API keys. Revoke one first.")
    key, secret = credentials.add_api_key(connection, tenant_id, name, read_only)
    _record(connection, "key.create", key)
    return key, secret


def _record(connection: Connection, action: str, key: ApiKey) -> None:
    """Records a key with its name and rights. It does not hold its own secret."""
    details = msgspec.to_builtins(key)
    for name in ("id", "tenant_id", "created_at", "hint"):
        details.pop(name, None)
    audit.record(connection, key.tenant_id, action, f"key/{key.id}", **details)


def rotate(
    connection: Connection, tenant_id: int, key_id: str, grace_ms: int
) -> tuple[ApiKey, str]:
    """Replace a key by one with the same name and rights. The old lasts `grace_ms` at most."""
    old = _named(live_keys(connection, tenant_id), key_id)
    end = now_ms() + grace_ms
    if grace_ms:
        credentials.expire_api_key(connection, tenant_id, old.id, min(end, old.expires_at or end))
    else:
        credentials.revoke_api_key(connection, tenant_id, old.id)
    _record(connection, "key.rotate", old)
    return create(connection, tenant_id, old.name, old.read_only)


def revoke(connection: Connection, tenant_id: int, key_id: str) -> None:
    keys = live_keys(connection, tenant_id)
    key = _named(keys, key_id)
    if [one for one in keys if not one.read_only and not one.expires_at] == [key]:
        raise Refusal(
            Cause.CONFLICT,
            "This is the last key that can make keys. Rotate it, or create another first.",
        )
    credentials.revoke_api_key(connection, tenant_id, key.id)
    _record(connection, "key.revoke", key)


def _named(keys: list[ApiKey], key_id: str) -> ApiKey:
    for key in keys:
        if str(key.id) == key_id:
            return key
    raise Refusal(Cause.NOT_FOUND, f"There is no API key {key_id}.")
