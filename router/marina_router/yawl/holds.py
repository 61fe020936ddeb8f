"""Marina's own actions for an import: they hold a tenant, release it, and skip case numbers.

The login of its default worklist releases it too, because that service has then switched.
"""

import asyncio

from marina.store.credentials import logged_in_names
from marina.store.destinations import Destination
from marina.store.holds import set_held
from marina.store.tenants import TenantState, skip_numbers_to
from marina_router.yawl.calls import A, Call, action
from marina_router.yawl.clients import services_of
from marina_router.yawl.markup import SUCCESS, boolean, element
from marina_router.yawl.startup_announcements import greet


@action(A, "holdTenant")
async def hold(call: Call) -> str:
    await call.tenant.change(set_held, True, call.audited_actor)
    return SUCCESS


@action(A, "isTenantHeld")
async def is_held(call: Call) -> str:
    return boolean(call.tenant.record.state is TenantState.HELD)


@action(A, "skipCaseNumbers")
async def skip_case_numbers(call: Call) -> str:
    """The services' logs and documents still know YAWL's ended cases by their numbers."""
    await call.tenant.change(skip_numbers_to, call.form.number("lastCaseID"))
    call.tenant.traffic.numbers.clear()
    return SUCCESS


@action(A, "releaseTenant")
async def release(call: Call) -> str:
    """A service that has switched but not logged in is waiting to hear that its engine is up."""
    if call.tenant.record.state is not TenantState.HELD:
        return SUCCESS

    async def warning_for(service: Destination) -> str:
        failure = await greet(call.tenant.router, service.url)
        return failure and element("warning", f"{service.name} was not reached: {failure}.")

    logged_in = await call.tenant.read(logged_in_names)
    waiting = (one for one in services_of(call.tenant) if one.secret and one.name not in logged_in)
    warnings = "".join(await asyncio.gather(*map(warning_for, waiting)))
    await call.tenant.change(set_held, False, call.audited_actor)
    return f"<success>{warnings}</success>" if warnings else SUCCESS
