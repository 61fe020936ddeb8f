"""How long a model says that its ended cases are kept."""

import re

from marina.core.model import Specification

KEEP_DAYS = "keepDays"
KEEP_DAYS_RULE = f"{KEEP_DAYS} must be a whole number of days from 1 to 99999"


def keep_days(spec: Specification) -> int | None:
    """Gives None if the root net has no valid `keepDays`, and the tenant's setting applies."""
    given = spec.root.attributes.get(KEEP_DAYS, "").strip()
    return (int(given) or None) if re.fullmatch("[0-9]{1,5}", given) else None
