"""Registers and removes custom services and Interface X listeners.

YAWL's worklet service adds its listener without a handle, at the URL under which it is registered
with `/ix` for `/ib`. That is all that a caller without a handle may do.
"""

from urllib.parse import urlsplit

from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.store import credentials
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.destinations import (
    Destination,
    Kind,
    list_destinations,
    put_destination,
    remove_destination,
)
from marina_router import outbound
from marina_router.routing.router import Tenant
from marina_router.services.destinations import (
    listeners_of,
    service_at,
    service_named,
    services_of,
    without_secrets,
)
from marina_router.services.yawl_clients.accounts import change_or_try, check_length, seal_password
from marina_router.services.yawl_clients.sessions import Caller


def _listener_urls(service: Destination) -> set[str]:
    """Where YAWL's worklet service would listen if it were this one. A fragment is optional."""
    parts = urlsplit(service.url)
    if "/ib" not in parts.path:
        return set()
    url = parts._replace(path=parts.path.replace("/ib", "/ix", 1))
    return {url.geturl(), url._replace(fragment="").geturl()}


def handles_exceptions(tenant: Tenant, name: str) -> bool:
    """Whether this is a service whose listener is registered on Interface X."""
    service = service_named(tenant, name)
    urls = _listener_urls(service) if service else set()
    return any(one.url in urls for one in listeners_of(tenant))


def _audit(
    connection: Connection, tenant: Tenant, caller: Caller, verb: str, one: Destination
) -> None:
    details = {"url": without_secrets(one.url)}
    entry = AuditEntry(str(caller), f"{one.kind}.{verb}", f"tenant/{tenant.name}", details)
    record_audit_entry(connection, entry)


async def _check_url(tenant: Tenant, url: str) -> None:
    try:
        await tenant.router.outbound.check(check_length("URL", url))
    except outbound.ForbiddenUrl as barred:
        raise Refusal(Cause.FORBIDDEN, str(barred)) from None


def registered_service(tenant: Tenant, url: str) -> Destination:
    if (service := service_at(tenant, url)) is None:
        raise Refusal(Cause.NOT_FOUND, f"No service is registered at {url}.")
    return service


async def add_service(
    tenant: Tenant, caller: Caller, service: Destination, password: str, dry_run: bool
) -> None:
    """Register a service, in place of any that has its name."""
    check_length("name", service.name)
    await _check_url(tenant, service.url)
    check_length("documentation", service.documentation)

    def add(connection: Connection, tenant_id: int) -> None:
        for other in list_destinations(connection, tenant_id):
            if other.kind is Kind.SERVICE and other.url == service.url:
                raise Refusal(Cause.CONFLICT, f"{other.name} is already registered at {other.url}.")
        accounts = credentials.list_accounts(connection, tenant_id)
        if any(account.name == service.name for account in accounts):
            raise Refusal(Cause.CONFLICT, f"An account named {service.name} already exists.")
        if password:
            secret = seal_password(connection, tenant, caller, service.name, password)
        else:  # it only listens, and cannot log in
            secret = ""
            credentials.end_handles_of(connection, tenant_id, service.name)
        if replaced := service_named(tenant, service.name):
            _remove_listener_of(connection, tenant, caller, replaced)
        put_destination(connection, tenant_id, replace(service, secret=secret))
        _audit(connection, tenant, caller, "add", service)

    await change_or_try(tenant, add, dry_run)


async def remove_service(tenant: Tenant, caller: Caller, url: str) -> None:
    service = registered_service(tenant, url)

    def remove(connection: Connection, tenant_id: int) -> None:
        remove_destination(connection, tenant_id, service.id)
        credentials.end_handles_of(connection, tenant_id, service.name)
        _audit(connection, tenant, caller, "remove", service)
        _remove_listener_of(connection, tenant, caller, service)

    await tenant.change(remove)


def _remove_listener_of(
    connection: Connection, tenant: Tenant, caller: Caller, service: Destination
) -> None:
    """Remove a service's listener, or case data would go on to an address that was given up."""
    for listener in listeners_of(tenant):
        if listener.url in _listener_urls(service):
            remove_destination(connection, tenant.id, listener.id)
            _audit(connection, tenant, caller, "remove", listener)


def _listener_at(tenant: Tenant, url: str) -> Destination | None:
    return next((one for one in listeners_of(tenant) if one.url == url), None)


async def add_listener(tenant: Tenant, caller: Caller, url: str) -> None:
    if not caller.name and not any(url in _listener_urls(one) for one in services_of(tenant)):
        raise Refusal(
            Cause.FORBIDDEN,
            "Without a sessionHandle, only the listener of a registered service can be added, as"
            " http://host/worklets/ix is that of http://host/worklets/ib.",
        )
    listener = Destination(Kind.LISTENER, url, url, added_from=caller.address)

    def add(connection: Connection, tenant_id: int) -> None:
        put_destination(connection, tenant_id, listener)
        _audit(connection, tenant, caller, "add", listener)

    if _listener_at(tenant, url) is None:
        await _check_url(tenant, url)
        await tenant.change(add)


async def remove_listener(tenant: Tenant, caller: Caller, url: str) -> None:
    if (listener := _listener_at(tenant, url)) is None:
        raise Refusal(Cause.NOT_FOUND, f"No listener is registered at {url}.")

    def remove(connection: Connection, tenant_id: int) -> None:
        if remove_destination(connection, tenant_id, listener.id):
            _audit(connection, tenant, caller, "remove", listener)

    await tenant.change(remove)
