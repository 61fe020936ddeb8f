"""Makes an ordinary specification of a configurable one. See docs/configuring.md."""

from workflow.configuring.choices import Choices, InstanceChoice, TaskChoice, read_choices
from workflow.configuring.options import Options, PortOption, options_of
from workflow.configuring.variants import Variant, configure, make_variant, read_reference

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
