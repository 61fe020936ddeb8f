"""Tells people of their new and overdue work, in one mail for all that has come since the last.

It compares their lists with what they were told, so no command of a case does any work for it.
The mail holds no case data: only the task, the case's number and a link.
"""

import hashlib
from collections import defaultdict
from contextlib import suppress

from marina.core.items import STARTABLE
from marina.core.model import Task
from marina.core.refusals import Refusal
from marina.runtime.background import now_ms
from marina.store import staff_mail, worklist
from marina.store.polling import poll_forever
from marina.store.staff_mail import StaffMail, UnmailedItem
from marina.store.tenants import TenantState
from marina.web.forms.labels import task_title
from marina.web.languages import gettext as _
from marina.web.languages import use_language
from marina.web.pages.formats import number
from marina_router.routing.router import Router, Tenant
from marina_router.services.destinations import outside_worklist
from marina_router.services.mail.staff import mail_person, portal_url
from marina_router.services.offering import offers_of
from marina_router.services.people import organisation_of

PAUSE_MS = 300_000
_POLL_SECONDS = 30
_ITEMS_AT_ONCE, _LISTED = 2000, 20


async def mail_work_forever(router: Router) -> None:
    running: set[int] = set()

    async def poll() -> None:
        due: defaultdict[int, list[StaffMail]] = defaultdict(list)
        for one in await router.database.read(staff_mail.list_due, now_ms() - PAUSE_MS):
            due[one.tenant_id].append(one)
        # A task for each tenant, so that one's many people hold up nobody else's.
        for tenant_id in due.keys() - running:
            running.add(tenant_id)
            router.background.start(mail_tenant(tenant_id, due[tenant_id]))

    async def mail_tenant(tenant_id: int, people: list[StaffMail]) -> None:
        try:
            with suppress(Refusal):  # an outage or a suspension: they are due again later
                for choices in people:
                    await _mail_work(await router.tenant(tenant_id), choices)
        finally:
            running.remove(tenant_id)

    await poll_forever(poll, _POLL_SECONDS)


async def _mail_work(tenant: Tenant, choices: StaffMail) -> None:
    write, now = tenant.router.database.write, now_ms()
    if tenant.record.state is not TenantState.ACTIVE or outside_worklist(tenant):
        return
    if not await write(staff_mail.claim_check, tenant.id, choices.person, now, PAUSE_MS):
        return
    if (person := (await organisation_of(tenant)).people.get(choices.person)) is None:
        return
    offers, offered = await offers_of(tenant), await tenant.read(worklist.offered_parties)
    parties = [party for party in offered if offers.includes(party, person.id)]
    found: list[UnmailedItem] = []
    for wanted, overdue_at in ((choices.overdue_work, now), (choices.new_work, 0)):
        if wanted:
            theirs = (person.id, parties, overdue_at, _ITEMS_AT_ONCE)
            found += await tenant.read(staff_mail.unmailed_items, *theirs)
    overdue = [item for item in found if item.due_at]
    new = [item for item in found if not item.due_at and await _is_news(tenant, item)]
    use_language(tenant.record.settings.language)
    kinds = ((_("Overdue"), _("{} overdue"), overdue), (_("New"), _("{} new"), new))
    if sections := [kind for kind in kinds if kind[2]]:
        counts = ", ".join(count.format(number(len(one))) for title, count, one in sections)
        parts = [await _section(tenant, title, one) for title, count, one in sections]
        url = portal_url(tenant)
        parts.append(_("All your work: {}").format(f"{url}/work"))
        parts.append(_("To stop these mails: {}").format(f"{url}/account/mail\n"))
        subject = _("Your work: {}").format(counts)
        mail_id = hashlib.sha256(f"{tenant.id} {person.id} {now}".encode()).hexdigest()[:32]
        if not await mail_person(tenant, person, mail_id, subject, "\n".join(parts)):
            return
    if found:
        await write(staff_mail.mark_mailed, tenant.id, person.id, found)


async def _task_of(tenant: Tenant, item: UnmailedItem) -> Task:
    return (await tenant.model(item.specification_id)).task(item.net, item.task)


async def _is_news(tenant: Tenant, item: UnmailedItem) -> bool:
    """Work that people have started themselves is not."""
    resourcing = (await _task_of(tenant, item)).resourcing
    waits = item.status in STARTABLE
    return waits or bool(resourcing and resourcing.system_starts)


async def _section(tenant: Tenant, title: str, items: list[UnmailedItem]) -> str:
    lines = [f"{title}:"]
    for item in items[:_LISTED]:
        task = await _task_of(tenant, item)
        case = _("case {}").format(item.number)
        lines.append(f"- {task_title(task)}, {case}")
        lines.append(f"  {portal_url(tenant)}/work/{item.number}/{item.serial}")
    if len(items) > _LISTED:
        lines.append(_("and {} more").format(number(len(items) - _LISTED)))
    return "\n".join(lines) + "\n"
