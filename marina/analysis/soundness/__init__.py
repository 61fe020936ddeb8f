"""Decides whether a specification is sound, with a run for each fault. See docs/checking.md."""

from marina.analysis.soundness.checking import SECONDS, check
from marina.analysis.soundness.pictures import draw_finding
from marina.analysis.soundness.reports import Finding, Kind, Report, Step, Verdict

__all__ = ["SECONDS", "Finding", "Kind", "Report", "Step", "Verdict", "check", "draw_finding"]
