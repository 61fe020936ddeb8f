"""What a deadline's alarm does: remind, mark as overdue, escalate and start a side branch."""

from msgspec.structs import replace

from marina.core.deadlines import DeadlineRule
from marina.core.events import DeadlinePassed, DeadlineReminder
from marina.core.kernel import deadlines
from marina.core.kernel.case import Deadline, NetInstance
from marina.core.kernel.firing import move_tokens
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.views import CaseState


def handle_deadline(step: Step, subject: str) -> None:
    deadline, now = step.case.deadlines[subject], step.context.now
    deadlines.recalculate(step, deadline)  # an earlier alarm of this step may have moved it
    run, rule = deadlines.place_of(step, subject)
    assert rule
    if not 0 < deadlines.next_time(step, deadline, rule) <= now:
        return
    if now >= deadline.due_at:
        _pass(step, run, deadline, rule)
        return
    step.set(deadline, "reminded", True)
    deadlines.set_alarm(step, deadline, rule)
    step.events.append(DeadlineReminder(subject, deadlines.item_of(step, subject), deadline.due_at))


def _pass(step: Step, run: NetInstance, deadline: Deadline, rule: DeadlineRule) -> None:
    subject, now, role = deadline.subject, step.context.now, rule.escalate_to
    planned = deadlines.next_time(step, deadline, rule) if deadline.passed else deadline.due_at
    step.set(deadline, "passed", deadline.passed + 1)
    step.set(deadline, "passed_at", planned)
    if 0 < deadlines.next_time(step, deadline, rule) <= now:  # missed repeats are not made up
        step.set(deadline, "passed_at", now)
    deadlines.set_alarm(step, deadline, rule)
    for work in deadlines.works_under(step, subject) if role else ():
        if role not in work.item.escalated_to:
            step.change(work, replace(work.item, escalated_to=(*work.item.escalated_to, role)))
    item = deadlines.item_of(step, subject)
    step.events.append(DeadlinePassed(subject, item, deadline.due_at, deadline.passed, role))
    if rule.on_overdue and step.case.state is CaseState.RUNNING:
        [entry] = step.spec.task(run.net, rule.on_overdue).inputs
        move_tokens(step, run, {entry: run.tokens.get(entry, 0) + 1})
        settle(step)
