"""Works out from an adopted case's marking which of its tasks may have been done."""

from collections.abc import Iterable

from marina.core.graphs import reachable
from marina.core.kernel.case import Case
from marina.core.model import Net, Specification
from marina.core.views import NetView


def possibly_done(spec: Specification, case: Case, views: Iterable[NetView]) -> set[str]:
    """The ids of all tasks that may have been completed. It errs only towards too many."""
    done: set[str] = set()
    for view in views:
        done |= _leading_to(spec, spec.nets[view.net], view)
        done |= {task for task, firing in case.runs[view.path].busy.items() if firing.finished}

    def within(task_id: str) -> Iterable[str]:
        task = spec.find_task(task_id)
        return (
            spec.nets[task.decomposition].tasks if task and task.decomposition in spec.nets else ()
        )

    return set(reachable(done, within))


def _leading_to(spec: Specification, net: Net, view: NetView) -> set[str]:
    """The tasks before a token that is there, or before one that may have been cancelled."""

    def earlier(condition: str) -> Iterable[str]:
        for task in (net.tasks[one] for one in net.conditions[condition].producers):
            yield from (*task.inputs, *task.cancels_conditions)
            for cancelled in task.cancels_tasks:
                interrupted.add(cancelled)
                yield from net.tasks[cancelled].inputs

    interrupted: set[str] = set()
    marked = [*view.tokens, *(one for task in view.busy for one in net.tasks[task].inputs)]
    done = {task for one in reachable(marked, earlier) for task in net.conditions[one].producers}
    # Some of a cancelled task's instances may have ended, or some tasks of its subnet.
    in_parts = (net.tasks[one] for one in interrupted)
    return done | {one.id for one in in_parts if one.instances or one.decomposition in spec.nets}
