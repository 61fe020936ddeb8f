"""What can be asked of a case. `item` is an id within the case, such as `.1:Check`.

Data is a whole XML document. Commands on an item reply with `Items` holding that item as it is
afterwards, reads say what they reply, and the rest reply with `Done`.
"""

from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from marina.core.items import Attempt, Item
from marina.core.unions import union_below
from marina.core.views import NetView

KEEP_SECONDS = 7 * 86_400


class Command(Struct, array_like=True, tag=True):
    # The action under which the audit log records it, if it is a correction.
    audited_as: ClassVar[str] = ""
    # Whether it still runs when its tenant's storage is full.
    passes_quota: ClassVar[bool] = False


class Launch(Command):
    data: str | None = None
    reference: str = ""  # the caller's own name for the case
    observer: str = ""  # the URI of the service to tell when the case completes
    start_at: int = 0  # in the future, for a delayed launch
    log: str = ""  # for the process log
    with_view: bool = False  # reply as `ReadCase` does after this step


class Adopt(Command):
    """Begin as a case that another engine has half finished. Nothing is announced as new.

    `nets` has the root (path "") and each running subnet, whose path is its instance's. `busy`
    must name every busy task; its paths matter only for composite tasks, and there tell which
    task a subnet belongs to. `results` holds the children of YAWL's `<midata>` root. `tokens`
    counts conditions only. Leave out the subnets that have finished; each needs an entry in
    `results`, an empty one if the task has no output query.
    Variables that `data` leaves out get their initial value.

    `items` has the enabled items, the parents, and all their children, finished ones too. They
    are linked by path and task, so `serial`, `parent` and `net` may be anything. A suspended child
    goes back to Executing if it has `started_at`, and otherwise to Fired. An executing item with
    no holder goes to YAWL's services. A child without `data` gets it from the input mappings.
    `timer_expiry` sets the timer again. An enabled task that has no item gets one, announced.

    Without `performers`, each task under four eyes that may have been done counts as done by
    somebody unknown.
    """

    nets: list[NetView]
    items: list[Item]
    suspended: bool = False
    observer: str = ""
    children: dict[str, int] = {}  # net path -> the highest child number used so far
    reference: str = ""
    performers: dict[str, list[str]] | None = None  # as `audiences.Performers`


class CancelCase(Command):
    reason: str = ""

    audited_as = "case.cancel"
    passes_quota = True


class Migrate(Command):
    """Move the case to another version, which the context has as `target`.

    Replies with `CaseChange`. `force` accepts a move whose outcome is undecided or depends on
    choices, and withdraws enabled items that the new version has no place for.
    """

    specification_id: int
    tasks: dict[str, str] = {}  # old id -> new id, of conditions too
    variables: dict[str, str] = {}  # old name -> new name, of parameters too
    data: dict[str, str] = {}  # by the new id of a net: values for its running instances
    reason: str = ""
    dry_run: bool = False
    force: bool = False

    audited_as = "case.migrate"


class Repair(Command):
    """Cancel and enable tasks, each named `Check` or, with its net's path, `.1:Check`.

    Replies with `CaseChange`. `force` accepts an outcome that is undecided or depends on choices.
    """

    cancel: tuple[str, ...] = ()
    enable: tuple[str, ...] = ()
    back_to: str = ""  # cancel all that comes after this task, and enable it
    reason: str = ""
    dry_run: bool = False
    force: bool = False

    audited_as = "case.repair"


class SuspendCase(Command):
    audited_as = "case.suspend"
    passes_quota = True


class ResumeCase(Command):
    audited_as = "case.resume"


class UpdateCaseData(Command):
    """Overwrite the variables that `data` names, in the net instance at `path`."""

    data: str
    path: str = ""
    expected: str = ""  # those variables as they were read. If they have changed, it is refused

    audited_as = "case.correct"


class Wake(Command):
    """Do all that is due: timers, ends of leases and reservations, retries, a delayed launch."""


class RaiseIncident(Command):
    """Show a fault that happened outside the case. It stops nothing, and a retry dismisses it."""

    subject: str  # without a colon; it replaces an earlier incident with the same subject
    message: str


class RetryIncident(Command):
    serial: int

    audited_as = "incident.retry"


class ItemCommand(Command):
    item: str


class FourEyes(IntEnum):
    """Says what becomes of a command that leases or ends a task under four eyes."""

    CHECKED = 0  # by a worklist, which knows who does it
    REFUSE = 1  # its caller names nobody
    OVERRIDE = 2  # its caller names nobody, and history is to show that
    UNTOLD = 3  # YAWL's worklist applies the rule, but does not say who does it


class StartItem(ItemCommand):
    """Check out. The reply holds the executing item: the first child, if this one was enabled."""

    until: int = 0  # makes it a lease, which ends by itself
    most_bytes: int = 0  # an item with more data is left alone, and refused with `Cause.RATE`
    log: str = ""  # for the process log
    four_eyes: FourEyes = FourEyes.CHECKED


class Keep(IntEnum):
    """Says during which suspensions a lease's result is kept, to complete its item later."""

    NEVER = 0
    IF_SUSPENDED = 1  # the item or its case
    ALWAYS = 2  # the tenant is suspended, which a case does not know


class CompleteItem(ItemCommand):
    """Check in."""

    data: str | None = None
    force: bool = False
    start: bool = False  # check it out first, if nobody has
    # Outputs that `data` leaves out take the item's input of that name; order does not matter.
    merge: bool = False
    note: str = ""  # goes into history
    strip: bool = False  # drop attributes, as YAWL does
    keep: Keep = Keep.NEVER
    # The input from which `data` was made. Without it, any value that a correction has replaced
    # since the check-out counts as untouched.
    based_on: str | None = None
    four_eyes: FourEyes = FourEyes.CHECKED


