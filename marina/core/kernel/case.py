"""The state of a case: a few fields, and records that are stored one by one.

Fields of records are stored by position. Their cached properties are indexes, which a load fills
again. Nothing may depend on the order of a dict here, since an undo or a load can change it.
"""

from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from marina.core.items import Attempt, Item
from marina.core.model import Values
from marina.core.views import CaseState, Incident, Reservation


class Record(Struct, array_like=True):
    serial: int


class Work(Record, tag=1, gc=False):
    """A live work item."""

    item: Item
    hidden: str | None = None  # the input of an added instance, which shows only at check-out
    outdated: tuple[Values, ...] = ()  # replaced by corrections, but its holder may still have them
    kept: Values | None = None  # a worker's output, which waits for the end of a suspension
    former_ids: tuple[str, ...] = ()  # from before a migration; its holder may still use them
    thrown: tuple[str, str] | None = None  # an error and its message, in place of a kept result


class Result(Record, tag=2, gc=False):
    """What a finished instance adds to its task's joined result. Serials give the order."""

    path: str
    task: str
    text: str
    child: int = 0  # the instance's child number, if that is known


class Firing(Record, tag=3, dict=True):
    """The state of a busy task: its instances, threshold and outputs so far."""

    path: str
    task: str
    instances: int = 0
    finished: int = 0
    outputs: Values | None = None  # those of finished instances, held until the task ends
    threshold: int = 0
    threshold_revision: int = -1  # of the net's data when `threshold` was worked out
    extended: bool = False  # an instance has been added
    first_child: int = 0  # the number of the instance for the source's first entry, if known

    @cached_property
    def members(self) -> "dict[int, Work | NetInstance | Result]":
        return {}


class NetInstance(Record, tag=4, dict=True):
    """A running net: the root, or an instance of the composite `task` one level up."""

    path: str
    net: str
    task: str
    started_at: int
    tokens: dict[str, int]
    values: Values
    timers: dict[str, str]
    apart: dict[str, int]  # variable -> the serial of its LargeValue
    size: int = 0  # of `values`, in bytes
    revision: int = 0
    children: int = 0
    wide: bool = False  # each marked condition has a Pile, and `tokens` is not stored
    checksum: int = 0  # of `values`, when a task last ran in a loop
    unchanged: int = 0  # how many have run since with that checksum

    @cached_property
    def token_records(self) -> "dict[str, ConditionTokens]":
        return {}

    @cached_property
    def enabled(self) -> dict[str, Work]:
        return {}

    @cached_property
    def busy(self) -> dict[str, Firing]:
        return {}


class LargeValue(Record, tag=5, gc=False):
    """A variable that is stored apart from its net, so that it is written only when it changes."""

    path: str
    name: str
    text: str


class AlarmKind(IntEnum):
    LAUNCH = 0
    TIMEOUT = 1
    DELAY = 2
    LEASE = 3
    RETRY = 4
    RESERVATION = 5
    SET_TIMER = 6  # its variable could not be read; only ever an incident
    END_NET = 7  # a subnet that waited for its turn could not end; only ever an incident
    OBSTACLE = 8  # a caller could not start or complete the item; only ever an incident
    DEADLOCK = 9  # only ever an incident
    SPLIT = 10  # a task has ended, but its choice needs a cost service; only ever an incident
    OUTSIDE = 11  # a fault outside the case, which stops nothing; only ever an incident
    MESSAGE = 12  # the task could not end with its message; only ever an incident
    DEADLINE = 13


class Alarm(Record, tag=6, gc=False):
    """Something to do at `due` or, once it has an incident, when that is retried.

    It goes when its subject goes, so it can never act on a later round of a loop.
    """

    purpose: AlarmKind
    subject: str  # `path:task` or, for a reservation, `path:holder`
    due: int
    incident: Incident | None = None
    attempt: Attempt | None = None  # of an obstacle
    set_at: int = 0


class Hold(Record, tag=7, gc=False):
    reservation: Reservation
    outdated: dict[str, tuple[Values, ...]] = {}  # by net path: what corrections have replaced

    @property
    def key(self) -> str:
        return f"{self.reservation.path}:{self.reservation.holder}"


class ConditionTokens(Record, tag=8, gc=False):
    """The tokens of one condition, in a net with too many to write them all at every step."""

    path: str
    condition: str
    count: int


class Deadline(Record, tag=9, gc=False):
    """The running term of a task or of the case. Its alarm has the same subject."""

    subject: str  # `path:task`, or empty for the case
    started_at: int
    source: str = ""  # the duration or date that `due_at` comes from
    due_at: int = 0  # 0 while its variable is empty
    paused: int = 0  # how long suspensions have stopped its clock
    stopped_at: int = 0
    reminded: bool = False
    passed: int = 0  # how often the overdue actions were done
    passed_at: int = 0  # when they last were, as planned

    @property
    def shown(self) -> int:
        return 0 if self.stopped_at else self.due_at


AnyRecord = (
    Work | Result | Firing | NetInstance | LargeValue | Alarm | Hold | ConditionTokens | Deadline
)


class Unattended(Struct, frozen=True, array_like=True, gc=False):
    """Counts the tasks run in loops since the last outside input or wait, to stop runaways."""

    since: int  # the case's serial then
    tasks: int = 0
    weight: int = 0  # the same, with large data counting for more


class Case:
    """The state of one case. It is blank until launched or adopted, and only `apply` changes it."""

    __slots__ = (
        "alarm_heap",
        "alarms",
        "data",
        "deadlines",
        "due",
        "due_at",
        "ended_at",
        "holds",
        "incidents",
        "large",
        "observer",
        "output",
        "part_of_record",
        "part_sizes",
        "performers",
        "records_by_part",
        "reference",
        "runs",
        "serial",
        "size",
        "started_at",
        "state",
        "trace",
        "unattended",
        "works",
    )

    def __init__(self) -> None:
        self.state = CaseState.SCHEDULED
        self.serial = 0  # the last one given out
        self.started_at = 0
        self.ended_at = 0
        self.due_at = 0  # of its deadline, which it keeps when it ends
        self.reference = ""
        self.observer = ""
        self.trace = ""  # the `traceparent` of its launch, which the kernel only stores
        self.data = ""  # once it has ended
        self.output: str | None = None
        self.performers: dict[str, list[str]] = {}
        self.unattended: Unattended | None = None
        self.records_by_part: dict[int, dict[int, AnyRecord]] = {
            0: {}
        }  # by snapshot part, then serial

        # The rest follows from the records.
        self.due = 0  # when it next needs a Wake; 0 for never
        self.part_sizes: dict[int, int] = {}  # as stored, but for part 0
        self.size = 0  # their sum
        self.part_of_record: dict[int, int] = {}  # serial -> part, unless that is 0
        self.runs: dict[str, NetInstance] = {}
        self.works: dict[str, Work] = {}
        self.large: dict[int, LargeValue] = {}
        self.holds: dict[str, Hold] = {}
        self.alarms: dict[tuple[AlarmKind, str], Alarm] = {}
        self.deadlines: dict[str, Deadline] = {}
        self.incidents: dict[int, Incident] = {}
        self.alarm_heap: list[tuple[int, int, AlarmKind, str]] = []  # a heap, with stale entries

    def run_of(self, item: Item) -> NetInstance:
        return self.runs[item.path if item.parent is None else above(item.path)]


def above(path: str) -> str:
    return path.rpartition(".")[0]


def by_serial(record: Record) -> int:
    return record.serial
