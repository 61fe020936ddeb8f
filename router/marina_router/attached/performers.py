"""Asks a tenant's resource service who did the tasks of a case that is about to move."""

import logging
from urllib.parse import urlencode

from marina.core.commands import Adopt
from marina.core.limits import CASE_DATA_BYTES
from marina_router import outbound
from marina_router.attached.calls import RemoteCase
from marina_router.attached.client import CALL_SECONDS
from marina_router.delivery.announcements import FORM_HEADERS
from marina_router.routing.router import Tenant
from marina_router.services.destinations import outside_worklist
from marina_router.services.yawl_clients.accounts import shown_password
from marina_router.services.yawl_import import as_performers
from marina_router.yawl_import import resource_log
from marina_router.yawl_import.connection import EngineFailure, content_of

log = logging.getLogger(__name__)


async def logged_performers(remote: RemoteCase, adoption: Adopt) -> dict[str, list[str]] | None:
    """None if it is not known, or if the model does not ask."""
    tenant, case = remote.tenant, remote.case
    worklist, number = outside_worklist(tenant), str(case.number)
    # The service has logged a renumbered case under two ids, of which one may be another's too.
    is_renumbered = case.specification_id in remote.engine.own_specifications and (
        case.local_id != number
    )
    spec = await tenant.model(case.specification_id)
    if not worklist or is_renumbered or not resource_log.asks_who_did(spec):
        return None
    url = f"{resource_log.service_url(worklist.url)}/logGateway"
    password = shown_password(tenant, worklist.name, worklist.secret)
    try:
        handle = await _ask(tenant, url, action="connect", userid=worklist.name, password=password)
        events = await _ask(tenant, url, action="getCaseEvents", sessionHandle=handle, id=number)
        busy = {task for net in adoption.nets for task in net.busy}
        return await as_performers(tenant, resource_log.participants_in(events, busy))
    except (EngineFailure, outbound.Unreachable, outbound.ForbiddenUrl) as failure:
        log.warning(
            "who did the tasks of case %s of %s is unknown: %s", number, tenant.name, failure
        )
        return None


async def _ask(tenant: Tenant, url: str, **form: str) -> str:
    body, limits = urlencode(form).encode(), (CALL_SECONDS / 4, CASE_DATA_BYTES)
    response = await tenant.router.outbound.request("POST", url, body, FORM_HEADERS, *limits)
    if response.status != 200:
        raise EngineFailure(f"its worklist's log answered with status {response.status}.")
    return content_of("logGateway", response.body.decode(errors="replace"))
