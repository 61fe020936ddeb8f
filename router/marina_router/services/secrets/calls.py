"""Makes a tenant's calls with its secrets, each only to the hosts that it is bound to.

The outbound client follows no redirect, so the URL that is checked here is the only one called.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from marina.core.refusals import Cause, Refusal
from marina.store import sso
from marina.store.tenant_secrets import StoredSecret
from marina_router import outbound
from marina_router.routing.router import Tenant
from marina_router.services.secrets.hosts import host_of, is_bound
from marina_router.services.secrets.oauth import token_of
from marina_router.services.secrets.redaction import SHORTEST, Unredactable, redact
from marina_router.services.secrets.stored import secrets_of

# Makes the request, given the secrets' values by name and the certificates to trust.
Send = Callable[[Mapping[str, str], str], Awaitable[outbound.Response]]


async def trusted_ca(tenant: Tenant, url: str) -> str:
    """The tenant's own certificates for a URL's host, or nothing if the public ones hold."""
    known = (await secrets_of(tenant)).values()
    return "".join(one.ca for one in known if one.ca and is_bound(one.hosts, url))


async def usable_secret(tenant: Tenant, name: str, url: str) -> StoredSecret:
    secret = (await secrets_of(tenant)).get(name)
    if not secret or not secret.secret:
        raise Refusal(Cause.INVALID, f'There is no secret "{name[:64]}" with a value.')
    if name == sso.SECRET_NAME:  # a provider's host serves other organisations too
        raise Refusal(Cause.FORBIDDEN, f'The secret "{name}" is only for single sign-on.')
    if not is_bound(secret.hosts, url):
        place = host_of(url) + (" without TLS" * (not outbound.parse_url(url).origin[2]))
        raise Refusal(
            Cause.FORBIDDEN,
            f'The secret "{name}" may not be sent to {place}, only to {", ".join(secret.hosts)}.',
        )
    return secret


@dataclass
class SecretCall:
    """One call to a URL, whose host does not depend on the secrets that it names."""

    tenant: Tenant
    url: str
    names: Collection[str]
    _sent: set[str] = field(default_factory=set, repr=False)

    async def make(self, send: Send) -> outbound.Response:
        """Raises a `Refusal` before anything is sent, or the outbound client's errors.

        After a 401, access tokens are renewed and the request is sent once more.
        """
        tenant = self.tenant
        used = [await usable_secret(tenant, name, self.url) for name in self.names]
        clients, ca = [one for one in used if one.token_url], await trusted_ca(tenant, self.url)
        response = await send(values := await self._values(used), ca)
        if clients and response.status == HTTPStatus.UNAUTHORIZED:
            for client in clients:
                token_of(tenant, client).reject(values[client.name])
            response = await send(await self._values(used), ca)
        return response

    async def _values(self, used: list[StoredSecret]) -> dict[str, str]:
        tenant, values = self.tenant, {}
        for one in used:
            if one.token_url:
                ca = await trusted_ca(tenant, one.token_url)
                values[one.name] = await token_of(tenant, one).get(tenant, one, ca)
            else:
                values[one.name] = tenant.router.vault.unseal(one.secret)
        self._sent.update(values.values())
        return values

    async def _of_host(self) -> list[StoredSecret]:
        known = (await secrets_of(self.tenant)).values()
        return [one for one in known if one.secret and is_bound(one.hosts, self.url)]

    async def has_secrets(self) -> bool:
        """Whether the host may know any of the tenant's secrets."""
        return bool(await self._of_host())

    async def redacted(self, text: str) -> str:
        """Takes out what this call has sent, and what the same host may know from other calls."""
        tenant, others = self.tenant, set[str]()
        for one in await self._of_host():
            others.add(tenant.router.vault.unseal(one.secret))
            if one.token_url:
                others.add(token_of(tenant, one).value)
        if not (values := self._sent | {one for one in others if len(one) >= SHORTEST}):
            return text
        try:
            return await asyncio.to_thread(redact, text, values)
        except Unredactable:
            raise Refusal(
                Cause.INVALID,
                "The answer holds a secret that is too short or too oddly encoded to be taken"
                " out, so it is not kept.",
            ) from None
