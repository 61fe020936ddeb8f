"""The calls to an OpenID provider: the code flow with PKCE, and the checks of its ID token.

Authlib and joserfc make and check the messages. The caller sends them, under its own rules.
"""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, TypeVar

import msgspec
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jws, jwt
from joserfc.errors import ClaimError, ExpiredTokenError, JoseError
from joserfc.jwk import KeySet
from msgspec import Struct
from yarl import URL

from marina.core.refusals import Cause, Refusal
from marina.core.sso import Claims, SsoSettings, is_secure, values_of

Answer = TypeVar("Answer")
# Takes method, URL, body and headers, and gives status and body. Raises `ProviderUnreachable`.
Send = Callable[[str, str, bytes, dict[str, str]], Awaitable[tuple[int, bytes]]]
# Gives the client secret that may be sent to a host:port, or nothing for a public client.
SecretFor = Callable[[str], Awaitable[str]]

ANSWER_SECONDS = 10.0
ANSWER_BYTES = 1024 * 1024
_DISCOVERY_SECONDS = 300
_CALLS_AT_ONCE = 8  # strangers can cause them
_CLOCK_SKEW_SECONDS = 60
_BASIC = "client_secret_basic"
# Only those with a public key: neither "none", nor one that is keyed with a shared secret.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_SIGNATURES = jws.JWSRegistry(algorithms=[*_ALGORITHMS, "Ed25519"], strict_check_header=False)


class ProviderUnreachable(Exception):
    """The provider gave no answer, or may not be called. The text says why."""


class Attempt(Struct, frozen=True):
    """What Marina must remember of one login while the browser is at the provider."""

    state: str
    nonce: str
    verifier: str
    redirect_uri: str
    issuer: str
    next: str
    expires_at: int


