"""Draws a net as SVG, in YAWL's notation."""

from workflow.drawing.overlay import Overlay, State
from workflow.drawing.picture import draw_net

__all__ = ["Overlay", "State", "draw_net"]
