"""Mail to a tenant's people. It has no case to raise an incident on, so failures are stored."""

import logging

from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.store import staff_mail
from marina.store.people import Person
from marina.store.staff_mail import StaffMail
from marina_router.mail_server import checked_address
from marina_router.routing.router import Tenant
from marina_router.services.mail.message import Mail
from marina_router.services.mail.sending import NotSent, connections_of, send_mail
from marina_router.services.people import organisation_of

log = logging.getLogger(__name__)


def portal_url(tenant: Tenant) -> str:
    """The operator's address, never one from a request, which a stranger could choose."""
    return f"{tenant.router.settings.public_url}/portal/{tenant.name}"


async def mail_person(tenant: Tenant, person: Person, id: str, subject: str, text: str) -> bool:
    """Returns whether the mail was sent. If not, the person and administrators can see why."""
    failure = ""
    try:
        mail = Mail(id=id, to=[checked_address(person.email)], subject=subject, text=text)
        async with connections_of(tenant.router, tenant.id):
            await send_mail(tenant, mail)
    except (NotSent, Refusal) as error:
        failure = str(error)
        log.warning("a mail to a person of tenant %s was not sent", tenant.name)
    await _change(tenant, person, failure=failure, failed_at=now_ms() if failure else 0)
    return not failure


async def choices_of(tenant: Tenant, person: Person) -> StaffMail:
    return await tenant.read(staff_mail.read_staff_mail, person.id)


async def choose(tenant: Tenant, person: Person, new_work: bool, overdue_work: bool) -> None:
    if new_work or overdue_work:
        if not person.email:
            raise Refusal(Cause.INVALID, "Ask an administrator to enter your mail address first.")
        checked_address(person.email)
    await _change(tenant, person, new_work=new_work, overdue_work=overdue_work, failure="")


async def failures_of(tenant: Tenant) -> list[tuple[Person, StaffMail]]:
    people = (await organisation_of(tenant)).people
    failed = await tenant.read(staff_mail.list_failures)
    return [(people[one.person], one) for one in failed if one.person in people]


async def _change(tenant: Tenant, person: Person, **changes: object) -> None:
    await tenant.router.database.write(staff_mail.change_staff_mail, tenant.id, person.id, changes)
