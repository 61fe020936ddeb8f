"""Codelets that only wait. They take no core, and count from their item's start."""

import random

from marina.core.automation.codelets import LONGEST_SECONDS, Settings
from marina_engine.automation.jobs import CodeletAttempt

WAITS = frozenset({"", "Wait", "RandomWait"})
_UNITS = {"S": 1, "M": 60, "H": 3600}


def wait_of(job: CodeletAttempt) -> tuple[int, str]:
    """Returns the milliseconds to wait, and the output document."""
    gateway, codelet = job.setup.gateway, job.setup.codelet
    if not codelet:
        return 0, ""
    settings = Settings(gateway, job.item.data)
    if codelet == "Wait":
        wait = round(1000 * settings.number("seconds", None, 0, LONGEST_SECONDS))
    else:
        unit = _UNITS.get(settings.text("interval", "S").upper(), 1)
        most = settings.number("max", None, 0, LONGEST_SECONDS // unit)
        # The same draw after a restart.
        draw = random.Random(f"{job.address.number}{job.item.id}{job.item.started_at}")
        wait = 1000 * unit * draw.randint(0, int(most))
    told = f"<waitTime>{wait}</waitTime>" if "waitTime" in gateway.outputs else ""
    return wait, f"<{gateway.id}>{told}</{gateway.id}>"
