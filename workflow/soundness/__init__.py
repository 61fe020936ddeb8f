"""Decides whether a specification is sound, with a run for each fault. See docs/checking.md."""

from workflow.soundness.checking import SECONDS, check
from workflow.soundness.pictures import draw_finding
from workflow.soundness.reports import Finding, Kind, Report, Step, Verdict

__all__ = ["SECONDS", "Finding", "Kind", "Report", "Step", "Verdict", "check", "draw_finding"]
