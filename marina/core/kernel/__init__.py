"""Runs cases: `apply` takes a case from one wait state to the next, or leaves it as it was."""

from marina.core.kernel.case import Case
from marina.core.kernel.dispatch import Outcome, apply
from marina.core.kernel.obstacles import Obstacle
from marina.core.kernel.snapshot import DamagedCase, load_case, save_case

__all__ = ["Case", "DamagedCase", "Obstacle", "Outcome", "apply", "load_case", "save_case"]