class ThrowError(ItemCommand):
    """End the task with a business error."""

    error: str
    message: str = ""
    keep: Keep = Keep.NEVER
    start: bool = True  # check it out first, if nobody has
    four_eyes: FourEyes = FourEyes.CHECKED


class SkipItem(ItemCommand):
    four_eyes: FourEyes = FourEyes.CHECKED

    audited_as = "item.skip"


class SuspendItem(ItemCommand):
    pass


class ResumeItem(ItemCommand):
    pass


class ReleaseItem(ItemCommand):
    """Release an item.

    It loses its holder, and an executing one is Fired again (YAWL's rollback).
    """

    passes_quota = True


class RestartItem(ItemCommand):
    """Begin a started item again, with fresh input and a fresh timer."""

    audited_as = "item.restart"


class CancelItem(ItemCommand):
    """Cancel an item, and with its last instance the task, which then puts out no token.

    With `failed` it ends as Failed instead, and the case goes on as after a forced completion.
    """

    data: str | None = None
    failed: bool = False
    only_executing: bool = False  # leave any other item as it is, as YAWL does

    audited_as = "item.cancel"


class UpdateItemData(ItemCommand):
    data: str

    audited_as = "item.correct"


class AddInstance(ItemCommand):
    """Add an instance to the task of `item`, which is any of its instances or their parent.

    The reply holds the new item, or none if the task is composite.
    """

    value: str  # the instance parameter's element


class ExtendLease(ItemCommand):
    until: int


class FailItem(ItemCommand):
    """Free the item. It is blocked for `backoff` ms, doubled per failure, then an incident."""

    reason: str
    retries: int = 0
    backoff: int = 1000


class ReportObstacle(ItemCommand):
    """Raise an incident for a start or completion that the model has just refused."""

    message: str
    attempt: Attempt


class OfferItem(ItemCommand):
    """Set to whom an item is offered. Instances inherit this from their parent."""

    parties: tuple[str, ...]

    passes_quota = True


class AssignItem(ItemCommand):
    """Give an item, started or not, to a holder. Claiming is assigning it to oneself."""

    holder: str
    keep_draft: bool = True
    override_four_eyes: bool = False  # the holder is not the unknown who did the other task

    passes_quota = True


class SaveDraft(ItemCommand):
    draft: str  # not validated
    replaces: str | None = None  # refused with `Cause.CONFLICT` if the item has another draft


class Reannounce(Command):
    """Announce again one item, or all with a status. Replies with `Items`."""

    item: str = ""
    status: str = ""
    rejected: bool = False  # by its service, so it goes to the default worklist


class Reserve(Command):
    """Keep tasks of one net instance for the actor. Replies with `CaseView`."""

    tasks: tuple[str, ...]
    until: int
    path: str = ""


class EndReservation(Command):
    holder: str


class Message(Struct, frozen=True):
    name: str
    key: str = ""
    data: str = "{}"  # a JSON object
    broadcast: bool = False  # to all who wait now: with its key or, if that is empty, with any
    keep_seconds: int = KEEP_SECONDS  # how long it is kept if nobody waits
    any_case: bool = False  # also to one launched later, although a case has used its key

    def is_for(self, awaited: tuple[str, str]) -> bool:
        name, key = awaited
        return name == self.name and (key == self.key or (self.broadcast and not self.key))


class DeliverMessage(Command):
    """Give a message to the oldest item that waits for it or, if it is a broadcast, to all.

    Replies with `Items`, without their data. Refused with `Cause.NOT_FOUND` if none waits.
    """

    message: Message
    serial: int = 0  # only to this item
    sender: str = ""  # the id of the item that has sent it, for history


class CodeletResult(Struct, array_like=True):
    item: str
    started_at: int  # tells the attempts at one item apart
    data: str = ""
    failure: str = ""
    retries: int = 0
    backoff: int = 0
    took: int | None = None  # milliseconds without its time in queues, if that is known
    error: str = ""  # a business error, whose message is in `data`


class Report(Command):
    """Report the results of codelets.

    Each is kept until its turn; a late or repeated one is ignored.
    """

    results: list[CodeletResult]


class Automate(Command):
    """Start the automated items that were enabled while Marina was not the one to run them."""


class Together(Command):
    """Apply all of these commands or none, and reply as the last one does.

    Child numbers differ between an offline copy and the server. So `*:Task` names the one
    unfinished item of a task that the actor has reserved, and `*2:Task` its second instance.
    """

    commands: list["AnyCommand"]


class Read(Command):
    """A command that never changes its case."""

    passes_quota = True


class ReadCase(Read):
    """Read a case as a `CaseView`. Without `detail`, its nets and items are left empty."""

    detail: bool = True


class ReadItems(Read):
    """Read all live items, or the one named, or its children, as `Items`."""

    item: str = ""
    children: bool = False


class ReadInput(Read):
    """Read as `Text` the input that the item has, or would get if it were checked out now."""

    item: str


class ReadTitles(Read):
    """Read as `Titles` what these items are about. Those that have ended are left out."""

    items: list[str]


class CheckAddInstance(Read):
    """Check that an instance can be added.

    Refused if `AddInstance` would be, whatever the value.
    """

    item: str


if TYPE_CHECKING:
    AnyCommand = Command
else:
    AnyCommand = union_below(Command)
