"""Finds the calls in a predicate that are YAWL's own, and not XQuery."""

import re

# The first two choices pass over string literals.
SERVICE_CALL = re.compile(
    r"""'[^']*'|"[^"]*"|(?<![\w:/$-])(timer|cost|cheapestResource|dearestResource)\s*\(([^)]*)\)"""
)


def cost_calls(predicate: str) -> list[str]:
    """The functions of YAWL's cost service that it calls."""
    return [call[1] for call in SERVICE_CALL.finditer(predicate) if call[1] not in (None, "timer")]
