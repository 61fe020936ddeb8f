"""Draws a net as SVG, in YAWL's notation."""

from marina.analysis.drawing.overlay import Overlay, State
from marina.analysis.drawing.picture import draw_net

__all__ = ["Overlay", "State", "draw_net"]
