"""Logging in to the portal."""

import hmac
import secrets

from sqlalchemy import Connection

from marina.core.caching import cached
from marina.core.refusals import Cause, Refusal
from marina.core.sso import SESSION_MS
from marina.runtime.background import now_ms
from marina.store.credentials import ADMIN, list_accounts
from marina.store.people import Login, Person, add_login, expire_login, find_login
from marina.store.secrets import is_public, token_digest, yawl_digest
from marina.web.login_throttle import LoginThrottle
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.people import organisation_of, verify_password
from marina_router.services.resourcing.organisation import FIRST_ADMINISTRATOR, login_key

IDLE_MS = 12 * 3_600_000
_RENEW_AFTER_MS = 600_000
# Logins without it end: they may have been opened with a stock password, and none says which.
_STAMP_VERSION = "2 "
_BY_SSO = "sso "  # begins the stamp of a login through the provider
_login_throttle = LoginThrottle()


def check_passwords_on(tenant: Tenant) -> None:
    if not tenant.record.settings.sso.passwords:
        raise Refusal(Cause.FORBIDDEN, "Passwords are turned off here. Log in with single sign-on.")


async def identify(tenant: Tenant, login: str, password: str, address: str) -> Person | None:
    """The person who has this user name and password, or None."""
    check_passwords_on(tenant)
    person = (await organisation_of(tenant)).by_login.get(login_key(login))

    async def check() -> bool:
        if is_public(yawl_digest(password)):  # it may have come with an export from YAWL
            return False
        if person is not FIRST_ADMINISTRATOR:
            return await verify_password(tenant, person, password)
        sealed = await _credential(tenant, FIRST_ADMINISTRATOR)
        expected = sealed and tenant.router.vault.unseal(sealed)
        return hmac.compare_digest(expected.encode(), yawl_digest(password).encode())

    right = await _login_throttle.attempt((tenant.id, login_key(login)), address, check)
    if not right:
        audit.failed_login(tenant, person.login if person else None, "portal", address)
    return person if right else None


async def log_in(tenant: Tenant, person: Person) -> str:
    """Start a session, and return its token."""
    login = Login(person.id, await _stamp(tenant, person), now_ms() + IDLE_MS)
    return await _start(tenant, person, login, "login")


async def log_in_by_sso(tenant: Tenant, person: Person) -> str:
    login = Login(person.id, _sso_stamp(tenant, person), now_ms() + SESSION_MS)
    return await _start(tenant, person, login, "login.sso")


async def _start(tenant: Tenant, person: Person, login: Login, action: str) -> str:
    token, now = secrets.token_urlsafe(32), now_ms()

    def start(connection: Connection) -> None:
        add_login(connection, tenant.id, token_digest(token), login, now)
        audit.record_login(connection, tenant.id, action, person.login)

    await tenant.router.database.write(start)
    return token


async def logged_in(tenant: Tenant, token: str) -> Person | None:
    """The person whose session this is, or None if it has ended."""
    digest, now = token_digest(token), now_ms()
    login = await tenant.read(find_login, digest) if token else None
    if login is None or login.expires_at < now:
        return None
    person = (await organisation_of(tenant)).people.get(login.person)
    if person is None:
        return None
    if login.stamp.startswith(_BY_SSO):
        rules = set(person.identity.rules if person.identity else ())
        still_fit = rules and rules <= _rule_digests(tenant)
        return person if still_fit and login.stamp == _sso_stamp(tenant, person) else None
    if not tenant.record.settings.sso.passwords or login.stamp != await _stamp(tenant, person):
        return None
    if login.expires_at < now + IDLE_MS - _RENEW_AFTER_MS:
        await tenant.router.database.write(expire_login, tenant.id, digest, now + IDLE_MS)
    return person


async def is_by_sso(tenant: Tenant, token: str) -> bool:
    login = await tenant.read(find_login, token_digest(token))
    return login is not None and login.stamp.startswith(_BY_SSO)


async def log_out(tenant: Tenant, token: str) -> None:
    person = await logged_in(tenant, token)

    def end(connection: Connection) -> None:
        expire_login(connection, tenant.id, token_digest(token), 0)
        if person:
            audit.record_login(connection, tenant.id, "logout", person.login)

    await tenant.router.database.write(end)


async def limited_token(tenant: Tenant, person: Person, purpose: str) -> str:
    """A token that stands for this person in one matter, until their way to log in changes."""
    stamp = await _stamp(tenant, person) + _sso_stamp(tenant, person)
    return tenant.router.vault.derive(f"{purpose} by {tenant.id} {person.id} {stamp}").hex()


async def _stamp(tenant: Tenant, person: Person) -> str:
    """What a login must hold to be valid. It changes with the password."""
    return token_digest(_STAMP_VERSION + await _credential(tenant, person))


def _sso_stamp(tenant: Tenant, person: Person) -> str:
    sso = tenant.record.settings.sso
    return _BY_SSO + token_digest(repr((sso.issuer, sso.client_id, person.subject_at(sso.issuer))))


@cached
def _rule_digests(tenant: Tenant) -> set[str]:
    return {rule.digest for rule in tenant.record.settings.sso.rules}


async def _credential(tenant: Tenant, person: Person) -> str:
    if person.id != FIRST_ADMINISTRATOR.id:
        return person.password
    accounts = await tenant.read(list_accounts)
    return next((account.secret for account in accounts if account.name == ADMIN), "")
