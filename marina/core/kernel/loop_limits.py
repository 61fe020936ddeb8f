"""Stops a case whose loops go round by themselves without end.

Codelets and timers that fire in a loop or a recursion are counted. The count begins anew at input
from outside, and after a wait, so a loop that polls at a calm pace can go on for ever.
"""

from zlib import crc32

from marina.core import commands
from marina.core.kernel.case import NetInstance, Unattended
from marina.core.kernel.step import Step
from marina.core.limits import UNATTENDED_TASKS, UNCHANGED_TASKS
from marina.core.refusals import Cause, Refusal

_WAIT_MS = 1000
_BYTES_PER_TASK = 100_000  # a task counts once for each of these in its net's data
_ADVICE = "Look for a loop or a recursion that never ends. A retry lets it go as far again."

OUTSIDE_INPUT = frozenset(
    {
        commands.CompleteItem,
        commands.ThrowError,
        commands.SkipItem,
        commands.CancelItem,
        commands.AddInstance,
        commands.UpdateCaseData,
        commands.RetryIncident,
        commands.ResumeCase,
    }
)


def count_task(step: Step, run: NetInstance, task: str, instance: bool = False) -> None:
    """Counts a task or instance that a codelet or timer is to do, and refuses past the limit."""
    if (run.net, task) not in step.tables.repeating:
        return
    if step.context.no_loops:
        raise Refusal(Cause.QUOTA, f"{task} is in a loop, and must wait. {step.context.no_loops}")
    so_far = step.case.unattended or Unattended(step.case.serial)
    weight = so_far.weight + _weight(run)
    if weight > UNATTENDED_TASKS:
        raise Refusal(
            Cause.LIMIT,
            f"{so_far.tasks:,} tasks have run in a loop without any input from outside, the next"
            f" being {task}. {_ADVICE}",
        )
    if not instance:
        _count_unchanged(step, run, task, so_far.since)
    step.set_case(unattended=Unattended(so_far.since, so_far.tasks + 1, weight))
    step.looped += run.size


def _weight(run: NetInstance) -> int:
    return max(1, run.size // _BYTES_PER_TASK)


def _count_unchanged(step: Step, run: NetInstance, task: str, since: int) -> None:
    """Counts the rounds in which a net's data has not changed.

    A loop that changes nothing is all but surely endless, so it gets far fewer rounds.
    """
    checksum = since & 0xFFFFFFFF  # so that a new count finds the data changed
    for name in sorted(run.values):
        checksum = crc32(run.values[name].encode(errors="replace"), checksum)
    if checksum != run.checksum:
        step.set(run, "checksum", checksum)
        step.set(run, "unchanged", 0)
    if run.unchanged * _weight(run) >= UNCHANGED_TASKS:
        raise Refusal(
            Cause.LIMIT,
            f"{run.unchanged:,} tasks have run in a loop without any change to the data of"
            f" {run.net}, the next being {task}. {_ADVICE}",
        )
    step.set(run, "unchanged", run.unchanged + 1)


def note_wait(step: Step, milliseconds: int) -> None:
    """Resets the count if a timer or codelet took long enough.

    A busy engine's delay does not count.
    """
    if step.case.unattended and milliseconds >= _WAIT_MS:
        step.set_case(unattended=None)
