"""Finds a tenant's YAWL services and listeners, and says who gets the items of a task."""

import re

from marina.core.caching import cached
from marina.store.destinations import Destination, Kind
from marina.store.recipients import Recipients
from marina_router.routing.router import Tenant


def services_of(tenant: Tenant) -> list[Destination]:
    return [one for one in tenant.record.destinations if one.kind is Kind.SERVICE]


def service_at(tenant: Tenant, url: str) -> Destination | None:
    return next((one for one in services_of(tenant) if one.url == url), None)


def service_named(tenant: Tenant, name: str) -> Destination | None:
    return next((one for one in services_of(tenant) if one.name == name), None)


def listeners_of(tenant: Tenant) -> list[Destination]:
    return [one for one in tenant.record.destinations if one.kind is Kind.LISTENER]


def without_secrets(url: str) -> str:
    """A URL for logs and messages: without a login before the host, and without its query."""
    # Not by `urlsplit`, which raises for some URLs that may be registered, such as http://[.
    return re.sub(r"^([^/]*//)[^/]*@", r"\1", re.split("[?#]", url)[0])


@cached
def recipients_of(tenant: Tenant) -> Recipients:
    return Recipients(tenant.record)


def outside_worklist(tenant: Tenant) -> Destination | None:
    """The service to which the tenant has handed all its work, if there is one."""
    return recipients_of(tenant).default_worklist
