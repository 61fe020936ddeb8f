"""Resetting a forgotten password, by a link that is mailed to its owner."""

import secrets

from cachetools import TTLCache

from marina.core.caching import cached
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.store.people import Login, Person, add_login, find_login
from marina.store.secrets import token_digest
from marina.store.staff_mail import claim_reset
from marina.web.languages import gettext as _
from marina.web.languages import use_language
from marina_router.routing.router import Router, Tenant
from marina_router.services import audit
from marina_router.services.mail.staff import mail_person, portal_url
from marina_router.services.people import organisation_of, put_people
from marina_router.services.portal_logins import check_passwords_on
from marina_router.services.resourcing.edits import PersonEntry
from marina_router.services.resourcing.organisation import login_key
from marina_router.services.templates import brand_of

VALID_MS = 3_600_000
_PAUSE_MS = 300_000


async def ask_for_reset(tenant: Tenant, name: str) -> None:
    """Mails a link to whoever has this user name or address. Nothing tells whether anyone has."""
    check_passwords_on(tenant)
    wanted, now = login_key(name), now_ms()
    for person in (await organisation_of(tenant)).staff:
        # Someone who never had a password was never let in.
        can_reset = person.email and person.password
        if can_reset and wanted in (login_key(person.login), login_key(person.email)):
            asked = _asked(tenant.router, tenant.id)
            if person.id not in asked:
                asked[person.id] = True
                tenant.router.background.start(_mail_link(tenant, person, now))


@cached
def _asked(router: Router, tenant_id: int) -> TTLCache[str, bool]:
    """Keeps a stranger's repeats away from the database."""
    return TTLCache(10_000, 10)


async def _mail_link(tenant: Tenant, person: Person, now: int) -> None:
    write, token = tenant.router.database.write, secrets.token_urlsafe(24)
    if not await write(claim_reset, tenant.id, person.id, now, _PAUSE_MS):
        return
    link = Login(person.id, _stamp(person), now + VALID_MS)
    await write(add_login, tenant.id, _digest(token), link, now)
    use_language(tenant.record.settings.language)
    asked = _('Someone asked to reset the password of "{}" at {}.')
    choose = _("Choose a new one here, within an hour:")
    ignore = _("If that was not you, ignore this mail. Your password stays as it is.")
    text = (
        f"{asked.format(person.login, brand_of(tenant))}\n\n"
        f"{choose}\n{portal_url(tenant)}/reset/{token}\n\n{ignore}\n"
    )
    await mail_person(tenant, person, secrets.token_hex(16), _("Reset your password"), text)


async def owner_of(tenant: Tenant, token: str) -> Person:
    check_passwords_on(tenant)
    link = await tenant.read(find_login, _digest(token))
    person = (await organisation_of(tenant)).people.get(link.person) if link else None
    if not (link and person) or link.expires_at < now_ms() or link.stamp != _stamp(person):
        raise Refusal(Cause.NOT_FOUND, "This link has been used, or is over an hour old.")
    return person


async def reset_password(tenant: Tenant, token: str, password: str) -> None:
    """Sets the password, which ends the person's logins and links."""
    person = await owner_of(tenant, token)
    if caller := audit.current_caller.get():  # its path holds the token
        caller.name, caller.request = f"{person.login} (by a reset link)", ""
    await put_people(tenant, [PersonEntry(login=person.login, password=password)], [])


def _digest(token: str) -> str:
    """Links are stored with the logins. No session's digest has this prefix."""
    return f"reset:{token_digest(token)}"


def _stamp(person: Person) -> str:
    return token_digest(f"{person.password} {person.email}")
