"""The replies to commands: read-only views of a case."""

from enum import StrEnum

from msgspec import Struct

from marina.core.items import Item


class CaseState(StrEnum):
    SCHEDULED = "scheduled"  # a delayed launch that is not yet due
    RUNNING = "running"
    SUSPENDED = "suspended"
    DEADLOCKED = "deadlocked"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


ENDED = frozenset({CaseState.COMPLETED, CaseState.CANCELLED})


class Incident(Struct, frozen=True, array_like=True):
    """Something that keeps a case from going on."""

    serial: int
    at: int
    message: str
    task: str = ""
    item: str = ""


class Reservation(Struct, frozen=True, array_like=True):
    """Tasks of one net instance that only `holder` may do."""

    holder: str
    path: str
    tasks: tuple[str, ...]
    until: int


class NetView(Struct, array_like=True):
    """One running net: the root, or an instance of a composite task."""

    path: str
    net: str
    tokens: dict[str, int]  # by condition
    busy: dict[str, list[str]]  # task -> the paths of its unfinished instances
    data: str  # a whole document with all variables
    started_at: int = 0
    timers: dict[str, str] = {}  # task -> active, closed or expired; absent means dormant
    # Busy task -> what the output query gave for each finished instance, in order of completion.
    results: dict[str, list[str]] = {}
    delays: dict[str, int] = {}  # busy empty task -> when its timer ends
    children: int = 0  # the highest child number used so far


class Reply(Struct, array_like=True):
    """The reply to a command.

    Stored with its step, by tag and position: add fields at the end, with a default.
    """


class Done(Reply, tag="Done"):
    pass


class Items(Reply, tag="Items"):
    items: list[Item]


class Text(Reply, tag="Text"):
    text: str


class Titles(Reply, tag="Titles"):
    titles: dict[int, str]  # by the item's serial


class CaseView(Reply, tag="CaseView"):
    state: CaseState
    started_at: int
    ended_at: int
    reference: str
    observer: str
    data: str  # the root net's variables; those at the end, for a case that has ended
    output: str | None  # its output parameters, once it has completed
    nets: list[NetView]
    items: list[Item]
    incidents: list[Incident]
    reservations: list[Reservation]
    performers: dict[str, list[str]]  # task -> the "person:…" holders that have completed it
    due_at: int = 0


class CaseChange(Reply, tag="CaseChange"):
    """What a migration or a repair has done or, in a dry run, would do."""

    state: CaseState
    refusal: str = ""  # only in a dry run
    can_finish: bool | None = None  # None if that is undecided, or was not looked at
    can_get_stuck: bool | None = None
    warnings: list[str] = []
    cancelled: list[str] = []  # the ids of work items
    enabled: list[str] = []
    needs_values: list[str] = []  # variables that the refusal is about
    nets: list[NetView] = []  # only in a dry run, and without data, as are the items
    items: list[Item] = []


AnyReply = CaseChange | Done | Items | Text | Titles | CaseView
