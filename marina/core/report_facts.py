"""What reports count in a case's history: its start and end, and the times of its work items."""

from bisect import bisect_right
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from marina.core import events
from marina.core.history import HistoryEvent, is_nominal_start, is_skipped_or_timed_out
from marina.core.items import COMPLETED, Item, Status
from marina.core.times import DAY

_MINUTE, _HOUR = 60_000, 3_600_000
# Where each band of lead times and ages begins. Stored facts name a band by its position.
BANDS = (0, _MINUTE, _HOUR, DAY, *(days * DAY for days in (3, 7, 14, 28, 56, 91, 182)))
NEXT = ">"  # between the tasks of a path
CUT = "…"  # ends a path that is too long to keep
CANCELLED, NO_TASK = "(cancelled)", "(none)"  # outcomes. All others are the last task done.
OF_NOW = ("open", "backlog", "waiting", "in_progress")  # the figures that have no period
_LONGEST_NAME = 500  # PostgreSQL indexes 2,700 bytes


class Kind(StrEnum):
    LAUNCHED = "launched"
    COMPLETED = "completed"  # named for the band of its lead time
    OUTCOME = "outcome"
    PATH = "path"
    WAITED = "waited"  # an item was started for the first time; named by `task_key`
    WORKED = "worked"  # an item was completed; named by `task_key`


# An enum's member is slow to look up.
_FIRED, _EXECUTING = Status.FIRED, Status.EXECUTING
_LAUNCHED, _WAITED, _WORKED = Kind.LAUNCHED, Kind.WAITED, Kind.WORKED


class Fact(Struct, frozen=True, array_like=True, gc=False):
    number: int
    sequence: int
    kind: str
    name: str
    specification_id: int  # of the version on which it happened
    at: int
    took: int = 0
    due: int = 0  # 1 if it had a deadline
    late: int = 0


class Progress(Struct, omit_defaults=True):
    """What must be remembered of a case's earlier events, so that each is read only once."""

    launched: bool = False
    path: str = ""
    last_task: str = ""
    started: set[int] = set()  # the serials of open items whose wait has been counted


class CaseTimes(Struct, frozen=True, gc=False):
    number: int
    specification_id: int
    started_at: int
    due_at: int


class Tally(Struct):
    """What a case's steps add to the reports, from after one sequence up to another."""

    number: int
    after: int = -1  # -1 if nothing has been counted before
    sequence: int = -1
    progress: Progress = field(default_factory=Progress)
    facts: list[Fact] = []

    def count(self, case: CaseTimes, history: list[HistoryEvent], sequence: int) -> int:
        """Adds the steps up to `sequence`, which have these events. Returns the facts' number."""
        self.facts += (facts := _facts_of(case, self.progress, history))
        self.sequence = sequence
        return len(facts)

    def take(self) -> "Tally":
        """Returns what has been counted so far, and goes on from there."""
        taken = replace(self, progress=replace(self.progress, started=set(self.progress.started)))
        self.after, self.facts = self.sequence, []
        return taken


def task_key(net: str, task: str) -> str:
    return f"{net}:{task}"[:_LONGEST_NAME]


def band_of(milliseconds: int) -> int:
    return bisect_right(BANDS, max(0, milliseconds)) - 1


def _facts_of(case: CaseTimes, progress: Progress, history: list[HistoryEvent]) -> list[Fact]:
    """Finds the facts in a case's next events, and brings `progress` up to date."""
    facts: list[Fact] = []

    def add(one: HistoryEvent, kind: Kind, name: str, since: int, due_at: int = 0) -> None:
        at = since if kind is _LAUNCHED else one.at
        due, late = (1, int(due_at <= at)) if due_at > 0 else (0, 0)
        version, took = one.specification_id or case.specification_id, max(0, at - since)
        facts.append(Fact(case.number, one.sequence, kind, name, version, at, took, due, late))

    for one in history:
        event = one.event
        if isinstance(event, events.ItemChanged):
            item = event.item
            if item.status is _EXECUTING and _is_first_start(event, progress):
                progress.started.add(item.serial)
                add(one, _WAITED, task_key(item.net, item.task), item.enabled_at)
            elif item.status in COMPLETED and item.parent is not None:
                progress.started.discard(item.serial)
                if not is_skipped_or_timed_out(event):
                    key = task_key(item.net, item.task)
                    add(one, _WORKED, key, item.started_at or one.at, item.due_at)
                    _extend_path(progress, item)
        elif isinstance(event, events.ItemEvent):
            if isinstance(event, events.ItemCancelled):
                progress.started.discard(event.item.serial)
        elif isinstance(event, events.CaseStarted | events.CaseAdopted):
            progress.launched = True
            add(one, _LAUNCHED, "", case.started_at)
        elif isinstance(event, events.CaseMigrated):
            tasks = (event.tasks.get(task, task) for task in progress.path.split(NEXT))
            progress.path = NEXT.join(tasks)[:_LONGEST_NAME]
            progress.last_task = event.tasks.get(progress.last_task, progress.last_task)
        elif isinstance(event, events.CaseCancelled) and progress.launched:
            add(one, Kind.OUTCOME, CANCELLED, case.started_at)
        elif isinstance(event, events.CaseCompleted):
            band = str(band_of(one.at - case.started_at))
            for kind, name in (
                (Kind.COMPLETED, band),
                (Kind.OUTCOME, progress.last_task[:_LONGEST_NAME] or NO_TASK),
                (Kind.PATH, progress.path or NO_TASK),
            ):
                add(one, kind, name, case.started_at, case.due_at)
    return facts


def _is_first_start(event: events.ItemChanged, progress: Progress) -> bool:
    is_new = event.old is _FIRED and event.item.serial not in progress.started
    return is_new and not is_nominal_start(event)


def _extend_path(progress: Progress, item: Item) -> None:
    """Adds a task, unless it repeats the last: a task's instances are one step of the path."""
    if item.task != progress.last_task and not progress.path.endswith(CUT):
        fits = len(progress.path) + len(item.task) < _LONGEST_NAME - len(CUT) - 2
        progress.path += (progress.path and NEXT) + (item.task if fits else CUT)
    progress.last_task = item.task
