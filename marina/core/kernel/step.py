"""Applies one command to one case, and logs every change so that it can be undone."""

from collections import deque
from typing import Any, TypeVar

from marina.core.events import AnyEvent, IncidentRaised, IncidentResolved
from marina.core.items import Actor, Item
from marina.core.kernel import alarm_index
from marina.core.kernel.case import (
    Alarm,
    AlarmKind,
    AnyRecord,
    Case,
    LargeValue,
    NetInstance,
    Result,
    Work,
)
from marina.core.kernel.snapshot import HEAD_RECORDS, LARGE, part_for
from marina.core.kernel.tables import Tables, TaskTable, tables_of
from marina.core.limits import CASE_BYTES, CASE_DATA_BYTES, FIRINGS_PER_STEP
from marina.core.model import Specification, Values
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.core.views import Incident

Key = TypeVar("Key")
Value = TypeVar("Value")

_ABSENT = object()
_SMALL_VALUE = 512
_RECORD_BYTES = 100  # what a record takes beside its data, roughly
_ITEM_ALARMS = (
    AlarmKind.TIMEOUT,
    AlarmKind.LEASE,
    AlarmKind.RETRY,
    AlarmKind.SET_TIMER,
    AlarmKind.OBSTACLE,
    AlarmKind.MESSAGE,
)
# Instances and subnets each get a copy of their input, so one step can multiply its data.
_COPIES_BYTES = 20 * CASE_DATA_BYTES


