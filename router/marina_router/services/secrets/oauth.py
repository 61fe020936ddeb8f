"""Gets and keeps access tokens, by OAuth 2.0's client credentials grant (RFC 6749, 4.4)."""

import asyncio
import base64
from dataclasses import dataclass, field
from time import monotonic
from typing import Annotated
from urllib.parse import quote_plus, urlencode

import msgspec
from cachetools import LRUCache

from marina.core.automation.http import is_transient
from marina.core.caching import cached
from marina.core.refusals import Cause, Refusal
from marina.store.tenant_secrets import StoredSecret
from marina_router import outbound
from marina_router.routing.router import Router, Tenant

_ANSWER_SECONDS = 15.0
_ANSWER_BYTES = 64 * 1024
_CLIENTS = 20_000
_USED_FOR = 0.9  # of a token's life
# Only these are repeated in a message. Any other text of the server might hold the secret.
_ERRORS = (
    *("invalid_request", "invalid_client", "invalid_grant", "invalid_scope"),
    *("unauthorized_client", "unsupported_grant_type"),
)


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(min_length=1)]
    expires_in: float = 300


@dataclass
class AccessToken:
    """The token that one router has for one OAuth client."""

    value: str = ""
    until: float = 0
    _fetching: asyncio.Task[None] | None = field(default=None, repr=False)

    async def get(self, tenant: Tenant, client: StoredSecret, ca: str) -> str:
        """Calls that overlap share one request for a new token, and its failure."""
        if monotonic() >= self.until:
            if not self._fetching or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch(tenant, client, ca))
            await asyncio.shield(self._fetching)
        return self.value

    def reject(self, value: str) -> None:
        if value == self.value:
            self.until = 0

    async def _fetch(self, tenant: Tenant, client: StoredSecret, ca: str) -> None:
        started, grant = monotonic(), await _ask(tenant, client, ca)
        self.value, self.until = grant.access_token, started + grant.expires_in * _USED_FOR


@cached
def _tokens(_: Router) -> LRUCache[tuple[int, StoredSecret], AccessToken]:
    return LRUCache(_CLIENTS)


def token_of(tenant: Tenant, client: StoredSecret) -> AccessToken:
    """It outlives the tenant's revision, but not a change of this secret."""
    return _tokens(tenant.router).setdefault((tenant.id, client), AccessToken())


async def _ask(tenant: Tenant, client: StoredSecret, ca: str) -> _Grant:
    password = tenant.router.vault.unseal(client.secret)
    basic = base64.b64encode(f"{quote_plus(client.client_id)}:{quote_plus(password)}".encode())
    headers = {
        "Authorization": f"Basic {basic.decode()}",
        "Content-Type": "application/x-www-form-urlencoded",
        "Accept": "application/json",
    }
    form = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
    server = f'the token URL of the secret "{client.name}"'
    try:
        response = await tenant.router.outbound.request(
            *("POST", client.token_url, urlencode(form).encode(), headers),
            *(_ANSWER_SECONDS, _ANSWER_BYTES),
            repeatable=True,
            ca=ca,
        )
    except outbound.Unreachable as error:
        raise outbound.NotSent(f"{server} gave no token: {error}") from None
    if is_transient(response.status):
        raise outbound.NotSent(f"{server} answered with status {response.status}")
    if response.status != 200:
        cause = next((f" ({one})" for one in _ERRORS if f'"{one}"'.encode() in response.body), "")
        problem = f"No token was given: {server} answered with status {response.status}{cause}."
        raise Refusal(Cause.FORBIDDEN, problem)
    try:
        return msgspec.json.decode(response.text(_ANSWER_BYTES), type=_Grant, strict=False)
    except (ValueError, msgspec.DecodeError):
        problem = f"No token was given: {server} did not answer with an access_token in JSON."
        raise Refusal(Cause.INVALID, problem) from None
