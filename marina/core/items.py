"""Work items, and who acts on them.

A case does not know its own number. Within it an item's id is `:Check` or `.1:Check`, and a face
puts the global number in front: `7.1:Check`.
"""

from enum import StrEnum

from msgspec import Struct


class Status(StrEnum):
    """The status of a work item, spelt as YAWL spells it."""

    ENABLED = "Enabled"
    FIRED = "Fired"
    EXECUTING = "Executing"
    PARENT = "Is parent"
    SUSPENDED = "Suspended"
    COMPLETE = "Complete"
    FORCED_COMPLETE = "ForcedComplete"
    FAILED = "Failed"
    CANCELLED = "Cancelled"
    CANCELLED_BY_CASE = "CancelledByCase"
    WITHDRAWN = "Withdrawn"
    DISCARDED = "Discarded"


STARTABLE = (Status.ENABLED, Status.FIRED)
STARTED = (Status.EXECUTING, Status.SUSPENDED)
ACTIVE = (*STARTABLE, Status.EXECUTING)
UNFINISHED = (*STARTABLE, *STARTED)
COMPLETED = (Status.COMPLETE, Status.FORCED_COMPLETE)
FINISHED = (*COMPLETED, Status.FAILED)


class Actor(Struct, frozen=True, array_like=True):
    """Who sends a command.

    `name` goes into history; `holder` is what the kernel compares with an item's holder.
    """

    name: str
    holder: str  # SERVICE, or "lease:…", "person:…", "device:…", "codelet:…"
    overrides: bool = False  # an administrator may act on what another holds
    performer: str = ""  # who really acts, if not the holder: the "person:…" behind a device

    @property
    def person(self) -> str:
        return person_in(self.performer or self.holder)


def person_in(holder: str) -> str:
    """The person's id, or nothing if the holder is no person."""
    return holder[7:] if holder.startswith("person:") else ""


# YAWL's services and the tenant's API keys count as one holder.
SERVICE = "service"
ENGINE = Actor("engine", "engine", overrides=True)

# The notes on an item that ended without anybody doing it.
SKIPPED, TIMED_OUT = "skipped", "timed out"


class Item(Struct, frozen=True, array_like=True, gc=False):
    """A work item.

    Stored in snapshots and history by position: add fields at the end, with a default.
    """

    path: str  # "" in the root net, ".1" for its first child, and so on
    task: str
    net: str
    serial: int  # never reused within the case, so it tells the rounds of a loop apart
    status: Status
    enabled_at: int
    fired_at: int = 0
    started_at: int = 0
    started_by: str = ""
    data: str | None = None  # a whole document, whose root is the decomposition's id
    parent: int | None = None  # the serial of the "Is parent" item
    holder: str = ""
    held_until: int = 0  # the end of a lease or reservation
    timer_expiry: int = 0
    choice_group: str = ""  # shared by the items of one deferred choice; unique within the case
    failures: int = 0
    blocked: bool = False  # not to be handed out: it waits for a retry or a timer
    offered: tuple[str, ...] = ()  # parties of the worklist, which mean nothing to the kernel
    draft: str | None = None
    expiries: int = 0  # those of its failures that were leases running out
    awaits: tuple[str, str] | None = None  # the name and key of a message
    due_at: int = 0  # it is overdue from then on; 0 also while a suspension stops the clock
    escalated_to: tuple[str, ...] = ()  # the roles that a passed deadline offers it to as well

    @property
    def id(self) -> str:
        return f"{self.path}:{self.task}"

    @property
    def is_free(self) -> bool:
        """Whether anyone may check the item out now."""
        return self.status in STARTABLE and not self.holder and not self.blocked

    @property
    def is_waiting(self) -> bool:
        """Whether the item would take its message now."""
        return self.awaits is not None and self.status in STARTABLE and not self.blocked

    @property
    def net_path(self) -> str:
        """The path of the net instance that the item belongs to."""
        return self.path if self.parent is None else self.path.rpartition(".")[0]


class Attempt(Struct, frozen=True, array_like=True):
    """A refused start of an item or, with `output`, a refused completion. Stored by position."""

    output: dict[str, str] | None = None
    unknown: tuple[str, ...] = ()  # outputs that nobody gave
