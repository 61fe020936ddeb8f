"""YAWL's own HTTP interfaces and announcements."""

import importlib
import pkgutil

from router.router import Courier
from router.yawl.announcements import tell_listener, tell_service
from router.yawl.calls import ACTIONS
from router.yawl.greetings import install
from router.yawl.interfaces import Interfaces
from store.destinations import Kind

# Each module enters its actions in the table as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

COURIERS: dict[object, Courier] = {Kind.SERVICE: tell_service, Kind.LISTENER: tell_listener}

__all__ = ["ACTIONS", "COURIERS", "Interfaces", "install"]
