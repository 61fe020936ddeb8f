"""YAWL's own HTTP interfaces and announcements."""

import importlib
import pkgutil

from marina.store.destinations import Kind
from marina_router.routing.router import EventSender
from marina_router.yawl.announcements import tell_listener, tell_service
from marina_router.yawl.calls import ACTIONS
from marina_router.yawl.interfaces import Interfaces
from marina_router.yawl.startup_announcements import install

# Each module enters its actions in the table as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

EVENT_SENDERS: dict[object, EventSender] = {
    Kind.SERVICE: tell_service,
    Kind.LISTENER: tell_listener,
}

__all__ = ["ACTIONS", "COURIERS", "Interfaces", "install"]
