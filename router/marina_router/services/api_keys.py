"""Whose an API key is, what it may do, and how one is replaced."""

from collections.abc import Iterable

from cachetools import LRUCache
from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.caching import cached, cached_async
from marina.core.refusals import Cause, Refusal, invalid_input
from marina.runtime.background import now_ms
from marina.schemas.operations import AnyOperation
from marina.schemas.scopes import ADMINISTER, SCOPES, Scopes
from marina.store import credentials
from marina.store.credentials import ApiKey as ApiKey
from marina.store.credentials import KeyRights as KeyRights
from marina.store.secrets import token_digest
from marina_router.routing.router import Router, Tenant
from marina_router.services import audit
from marina_router.services.specifications import all_uploads
from marina_router.services.suggestions import suggestion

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
        return await _limited(tenant, key.rights.models) if key.rights.models else tenant, key

    async def _find(self, secret: str) -> ApiKey:
        if key := await self._router.read(credentials.find_api_key, secret):
            return key
        raise _unknown_key()


@cached
def _keys_by_digest(tenant: Tenant) -> dict[str, ApiKey]:
    return {}


@cached_async
async def _limited(tenant: Tenant, models: tuple[str, ...]) -> Tenant:
    versions = frozenset(one.id for one in await all_uploads(tenant) if one.key in models)
    return tenant.limited_to(models, versions)


def check_allowed(key: ApiKey, operation: AnyOperation) -> None:
    check_scopes(key, operation.scopes)
    if key.rights.models and not operation.per_model:
        raise Refusal(Cause.FORBIDDEN, "This needs a key that is not limited to some models.")


def check_scopes(key: ApiKey, any_of: Scopes) -> None:
    if key.rights.scopes.isdisjoint(any_of):
        needed = " or ".join(in_order(any_of - ADMINISTER or ADMINISTER))
        held = ", ".join(in_order(key.rights.scopes))
        raise Refusal(
            Cause.FORBIDDEN, f"This needs a key with the scope {needed}. Yours has: {held}."
        )


def in_order(scopes: frozenset[str]) -> list[str]:
    return [scope for scope in SCOPES if scope in scopes]


async def checked_rights(
    tenant: Tenant, scopes: Iterable[str], models: Iterable[str], expires_at: int
) -> KeyRights:
    """The rights of a new key. Its models are given by identifier or URI."""
    uploads, keys = await all_uploads(tenant), set[str]()
    for name in models:
        named = {one.key for one in uploads if one.key == name}
        named = named or {one.key for one in uploads if one.uri == name}
        if len(named) > 1:
            known = ", ".join(sorted(named))
            raise invalid_input(
                f"Several models have the URI {name}. Give an id: {known}.", "models"
            )
        if not named:
            hint = suggestion(name, {one.uri: one.uri for one in uploads})
            raise invalid_input(f"No specification {name[:100]} has been uploaded.{hint}", "models")
        keys |= named
    return KeyRights(frozenset(scopes), tuple(sorted(keys)), expires_at)


def _unknown_key() -> Refusal:
    return Refusal(Cause.UNAUTHENTICATED, "This API key is unknown, revoked or expired.")


def _has_expired(key: ApiKey) -> bool:
    return 0 < key.expires_at <= now_ms()


def live_keys(connection: Connection, tenant_id: int) -> list[ApiKey]:
    return [
        key for key in credentials.list_api_keys(connection, tenant_id) if not _has_expired(key)
    ]


def create(
    connection: Connection, tenant_id: int, name: str, rights: KeyRights
) -> tuple[ApiKey, str]:
    """Add a key. Run it, like `rotate` and `revoke`, under `Tenant.change`."""
    if rights.expires_at and rights.expires_at <= now_ms():
        raise invalid_input("A key must expire in the future.", "expires_at")
    for key in filter(_has_expired, credentials.list_api_keys(connection, tenant_id)):
        credentials.revoke_api_key(connection, tenant_id, key.id)
    if len(live_keys(connection, tenant_id)) >= MOST_KEYS:
        raise Refusal(Cause.QUOTA, f"A tenant can have {MOST_KEYS} API keys. Revoke one first.")
    key, secret = credentials.add_api_key(connection, tenant_id, name, rights)
    _record(connection, "key.create", key)
    return key, secret


def _record(connection: Connection, action: str, key: ApiKey) -> None:
    """Records a key with its name and rights. It does not hold its own secret."""
    audit.record(
        connection,
        key.tenant_id,
        action,
        f"key/{key.id}",
        name=key.name,
        scopes=in_order(key.rights.scopes),
        models=list(key.rights.models),
        expires_at=key.expires_at,
    )


def rotate(
    connection: Connection, tenant_id: int, key_id: str, grace_ms: int, expires_at: int = 0
) -> tuple[ApiKey, str]:
    """Replace a key by one with the same name and rights. The old lasts `grace_ms` at most."""
    old = _named(live_keys(connection, tenant_id), key_id)
    end = now_ms() + grace_ms
    if grace_ms:
        credentials.expire_api_key(connection, tenant_id, old.id, min(end, old.expires_at or end))
    else:
        credentials.revoke_api_key(connection, tenant_id, old.id)
    _record(connection, "key.rotate", old)
    rights = replace(old.rights, expires_at=expires_at or old.rights.expires_at)
    return create(connection, tenant_id, old.name, rights)


def revoke(connection: Connection, tenant_id: int, key_id: str) -> None:
    keys = live_keys(connection, tenant_id)
    key = _named(keys, key_id)
    if [one for one in keys if _can_always_make_keys(one)] == [key]:
        raise Refusal(
            Cause.CONFLICT,
            "This is the last lasting key that can make keys. Rotate it, or create another first.",
        )
    credentials.revoke_api_key(connection, tenant_id, key.id)
    _record(connection, "key.revoke", key)


def _can_always_make_keys(key: ApiKey) -> bool:
    return key.rights.scopes >= ADMINISTER and not key.rights.models and not key.expires_at


def _named(keys: list[ApiKey], key_id: str) -> ApiKey:
    for key in keys:
        if str(key.id) == key_id:
            return key
    raise Refusal(Cause.NOT_FOUND, f"There is no API key {key_id}.")
