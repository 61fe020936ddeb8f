"""Codelets that only wait. They take no core, and count from their item's start."""

from marina.core.automation.builtin import WAITS as WAITS
from marina.core.automation.builtin import planned_wait
from marina_engine.automation.jobs import CodeletAttempt


def wait_of(job: CodeletAttempt) -> tuple[int, str]:
    """Returns the milliseconds to wait, and the output document."""
    return planned_wait(job.setup.gateway, job.address.number, job.item)
