"""YAWL's own HTTP interfaces and announcements."""

from router.router import Courier
from router.yawl import (
    announcements,
    cases,
    clients,
    engine,
    imports,
    lists,
    logs,
    sessions,
    specifications,
    states,
    summaries,
    work,
)
from router.yawl.calls import ACTIONS
from router.yawl.greetings import install
from router.yawl.interfaces import Interfaces
from store.destinations import Kind

# Importing these fills the table of actions.
_ACTING = (
    cases,
    clients,
    engine,
    imports,
    lists,
    logs,
    sessions,
    specifications,
    states,
    summaries,
    work,
)

COURIERS: dict[object, Courier] = {
    Kind.SERVICE: announcements.tell_service,
    Kind.LISTENER: announcements.tell_listener,
}

__all__ = ["ACTIONS", "COURIERS", "Interfaces", "install"]
