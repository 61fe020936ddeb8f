"""YAWL's own HTTP interfaces: a thin face on `marina_router.services`."""

import importlib
import pkgutil

from marina_router.yawl.calls import ACTIONS
from marina_router.yawl.interfaces import Interfaces

# Each module enters its actions in the table as it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["ACTIONS", "Interfaces"]
