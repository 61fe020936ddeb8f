"""Tests a model with its workers, in memory. docs/testing-models.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from marina.core.refusals import Refusal
    from marina.testing.cases import Case
    from marina.testing.http import Request, Response
    from marina.testing.workflow import Workflow

__all__ = ["Case", "Refusal", "Request", "Response", "Workflow"]

_MODULES = {
    "Case": "marina.testing.cases",
    "Refusal": "marina.core.refusals",
    "Request": "marina.testing.http",
    "Response": "marina.testing.http",
    "Workflow": "marina.testing.workflow",
}


def __getattr__(name: str) -> object:
    """Imports on first use, since pytest loads this package in every run."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
