"""Limits how many cases one case may lead to, by launching them or by sending messages."""

from marina.core.automation.cooperation import DEPTH, MOST_CASES
from marina.core.limits import FAMILY_DATA_BYTES
from marina.core.refusals import Cause, Refusal
from marina.store import child_cases
from marina_router.routing.router import Tenant


async def place_in_family(
    tenant: Tenant, parent: int, data_size: int, deepest: int = DEPTH
) -> tuple[int, int, int]:
    """Returns the root, depth and position of the parent's next child, or refuses it."""
    root, depth, position = await tenant.read(child_cases.next_in_family, parent)
    most = min(MOST_CASES, FAMILY_DATA_BYTES // max(1, data_size))
    if depth > deepest or position > most:
        what = f"a chain of {deepest:,}" if depth > deepest else f"{position - 1:,}"
        raise Refusal(
            Cause.LIMIT,
            f"Case {root} has already led to {what} cases. Look for a specification that"
            " launches itself without end.",
        )
    return root, depth, position
