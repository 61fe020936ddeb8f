"""The browser's way to the provider and back.

The attempt travels in an encrypted cookie, so nothing is stored for a stranger, and any router can
finish what another has begun.
"""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import urlencode

import msgspec
from fastapi import Request, Response
from starlette.responses import RedirectResponse

from marina.core.refusals import Cause, Refusal
from marina.core.sso import Claims
from marina.runtime.background import now_ms
from marina.web.pages import Site
from marina.web.pages.idempotency import FormStore
from marina.web.pages.requests import own_page
from marina.web.sso.provider import Attempt, Provider, error_code

START = "/login/sso"
CALLBACK = "/login/sso/callback"

_ATTEMPT_MS = 900_000
_LONGEST_NEXT = 2000  # the cookie must stay below 4 kB
_COOKIE = "sso"
_LOGGED_OUT = "logged-out"
_STALE = "This login is out of date, or was begun in another window. Try again."


class Sealer(Protocol):
    def seal(self, secret: str) -> str: ...

    def unseal(self, sealed: str) -> str: ...


@dataclass
class SsoLogin:
    """One request of a login. A failure leads to the site's login page, which says why."""

    site: Site
    request: Request
    provider: Provider
    redirect_uri: str
    sealer: Sealer
    store: FormStore

    async def start(self) -> Response:
        if not self.provider.settings.issuer:
            return self.site.redirect(self.request, "/login")
        wanted = self.request.query_params.get("next", "")
        attempt = Attempt(
            state=secrets.token_urlsafe(24),
            nonce=secrets.token_urlsafe(24),
            verifier=secrets.token_urlsafe(48),
            redirect_uri=self.redirect_uri,
            issuer=self.provider.settings.issuer,
            next=own_page(wanted if len(msgspec.json.encode(wanted)) <= _LONGEST_NEXT else ""),
            expires_at=now_ms() + _ATTEMPT_MS,
        )
        logged_out = bool(self.site.cookie(self.request, _LOGGED_OUT))
        try:
            response = RedirectResponse(await self.provider.login_url(attempt, logged_out), 303)
        except Refusal as refusal:
            return self._failed(attempt.next, refusal)
        sealed = self.sealer.seal(msgspec.json.encode(attempt).decode())
        self.site.set_cookie(self.request, response, _COOKIE, sealed)
        return response

    async def finish(
        self,
        log_in: Callable[[Claims], Awaitable[str]],
        refused: Callable[[Claims, Refusal], Awaitable[None]],
        start_page: str,
    ) -> Response:
        """Answers the callback. `log_in` gives a session's token, or refuses.

        `refused` is told of each attempt that fails, with the claims if those were genuine.
        """
        if not (attempt := self._attempt()):
            return self._failed("/", Refusal(Cause.INVALID, _STALE))
        claims: Claims = {}
        try:
            claims = await self._claims(attempt)
            if await self.store.claim(f"sso {attempt.nonce}") is not None:
                raise Refusal(Cause.INVALID, _STALE)
            session = await log_in(claims)
        except Refusal as refusal:
            await refused(claims, refusal)
            response = self._failed(attempt.next, refusal)
            if claims:  # or the provider would never offer another account
                ask_again(self.site, self.request, response)
        else:
            page = start_page if attempt.next == "/" else attempt.next
            response = self.site.redirect(self.request, page)
            self.site.set_session(self.request, response, session)
            self.site.set_cookie(self.request, response, _LOGGED_OUT, "")
        self.site.set_cookie(self.request, response, _COOKIE, "")
        return response

    def _attempt(self) -> Attempt | None:
        """The attempt that this browser has begun at this site, if the callback is for that."""
        with suppress(Refusal, ValueError):
            text = self.sealer.unseal(self.site.cookie(self.request, _COOKIE))
            attempt = msgspec.json.decode(text, type=Attempt)
            state = self.request.query_params.get("state", "")
            if (
                hmac.compare_digest(state.encode(), attempt.state.encode())
                and attempt.redirect_uri == self.redirect_uri
                and attempt.issuer == self.provider.settings.issuer
                and attempt.expires_at > now_ms()
            ):
                return attempt
        return None

    async def _claims(self, attempt: Attempt) -> Claims:
        query = self.request.query_params
        if query.get("iss", attempt.issuer) != attempt.issuer:
            raise Refusal(Cause.INVALID, "The answer came from another provider.")
        if not query.get("code"):
            reason = error_code(query.get("error", "")) or "error"
            raise Refusal(Cause.INVALID, f"The provider did not log you in: {reason}.")
        return await self.provider.claims(attempt, query["code"])

    def _failed(self, wanted: str, refusal: Refusal) -> Response:
        page = "/login" + f"?{urlencode({'next': wanted})}" * (wanted != "/")
        return self.site.redirect(self.request, page, error=refusal.message)


def ask_again(site: Site, request: Request, response: Response) -> None:
    """Makes this browser's next login ask who is there, though the provider still knows someone."""
    site.set_cookie(request, response, _LOGGED_OUT, "yes")
