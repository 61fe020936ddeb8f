"""Moves a running case to another version of its specification. See docs/changing-cases.md.

Records are changed in place and keep their serials, so that holders, leases, drafts and alarms stay
with their items. Events before `CaseMigrated` belong to the old version, and later ones to the new.
"""

from collections import Counter
from functools import partial

from msgspec.structs import replace

from marina.core import commands
from marina.core.automation.codelets import CODELET, WAITING, codelet_name, has_result, is_running
from marina.core.deadlines import DeadlineRule
from marina.core.documents import join_values
from marina.core.events import CaseDataUpdated, CaseMigrated, ItemAssigned, ItemEnabled
from marina.core.items import Status
from marina.core.kernel import alarm_index, data_migration, deadlines, values
from marina.core.kernel.case import AlarmKind, Firing, NetInstance, Result, Work, above, by_serial
from marina.core.kernel.firing import move_tokens, queue_for_settling
from marina.core.kernel.interventions import checked_reason, intervene, settle_after_change
from marina.core.kernel.lifecycle import update_case_data
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable, tables_of
from marina.core.kernel.teardown import FINISHED, withdraw
from marina.core.kernel.timers import close_timer, start_timer
from marina.core.kernel.tokens import is_enabled
from marina.core.kernel.version_matching import NetMatch, check_names, counterparts
from marina.core.model import Gateway, Specification, Values
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.views import CaseChange

_NOT_OF_A_TASK = (AlarmKind.RESERVATION, AlarmKind.OUTSIDE)


def migrate(step: Step, command: commands.Migrate) -> CaseChange:
    target = step.context.target
    if target is None:
        raise Refusal(Cause.CONFLICT, "Only a server can move a case to another version.")
    if target is step.spec:
        return CaseChange(step.case.state, warnings=["The case is already on this version."])
    reason = checked_reason(command.reason)
    check_names(step.spec, target, command.tasks, command.variables)
    return intervene(
        step,
        partial(_Migration(step, target, command).run, reason),
        what=f"move the case to version {target.version}",
        dry_run=command.dry_run,
        force=command.force,
        may_stay_stuck=True,
    )


def _kind(table: TaskTable) -> str:
    if table.decomposition is None:
        return "an empty task"
    kind = "a composite task" if table.silent else "an atomic task"
    return f"{kind} with multiple instances" if table.task.instances else kind


def _performer(table: TaskTable) -> tuple[bool, str, str]:
    gateway = table.decomposition
    assert isinstance(gateway, Gateway)
    return gateway.automated, codelet_name(gateway), gateway.service


def _job(table: TaskTable) -> object:
    """What a codelet that is at work relies on, to hand in its result."""
    return table.task.id, _performer(table), table.results.keys()


def _resourcing(table: TaskTable) -> str:
    return table.task.resourcing.xml if table.task.resourcing else ""