class Endpoints(Struct, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


class _Tokens(Struct):
    id_token: str
    access_token: str


class _Error(Struct):
    error: str


class Provider:
    def __init__(self, settings: SsoSettings, send: Send, secret_for: SecretFor) -> None:
        self.settings = settings
        self._send = send
        self._secret_for = secret_for
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._endpoints: Endpoints | None = None
        self._endpoints_until = 0.0

    async def endpoints(self) -> Endpoints:
        if self._endpoints and monotonic() < self._endpoints_until:
            return self._endpoints
        url = f"{self.settings.issuer.rstrip('/')}/.well-known/openid-configuration"
        found = await self._call(Endpoints, url)
        if found.issuer != self.settings.issuer:
            raise _failure(f'The provider says that its issuer is "{found.issuer:.200}".')
        urls = (found.authorization_endpoint, found.token_endpoint, found.jwks_uri)
        if not all(map(is_secure, (*urls, found.userinfo_endpoint or found.issuer))):
            raise _failure("The provider names an address that does not begin with https://.")
        self._endpoints, self._endpoints_until = found, monotonic() + _DISCOVERY_SECONDS
        return found

    async def login_url(self, attempt: Attempt, ask_again: bool) -> str:
        """Where to send the browser. With `ask_again`, a login at the provider does not count."""
        return prepare_grant_uri(
            (await self.endpoints()).authorization_endpoint,
            self.settings.client_id,
            "code",
            attempt.redirect_uri,
            list(self.settings.scopes),
            attempt.state,
            nonce=attempt.nonce,
            code_challenge=create_s256_code_challenge(attempt.verifier),
            code_challenge_method="S256",
            prompt="login" if ask_again else None,
        )

    async def claims(self, attempt: Attempt, code: str) -> Claims:
        """Redeems a code, and gives the checked claims of whoever has logged in."""
        endpoints = await self.endpoints()
        tokens = await self._redeem(endpoints, attempt, code)
        # Fetched for each login, so that a new or withdrawn key counts at once.
        keys = await self._call(dict[str, Any], endpoints.jwks_uri)
        claims = self._checked(tokens, keys, attempt.nonce)
        wanted = self.settings.needed_claims
        if not endpoints.userinfo_endpoint or all(values_of(claims, name) for name in wanted):
            return claims
        bearer = {"Authorization": f"Bearer {tokens.access_token}"}
        more = await self._call(dict[str, Any], endpoints.userinfo_endpoint, headers=bearer)
        if more.get("sub") != claims["sub"]:
            raise _failure("The provider's user info is about someone else.")
        merged = {**more, **claims}
        # Only a source that gives this very address can say that it is verified.
        about = (one for one in (claims, more) if one.get("email") == merged.get("email"))
        said = (one["email_verified"] for one in about if "email_verified" in one)
        return merged | {"email_verified": next(said, None)}

    async def _redeem(self, endpoints: Endpoints, attempt: Attempt, code: str) -> _Tokens:
        secret = await self._secret_for(host_of(endpoints.token_endpoint))
        offered = endpoints.token_endpoint_auth_methods_supported or [_BASIC]
        method = _BASIC if _BASIC in offered else "client_secret_post"
        client = ClientAuth(self.settings.client_id, secret, method if secret else "none")
        form = prepare_token_request(
            "authorization_code",
            redirect_uri=attempt.redirect_uri,
            code=code,
            code_verifier=attempt.verifier,
        )
        as_form = {"Content-Type": "application/x-www-form-urlencoded"}
        url, headers, body = client.prepare("POST", endpoints.token_endpoint, as_form, form)
        return await self._call(_Tokens, url, body.encode(), dict(headers))

    def _checked(self, tokens: _Tokens, keys: Any, nonce: str) -> Claims:
        try:
            token = jwt.decode(tokens.id_token, KeySet.import_key_set(keys), registry=_SIGNATURES)
        except (JoseError, ValueError, KeyError, TypeError):
            raise _failure("The ID token is not signed with a key of the provider.") from None
        claims = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"value": self.settings.issuer}, "sub": {"essential": True}},
            {
                "client_id": self.settings.client_id,
                "nonce": nonce,
                "access_token": tokens.access_token,
            },
        )
        try:
            claims.validate(leeway=_CLOCK_SKEW_SECONDS)
        except ExpiredTokenError:
            raise _failure("The ID token has expired.") from None
        except ClaimError as error:
            raise _failure(f'The ID token has a wrong or missing "{error.claim}".') from None
        if len(claims["sub"]) > 255 or not claims["sub"].strip() or not claims["sub"].isprintable():
            raise _failure('The ID token has a wrong or missing "sub".')
        return claims

    async def _call(
        self, kind: type[Answer], url: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Answer:
        headers = {"Accept": "application/json", **(headers or {})}
        try:
            async with asyncio.timeout(ANSWER_SECONDS), self._calls:
                status, answer = await self._send("POST" if body else "GET", url, body, headers)
        except (ProviderUnreachable, TimeoutError) as error:
            reason = str(error).rstrip(".") or "it did not answer in time"
            raise _failure(f"The provider cannot be reached: {reason}.") from None
        if status != 200:
            raise _failure(f"The provider answered {_error_in(answer) or status} at {url:.200}.")
        try:
            return msgspec.json.decode(answer, type=kind)
        except (ValueError, RecursionError):
            raise _failure(f"The answer at {url:.200} is not that of OpenID Connect.") from None


def host_of(url: str) -> str:
    """The host and port of a URL, as secrets are bound to them."""
    parts = URL(url)
    return f"{parts.host_subcomponent}:{parts.port}"


def error_code(text: str) -> str:
    """One of OAuth's error codes. Other text is dropped, since it may hold anything."""
    return text if len(text) <= 40 and text.replace("_", "").isalpha() and text.isascii() else ""


def _error_in(answer: bytes) -> str:
    try:
        return error_code(msgspec.json.decode(answer, type=_Error).error)
    except (ValueError, RecursionError):
        return ""


def _failure(message: str) -> Refusal:
    return Refusal(Cause.INVALID, message)