class Step:
    __slots__ = (
        "actor",
        "alarm_heap_popped",
        "before",
        "case",
        "context",
        "copied",
        "dirty",
        "ending",
        "events",
        "firings",
        "growth",
        "log",
        "looped",
        "moved",
        "rescan_automated",
        "review",
        "silent",
        "spec",
        "subnets",
        "tables",
        "ticks",
    )

    def __init__(self, spec: Specification, case: Case, actor: Actor, context: StepContext) -> None:
        self.spec, self.case, self.actor, self.context = spec, case, actor, context
        self.tables: Tables = tables_of(spec)
        self.events: list[AnyEvent] = []
        self.log: list[tuple[Any, Any, Any]] = []
        self.before: dict[int, tuple[str, Item | None]] = {}  # by serial, with the item's id
        self.dirty: set[int] = set()  # snapshot parts other than the head
        self.ticks = self.firings = self.subnets = self.copied = 0
        self.growth = 0  # of the case's size, as an estimate
        self.looped = 0  # the bytes of data that tasks in loops have worked on
        self.alarm_heap_popped = False  # so an undo must rebuild the heap
        self.rescan_automated = False  # for automated work that can go on

        # What `settle` has yet to look at.
        self.ending: list[NetInstance] = []
        self.silent: deque[tuple[NetInstance, TaskTable]] = deque()
        self.moved: dict[int, NetInstance] = {}  # nets whose OR-joins may have changed their minds
        self.review: dict[tuple[int, str], tuple[NetInstance, TaskTable]] = {}

    def put(self, table: dict[Key, Value], key: Key, value: Value) -> None:
        self.log.append((table, key, table.get(key, _ABSENT)))
        table[key] = value

    def remove(self, table: dict[Key, Value], key: Key) -> None:
        self.log.append((table, key, table.pop(key)))

    def set_case(self, **fields: object) -> None:
        for field, value in fields.items():
            self.log.append((self.case, field, getattr(self.case, field)))
            setattr(self.case, field, value)

    def set(self, record: AnyRecord, field: str, value: object) -> None:
        self.log.append((record, field, getattr(record, field)))
        setattr(record, field, value)
        if self.case.part_of_record:
            self.touch(record)

    def mark(self) -> tuple[int, int, int, int]:
        return len(self.log), len(self.events), self.case.serial, self.growth

    def undo(self, mark: tuple[int, int, int, int]) -> None:
        changes, events, self.case.serial, self.growth = mark
        del self.events[events:]
        while len(self.log) > changes:
            target, key, old = self.log.pop()
            if not isinstance(target, dict):
                setattr(target, key, old)
            elif old is _ABSENT:
                del target[key]
            else:
                target[key] = old
        for pending in (self.ending, self.silent, self.moved, self.review):
            pending.clear()

    def next_serial(self) -> int:
        self.case.serial += 1
        return self.case.serial

    def add(self, record: AnyRecord, size: int = 0) -> None:
        """Give a new record its place in the snapshot."""
        case = self.case
        part_records = case.records_by_part[0]
        if size > LARGE or len(part_records) >= HEAD_RECORDS:
            self._grow(record, _size_of(record))
            part = part_for(record.serial, size > LARGE)
            if part not in case.records_by_part:
                self.put(case.records_by_part, part, {})
            self.put(case.part_of_record, record.serial, part)
            self.dirty.add(part)
            part_records = case.records_by_part[part]
            self.tick()
        self.log.append((part_records, record.serial, _ABSENT))
        part_records[record.serial] = record

    def drop(self, record: AnyRecord) -> None:
        case = self.case
        part = case.part_of_record.get(record.serial, 0)
        part_records = case.records_by_part[part]
        self.log.append((part_records, record.serial, part_records.pop(record.serial)))
        if part:
            self.growth -= _size_of(record)
            self.remove(case.part_of_record, record.serial)
            self.dirty.add(part)
            self.tick()
            if not part_records:
                self.remove(case.records_by_part, part)

    def grown(self, record: AnyRecord, size: int) -> None:
        """Accounts for `size` bytes of data that a record has gained, or that replace its own."""
        replaced = self.case.part_sizes.get(part_for(record.serial, large=True), 0)
        if record.serial in self.case.part_of_record:
            self._grow(record, _size_of(record) - replaced if replaced else size)
        if size > LARGE:
            self.drop(record)
            self.add(record, size)

    def _grow(self, record: AnyRecord, size: int) -> None:
        """Counts a record outside part 0 against the case's size limit.

        An incident is never refused.
        """
        self.growth += size
        too_large = self.growth > 0 and self.case.size + self.growth > CASE_BYTES
        if too_large and type(record) is not Alarm:
            raise Refusal(
                Cause.LIMIT,
                f"The case would take more than {CASE_BYTES >> 20} MB over all its nets and"
                " instances. Map only what each needs, and look for a recursion that never ends.",
            )

    def touch(self, record: AnyRecord) -> None:
        if part := self.case.part_of_record.get(record.serial):
            self.dirty.add(part)

    def add_work(self, item: Item, hidden: str | None = None) -> Work:
        work = Work(item.serial, item, hidden)
        name = item.id
        self.before[item.serial] = (name, None)
        self.add(work, len(hidden or item.data or ""))
        self.put(self.case.works, name, work)
        return work

    def change(self, work: Work, item: Item) -> Item:
        if work.serial not in self.before:
            self.before[work.serial] = (item.id, work.item)
        self.set(work, "item", item)
        return item

    def drop_work(self, work: Work) -> None:
        name = work.item.id
        if work.serial not in self.before:
            self.before[work.serial] = (name, work.item)
        self.drop(work)
        self.remove(self.case.works, name)
        if self.case.alarms:
            self.disarm(name, *_ITEM_ALARMS)

    def assign(self, run: NetInstance, values: Values) -> None:
        """Overwrite variables of a net."""
        size = run.size
        for name, text in values.items():
            size += byte_length(text) - byte_length(run.values.get(name, ""))
        check_size(size, f"The data of {run.net}")
        if size <= LARGE and run.serial in self.case.part_of_record:
            self._grow(run, size - run.size)
        self.set(run, "size", size)
        self.set(run, "revision", run.revision + 1)
        for name, text in values.items():
            if size > LARGE or run.apart:
                if run.values.get(name) == text:
                    continue
                self._store_apart(run, name, text)
            self.put(run.values, name, text)

    def assigned_nets(self) -> list[NetInstance]:
        """The running nets whose variables this step has assigned."""
        targets = (target for target, field, _ in self.log if field == "revision")
        runs = {run.serial: run for run in targets if type(run) is NetInstance}
        return [run for run in runs.values() if self.case.runs.get(run.path) is run]

    def _store_apart(self, run: NetInstance, name: str, text: str) -> None:
        if name in run.apart:
            self.drop_large_value(run, name)
        if len(text) > _SMALL_VALUE:
            value = LargeValue(self.next_serial(), run.path, name, text)
            self.add(value, LARGE + 1)
            self.put(self.case.large, value.serial, value)
            self.put(run.apart, name, value.serial)

    def drop_large_value(self, run: NetInstance, name: str) -> None:
        serial = run.apart[name]
        self.drop(self.case.large[serial])
        self.remove(self.case.large, serial)
        self.remove(run.apart, name)

    def arm(self, purpose: AlarmKind, subject: str, due: int) -> None:
        alarm_index.schedule(self.case, self._add_alarm(purpose, subject, max(due, 1)))

    def raise_incident(self, purpose: AlarmKind, subject: str, message: str) -> None:
        alarm = self._add_alarm(purpose, subject, 0)
        task = "" if purpose is AlarmKind.RESERVATION else subject.partition(":")[2]
        item = subject if subject in self.case.works else ""
        alarm.incident = Incident(alarm.serial, self.context.now, message, task, item)
        self.put(self.case.incidents, alarm.serial, alarm.incident)
        self.events.append(IncidentRaised(alarm.incident))

    def _add_alarm(self, purpose: AlarmKind, subject: str, due: int) -> Alarm:
        self.disarm(subject, purpose)
        alarm = Alarm(self.next_serial(), purpose, subject, due, set_at=self.context.now)
        self.add(alarm)
        self.put(self.case.alarms, (purpose, subject), alarm)
        return alarm

    def disarm(self, subject: str, *purposes: AlarmKind) -> None:
        for purpose in purposes:
            if alarm := self.case.alarms.get((purpose, subject)):
                self.drop(alarm)
                self.remove(self.case.alarms, (purpose, subject))
                if alarm.incident:
                    self.remove(self.case.incidents, alarm.serial)
                    self.events.append(IncidentResolved(alarm.incident))

    def table(self, item: Item) -> TaskTable:
        return self.tables[item.net].tasks[item.task]

    def tick(self) -> None:
        self.ticks += 1
        if not self.ticks % 64:
            self.context.pause()

    def count_firing(self, task: str) -> None:
        self.tick()
        self.firings += 1
        if self.firings > FIRINGS_PER_STEP:
            raise Refusal(
                Cause.LIMIT,
                f"More than {FIRINGS_PER_STEP:,} tasks fired without waiting for anyone, the last"
                f" being {task}. Look for a loop or a recursion that never ends.",
            )

    def count_copy(self, size: int, task: str) -> None:
        self.copied += size
        if self.copied > _COPIES_BYTES:
            raise Refusal(
                Cause.LIMIT,
                f"The instances of {task} would get more than {_COPIES_BYTES >> 20} MB of input"
                " between them. Map only what each instance needs.",
            )


def _size_of(record: AnyRecord) -> int:
    if type(record) is Work:
        item = record.item
        return _RECORD_BYTES + len(record.hidden or item.data or "") + len(item.draft or "")
    return _RECORD_BYTES + (len(record.text) if isinstance(record, LargeValue | Result) else 0)


def byte_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def check_size(size: int, what: str) -> None:
    if size > CASE_DATA_BYTES:
        raise Refusal(
            Cause.LIMIT, f"{what} would be {size:,} bytes; the limit is {CASE_DATA_BYTES:,}."
        )