class _Migration:
    def __init__(self, step: Step, target: Specification, command: commands.Migrate) -> None:
        self.step, self.case, self.command = step, step.case, command
        self.target, self.old, self.new = target, step.tables, tables_of(target)
        self.runs = sorted(step.case.runs.values(), key=by_serial)
        self.matches: dict[str, NetMatch] = {}  # by path
        self.tasks: dict[str, dict[str, str]] = {}  # by path: the new id of each live task
        self.tokens: dict[str, Counter[str]] = {}  # by path
        self.warnings: list[str] = []

    def run(self, reason: str) -> list[str]:
        step, command = self.step, self.command
        for run in self.runs:
            step.tick()
            self._match(run)
        for run in self.runs:
            self._record_dropped(run)
        step.events.append(
            CaseMigrated(
                step.spec.version, self.target.version, command.tasks, command.variables, reason
            )
        )
        old_rules = self._rename_deadlines()
        step.spec, step.tables = self.target, self.new
        self._rename_alarms()
        corrections = [self._move_net(run) for run in self.runs]
        self._move_items()
        deadlines.follow_model(step, old_rules)
        performers = counterparts(self.case.performers, command.tasks, self._all_tasks())
        step.set_case(
            performers={new: self.case.performers[old] for old, new in performers.items()}
        )
        for run, given in zip(self.runs, corrections, strict=True):
            step.tick()
            if given:
                update_case_data(
                    step, commands.UpdateCaseData(join_values(run.net, given), run.path)
                )
        settle_after_change(step)
        return list(dict.fromkeys(self.warnings))

    def _all_tasks(self) -> set[str]:
        return {task for net in self.target.nets.values() for task in net.tasks}

    def _match(self, run: NetInstance) -> None:
        """Works out where a net's tasks and tokens go, and changes nothing."""
        if run.path:
            parent = above(run.path)
            caller = self.matches[parent].new.tasks[self.tasks[parent][run.task]]
            net = self.target.nets[caller.decomposition]
        else:
            net = self.target.root
        old_tables, new_tables = self.old[run.net].tasks, self.new[net.id].tasks
        match = self.matches[run.path] = NetMatch(self.old[run.net].net, net, self.command.tasks)
        tasks = counterparts(sorted({*run.busy, *run.enabled}), self.command.tasks, net.tasks)
        for task in run.busy:
            if task not in tasks:
                raise self._dropped(task, "under way", "has no such task")
            was, will_be = _kind(old_tables[task]), _kind(new_tables[tasks[task]])
            if was != will_be:
                raise Refusal(
                    Cause.CONFLICT, f"{task} is under way as {was}, and would become {will_be}."
                )
        for task in run.enabled.keys() - tasks.keys():
            self._withdraw_task(task, "has no such task")
        tokens = self.tokens[run.path] = Counter[str]()
        for condition, count in sorted(run.tokens.items()):
            if not (place := match.condition(condition, run.enabled)):
                raise Refusal(
                    Cause.CONFLICT,
                    f"it has a token on {condition}, and it is not clear where that belongs in the"
                    " new version. Map that condition, or the task after it.",
                )
            tokens[place] += count
        busy = {tasks[task] for task in run.busy}
        for task in sorted(run.enabled.keys() & tasks.keys()):
            table = new_tables[tasks[task]]
            if table.silent:
                self._withdraw_task(task, f"makes it {_kind(table)}")
            elif not is_enabled(self.target, table.task, tokens, busy, self.step.context):
                self._withdraw_task(task, "would not enable it")
            else:
                continue
            del tasks[task]
        self.tasks[run.path] = tasks

    def _dropped(self, task: str, state: str, why: str, advice: str = "") -> Refusal:
        return Refusal(
            Cause.CONFLICT,
            f"{task} is {state}, and the new version {why}. Map it to another task, or move the"
            f" case when it is done.{advice}",
        )

    def _withdraw_task(self, task: str, why: str) -> None:
        if not self.command.force:
            raise self._dropped(task, "enabled", why, " To withdraw it, use force.")
        self.warnings.append(f"{task} is withdrawn: the new version {why}.")

    def _record_dropped(self, run: NetInstance) -> None:
        """Records what the new version has no place for, in the terms of the old one."""
        step, net = self.step, self.matches[run.path].new
        for task in sorted(run.enabled.keys() - self.tasks[run.path].keys()):
            withdraw(step, run, run.enabled[task])
        kept = counterparts(run.values, self.command.variables, net.variables)
        lost = {
            n: text for n, text in run.values.items() if n not in kept and not values.is_empty(text)
        }
        if lost:
            emptied = join_values(run.net, {name: f"<{name}/>" for name in lost})
            step.events.append(CaseDataUpdated(run.path, emptied, join_values(run.net, lost)))
            self.warnings.append(
                f"The new version has no variable {', '.join(lost)} in {net.id}."
                " The values stay only in the case's history."
            )

    def _new_id(self, name: str) -> str:
        """The id that an item has in the new version. A busy task is named like an item."""
        path, _, task = name.partition(":")
        work = self.case.works.get(name)
        return f"{path}:{self.tasks[work.item.net_path if work else path][task]}"

    def _rename_deadlines(self) -> dict[str, DeadlineRule | None]:
        """Gives deadlines their new subjects, and returns for each the rule that it had."""
        step, renamed, rules = self.step, {}, {}
        for deadline in sorted(self.case.deadlines.values(), key=by_serial):
            subject = deadline.subject and self._new_id(deadline.subject)
            rules[subject] = deadlines.place_of(step, deadline.subject)[1]
            renamed[subject] = deadline
            step.set(deadline, "subject", subject)
        step.set_case(deadlines=renamed)
        return rules

    def _rename_alarms(self) -> None:
        step, case = self.step, self.case
        alarms = [
            (alarm, subject)
            for alarm in sorted(case.alarms.values(), key=by_serial)
            if ":" in alarm.subject and alarm.purpose not in _NOT_OF_A_TASK
            if (subject := self._new_id(alarm.subject)) != alarm.subject
        ]
        for alarm, _ in alarms:  # all of them first, since two tasks may swap their ids
            step.remove(case.alarms, (alarm.purpose, alarm.subject))
        for alarm, subject in alarms:
            step.set(alarm, "subject", subject)
            step.put(case.alarms, (alarm.purpose, subject), alarm)
            if incident := alarm.incident:
                task = subject.partition(":")[2]
                incident = replace(incident, task=task, item=incident.item and subject)
                step.set(alarm, "incident", incident)
                step.put(case.incidents, alarm.serial, incident)
            else:
                alarm_index.schedule(case, alarm)

    def _move_net(self, run: NetInstance) -> Values:
        """Moves a net instance to the new version, and returns the values still to be corrected."""
        step, match, tasks = self.step, self.matches[run.path], self.tasks[run.path]
        step.tick()
        step.set(run, "net", match.new.id)
        if run.path:
            step.set(run, "task", self.tasks[above(run.path)][run.task])
        timers = counterparts(run.timers, self.command.tasks, match.new.tasks)
        step.set(run, "timers", {new: run.timers[old] for old, new in timers.items()})
        step.set(run, "enabled", {tasks[task]: work for task, work in run.enabled.items()})
        step.set(run, "busy", {tasks[task]: firing for task, firing in run.busy.items()})
        for task, firing in run.busy.items():
            self._move_firing(run, firing, task)
        for token_record in run.token_records.values():
            step.drop(token_record)
        for field, value in (("token_records", {}), ("wide", False), ("tokens", {})):
            step.set(run, field, value)
        move_tokens(step, run, dict(self.tokens[run.path]))
        for task in run.enabled:
            queue_for_settling(step, run, self.new[run.net].tasks[task])
        return self._move_variables(run)

    def _move_firing(self, run: NetInstance, firing: Firing, task: str) -> None:
        step = self.step
        step.set(firing, "task", task)
        step.set(firing, "threshold_revision", -1)
        if firing.outputs:
            slots, what = self.new[run.net].variables, f"the output of {task}"
            outputs = data_migration.carried(
                step, firing.outputs, self.command.variables, slots, what
            )
            step.set(firing, "outputs", outputs)
        for member in firing.members.values():
            if isinstance(member, Result) and member.task != task:
                step.set(member, "task", task)

    def _move_variables(self, run: NetInstance) -> Values:
        step, table = self.step, self.new[run.net]
        given = values.read_values(self.command.data.get(run.net))
        values.refuse_unknown(
            given, table.variables, "the data is wrong", f"a variable of {run.net}"
        )
        held = data_migration.renamed(run.values, self.command.variables, table.variables)
        fitting, faults = data_migration.split_by_validity(step, held, table.variables)
        # As at a launch, the case needs a value for each parameter that has none of its own.
        faults += [
            Fault(f"<{name}> is new, and needs a value.", name)
            for name, slot in ({} if run.path else table.parameters).items()
            if name not in held
            and values.is_empty(table.initial[name])
            and not slot.variable.optional
        ]
        if faults := [fault for fault in faults if fault.field not in given]:
            raise values.invalid(f"the data of {run.net} does not fit, so give new values", faults)
        fresh = {name: given[name] for name in given if name not in fitting}
        fresh = data_migration.carried(step, fresh, {}, table.variables, "the given data")
        for name in sorted(run.apart):
            step.drop_large_value(run, name)
        step.set(run, "values", {})
        step.set(run, "size", 0)
        step.assign(run, table.initial | fitting | fresh)
        if fresh:
            step.events.append(CaseDataUpdated(run.path, join_values(run.net, fresh)))
        return {name: given[name] for name in given if name in fitting}

    def _move_items(self) -> None:
        step, case = self.step, self.case
        works = sorted(case.works.values(), key=by_serial)
        names = [self._new_id(work.item.id) for work in works]
        step.set_case(works=dict(zip(names, works, strict=True)))
        moved = []
        for work, name in zip(works, names, strict=True):
            step.tick()
            old, run = work.item, case.run_of(work.item)
            item = step.change(work, replace(old, net=run.net, task=name.partition(":")[2]))
            if name != old.id:
                step.set(work, "former_ids", (*work.former_ids, old.id))
            was = self.old[old.net].tasks[old.task]
            if is_running(old) and _job(was) != _job(step.table(item)):
                raise Refusal(
                    Cause.CONFLICT,
                    f"the codelet of {old.task} is at work, so the task must keep its id, its"
                    " codelet and its outputs. Move the case when it is done.",
                )
            self._move_item_data(run, work, was)
            moved.append((run, work, was))
        for run, work, was in moved:
            if work.item.status not in FINISHED:
                self._follow_timer(run, work, was)
                self._redistribute(work, was)

    def _move_item_data(self, run: NetInstance, work: Work, was: TaskTable) -> None:
        step, item, mapping = self.step, work.item, self.command.variables
        table = step.table(item)
        results, what = table.results, f"the result of {item.task}"
        if document := work.hidden or item.data:
            held, finished = values.passed_on(was, document), item.status in FINISHED
            data = data_migration.item_input(step, run, table, held, mapping, finished)
            if work.hidden:
                step.set(work, "hidden", data)
            else:
                item = replace(item, data=data)
            if data != document:
                step.grown(work, len(data))
        if work.outdated:
            outdated = (data_migration.renamed(old, mapping, results) for old in work.outdated)
            step.set(work, "outdated", tuple(outdated))
        if work.kept is not None:
            step.set(work, "kept", data_migration.carried(step, work.kept, mapping, results, what))
        obstacle = self.case.alarms.get((AlarmKind.OBSTACLE, item.id))
        if obstacle and obstacle.attempt and obstacle.attempt.output:
            output = data_migration.renamed(obstacle.attempt.output, mapping, results)
            step.set(obstacle, "attempt", replace(obstacle.attempt, output=output))
        if item.draft and has_result(item):
            output = data_migration.carried(
                step, values.read_values(item.draft), mapping, results, what
            )
            item = replace(item, draft=join_values(table.task.decomposition, output))
        elif item.draft and mapping:
            renames = counterparts(was.results, mapping, results)
            item = replace(item, draft=data_migration.renamed_draft(item.draft, renames))
        step.change(work, item)

    def _follow_timer(self, run: NetInstance, work: Work, was: TaskTable) -> None:
        """Brings an item's timer in line with the new version.

        A running timer keeps its time. A new one starts now, and one that is gone stops.
        """
        step, item = self.step, work.item
        table = step.table(item)
        if was.task.timer and not table.task.timer:
            step.disarm(item.id, AlarmKind.TIMEOUT, AlarmKind.SET_TIMER)
            close_timer(step, run, item.task)
            step.change(work, replace(item, timer_expiry=0))
        elif table.task.timer and not was.task.timer and (item.parent is None or item.started_at):
            start_timer(step, run, table, work)
        # An automated item is blocked while it waits for its timer.
        waits = table.automated and (AlarmKind.TIMEOUT, item.id) in self.case.alarms
        failed = (AlarmKind.RETRY, item.id) in self.case.alarms
        if item.blocked and not (waits or failed or has_result(item)):
            step.events.append(ItemAssigned(step.change(work, replace(work.item, blocked=False))))

    def _redistribute(self, work: Work, was: TaskTable) -> None:
        """Offers an item that nobody has taken again, if the new version has other resourcing."""
        step, item = self.step, work.item
        table = step.table(item)
        same = (_performer(was), _resourcing(was)) == (_performer(table), _resourcing(table))
        if was.receives and not table.receives and item.awaits:
            holder = "" if item.holder == WAITING else item.holder
            item = step.change(work, replace(item, holder=holder, awaits=None))
        if not same and item.status is Status.ENABLED and item.holder in ("", CODELET.holder):
            item = step.change(work, replace(item, holder="", offered=()))
            step.events.append(ItemEnabled(item, again=True))
