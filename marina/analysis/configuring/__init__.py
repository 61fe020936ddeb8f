"""Makes an ordinary specification of a configurable one. See docs/configuring.md."""

from marina.analysis.configuring.choices import Choices, InstanceChoice, TaskChoice, read_choices
from marina.analysis.configuring.options import Options, PortOption, options_of
from marina.analysis.configuring.variants import Variant, configure, make_variant, read_reference

__all__ = [
    "Choices",
    "InstanceChoice",
    "Options",
    "PortOption",
    "TaskChoice",
    "Variant",
    "configure",
    "make_variant",
    "options_of",
    "read_choices",
    "read_reference",
]
