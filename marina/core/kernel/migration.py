"""Moves a running case to another version of its specification. See docs/changing-cases.md.

Records are changed in place and keep their serials, so that holders, leases, drafts and alarms stay
with their items. Events before `CaseMigrated` belong to the old version, and later ones to the new.
"""

from collections import Counter
from functools import partial

from msgspec.structs import replace

from marina.core import commands
from marina.core.audiences import done_by_others
from marina.core.deadlines import DeadlineRule
from marina.core.documents import join_values
from marina.core.events import CaseDataUpdated, CaseMigrated
from marina.core.kernel import alarm_index, data_migration, deadlines, values
from marina.core.kernel.case import AlarmKind, Firing, NetInstance, Result, above, by_serial
from marina.core.kernel.firing import move_tokens, queue_for_settling
from marina.core.kernel.interventions import checked_reason, intervene, settle_after_change
from marina.core.kernel.item_migration import move_items
from marina.core.kernel.lifecycle import update_case_data
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable, tables_of
from marina.core.kernel.teardown import withdraw
from marina.core.kernel.tokens import is_enabled
from marina.core.kernel.version_matching import NetMatch, check_names, counterparts
from marina.core.model import Specification, Values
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
        self._move_performers()
        old_rules = self._rename_deadlines()
        step.spec, step.tables = self.target, self.new
        self._rename_alarms()
        corrections = [self._move_net(run) for run in self.runs]
        self.warnings += move_items(step, self.old, self._new_id, command.variables)
        deadlines.follow_model(step, old_rules)
        for run, given in zip(self.runs, corrections, strict=True):
            step.tick()
            if given:
                update_case_data(
                    step, commands.UpdateCaseData(join_values(run.net, given), run.path)
                )
        settle_after_change(step)
        return list(dict.fromkeys(self.warnings))

    def _move_performers(self) -> None:
        """Carries over who did each task. If one was renamed unsaid, four eyes would bar nobody."""
        done, mapping = self.case.performers, self.command.tasks
        known = {task for net in self.target.nets.values() for task in net.tasks}
        kept = counterparts(done, mapping, known)
        named = (done_by_others(self.target) & known).difference(mapping.values())
        unknown = sorted(task for task in named if not self.step.spec.find_task(task))
        if unknown and (lost := sorted(done.keys() - kept.keys() - mapping.keys())):
            gap = (
                f"{', '.join(lost)} is done and is not in the new version, whose rule of four eyes"
                f" asks who did {', '.join(unknown)}."
            )
            if not self.command.force:
                advice = "If that is the same task, map it. With force, nobody is barred for it."
                raise Refusal(Cause.CONFLICT, f"{gap} {advice}")
            self.warnings.append(f"{gap} Nobody is barred for it.")
        self.step.set_case(performers={new: done[old] for old, new in kept.items()})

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
                f"The new version has no variable for {', '.join(lost)} in {net.id}."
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
