"""Hands mail to the operator's SMTP server, or keeps it in a demo that has none."""

import asyncio
import logging
from contextlib import suppress

import aiosmtplib

from marina.core.caching import cached
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.store import kept_mail
from marina.store.kept_mail import KeptMail as KeptMail
from marina.store.mail_counts import count_mail
from marina.store.public_forms import HOUR_MS
from marina_router.mail_server import MailServer
from marina_router.routing.router import Router, Tenant
from marina_router.services.mail.message import Mail, one_line, read_mail, write_mail
from marina_router.services.templates import brand_of

log = logging.getLogger(__name__)

NO_SERVER = "The operator has not set an SMTP server, so no mail can be sent."
_DEMO_SENDER = "demo@marina.invalid"
_SECONDS = 60
_CONNECTIONS_PER_TENANT = 4


class NotSent(Exception):
    """The server did not take the mail, but may do so later."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # the fewest seconds until another attempt


def can_send(router: Router) -> bool:
    return bool(router.settings.mail_server) or router.settings.keeps_mail


@cached
def connections_of(router: Router, tenant_id: int) -> asyncio.Semaphore:
    """Hold it from before the attachments are read, so that it bounds their memory too."""
    return asyncio.Semaphore(_CONNECTIONS_PER_TENANT)


async def send_mail(tenant: Tenant, mail: Mail) -> None:
    """Raises `NotSent` if another attempt may work, and a `Refusal` if none will."""
    if not can_send(tenant.router):
        raise Refusal(Cause.CONFLICT, NO_SERVER)
    if tenant.record.settings.restored:
        raise NotSent("This tenant is a restored copy, and sends no mail until it is released.")
    await _count(tenant, mail)
    server = tenant.router.settings.mail_server
    sender = server.sender if server else _DEMO_SENDER
    content = await asyncio.to_thread(write_mail, mail, brand_of(tenant), sender)
    if server:
        return await _hand_over(server, mail.to, content)
    kept = KeptMail(mail.id, mail.number, now_ms(), ", ".join(mail.to), one_line(mail.subject))
    await tenant.router.database.write(kept_mail.keep_mail, tenant.id, kept, content)


async def _count(tenant: Tenant, mail: Mail) -> None:
    """Mail to staff is counted apart, so that a case in a loop stops no password reset."""
    quota, kind = tenant.record.settings.quotas.mails_per_hour, "cases" if mail.number else "staff"
    hour, elapsed = divmod(now_ms(), HOUR_MS)
    counted = (tenant.id, kind, hour, len(mail.to), quota)
    if not await tenant.router.database.write_statement(count_mail, *counted):
        raise NotSent(
            f"The tenant has used its quota of {quota:,} mails an hour. The operator can raise it.",
            (HOUR_MS - elapsed) / 1000,
        )


async def _hand_over(server: MailServer, recipients: list[str], content: bytes) -> None:
    client = aiosmtplib.SMTP(
        hostname=server.host,
        port=server.port,
        username=server.user or None,
        password=server.password or None,
        use_tls=server.scheme == "smtps",
        start_tls=server.scheme == "smtp",
        local_hostname=server.sender.rpartition("@")[2],
    )
    try:
        async with asyncio.timeout(_SECONDS):
            await client.connect()
            await client.mail(server.sender)
            # One by one, so that nobody gets the mail if anybody is refused.
            for recipient in recipients:
                await client.rcpt(recipient)
            await client.data(content)
        with suppress(aiosmtplib.SMTPException, OSError):  # the mail is taken
            await client.quit(timeout=1)
    except aiosmtplib.SMTPResponseException as error:
        reason = f"The mail server answered {error.code}: {one_line(error.message)}"
        if error.code >= 500:
            raise Refusal(Cause.INVALID, reason) from None
        raise NotSent(reason) from None
    except (aiosmtplib.SMTPException, OSError) as error:
        # A tenant reads the reason, so the operator's host stays in the log.
        log.warning("the mail server failed: %r", error)
        raise NotSent("The mail server cannot be reached. The operator's log says why.") from None
    finally:
        client.close()


async def list_kept(tenant: Tenant) -> list[KeptMail]:
    return await tenant.read(kept_mail.list_mail)


async def find_kept(tenant: Tenant, mail_id: str) -> Mail:
    if content := await tenant.read_large(kept_mail.read_mail, mail_id):
        return read_mail(mail_id, content)
    raise Refusal(Cause.NOT_FOUND, "There is no such mail.")
