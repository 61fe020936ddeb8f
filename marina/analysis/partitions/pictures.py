"""Draws partitions on their net."""

from collections.abc import Iterable
from itertools import cycle

from marina.analysis.drawing import Overlay, draw_net
from marina.analysis.partitions.search import Partition
from marina.core.model import Specification

_COLOURS = ("#bfdbfe", "#fde68a", "#bbf7d0", "#fbcfe8", "#ddd6fe", "#fed7aa")


def draw_partitions(spec: Specification, net_id: str, partitions: Iterable[Partition]) -> str:
    """Draws the largest partitions that do not overlap, each with a colour and a number."""
    colours: dict[str, str] = {}
    captions: dict[str, str] = {}
    own = sorted((p for p in partitions if p.net == net_id), key=lambda p: -len(p.tasks))
    apart = (one for one in own if colours.keys().isdisjoint(one.tasks))
    for number, (partition, colour) in enumerate(zip(apart, cycle(_COLOURS)), 1):
        colours |= dict.fromkeys(partition.tasks, colour)
        captions |= dict.fromkeys(partition.tasks, f"Group {number}")
    return draw_net(spec, net_id, Overlay(colours=colours, captions=captions))
