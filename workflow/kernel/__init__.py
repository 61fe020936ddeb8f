"""Runs cases: `apply` takes a case from one wait state to the next, or leaves it as it was."""

from workflow.kernel.case import Case
from workflow.kernel.dispatch import Outcome, apply
from workflow.kernel.obstacles import Obstacle
from workflow.kernel.snapshot import DamagedCase, load_case, save_case

__all__ = ["Case", "DamagedCase", "Obstacle", "Outcome", "apply", "load_case", "save_case"]
