"""What routers and management ask of engines, what engines ask of routers, and the answers."""

from msgspec import Struct

from marina.core.commands import AnyCommand
from marina.core.history import HistoryEvent
from marina.core.items import Actor, Item
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.views import AnyReply


class Message(Struct, array_like=True, tag=True, gc=False):
    pass


class Hello(Message):
    """A router's first message: it is ready to be given deliveries."""


class Load(Message):
    """Tells a router the share of the last moments in which an engine's event loop worked."""

    engine_id: int
    busy: float


class Refused(Message):
    """A refusal, with which any call can be answered."""

    cause: Cause
    message: str
    faults: tuple[Fault, ...] = ()

    @classmethod
    def of(cls, refusal: Refusal) -> "Refused":
        return cls(refusal.cause, refusal.message, refusal.faults)

    def refusal(self) -> Refusal:
        return Refusal(self.cause, self.message, self.faults)


class StepKey(Struct, array_like=True, frozen=True, gc=False):
    """A caller's idempotency key, to be stored in the commit of its command's step."""

    digest: str
    request_hash: str
    request_id: str  # of the whole request, from which that of its command is made


class Apply(Message):
    """Run a command on a case. With a `specification_id`, the case is a new one."""

    tenant_id: int
    revision: int  # of the tenant, as the router knows it
    number: int
    local_id: int
    actor: Actor
    command: AnyCommand
    request_id: str = ""
    repeated: bool = False  # it may have taken effect already
    specification_id: int = 0
    room: int = 0  # the most bytes that the answer may have; 0 for any
    key: StepKey | None = None
    trace: str = ""  # the `traceparent` that a new case is to keep


class Applied(Message):
    reply: AnyReply
    specification_id: int
    local_id: int = 0  # given for a case that this very call has made
    trace: str = ""  # the case's `traceparent`
    size: int = 0  # set by the link that receives it, if it came in a large frame


class NeedsRoom(Message):
    """The command has run, but its answer is larger than `room`. Repeat it with this much."""

    size: int


class CaseNotHere(Message):
    """The case is not here under that local id. Nothing was done."""


class NumberTaken(Message):
    pass


class KeyNotStored(Message):
    """The command's key may be in use, or it made no step to store it with. Nothing was done."""


class PageRequest(Message):
    """Asks for a page of the engine's open cases of one tenant, by number."""

    tenant_id: int
    specification_id: int = 0  # 0 for all
    after: int = 0


class ListCases(PageRequest):
    pass


class ListItems(PageRequest):
    task: str = ""


class OpenCase(Struct, array_like=True, gc=False):
    number: int
    specification_id: int
    state: str
    started_at: int
    items: list[Item] = []


class Page(Message):
    cases: list[OpenCase]
    after: int  # 0 on the last page


class MoveCases(Message):
    target: int
    limit: int
    tenant_id: int = 0  # 0 for any


class Moved(Message):
    count: int


class Watch(Message):
    """Send notices about a tenant's cases for the next `seconds`."""

    tenant_id: int
    seconds: float


class Watching(Message):
    pass


class Notice(Message):
    """Tells of new free items or a new state. It can be lost, so nothing may depend on it alone."""

    tenant_id: int
    number: int
    specification_id: int
    free_items: list[Item]
    state: str


class Deliver(Message):
    """Send these events to their destination, in order, stopping at the first that fails."""

    tenant_id: int
    revision: int
    destination_id: int
    number: int
    specification_id: int
    history_events: list[HistoryEvent]
    trace: str | None = None  # the case's `traceparent`, unless only the database has it
    size: int = 0  # as of `Applied`


class Delivered(Message):
    count: int
    error: str = ""
    unreachable: bool = False  # so the destination's other cases would fail too
    retry_after: float = 0  # the seconds for which the destination has asked to be left alone
    overloaded: bool = False  # so it should get one delivery at a time


AnyMessage = (
    Hello
    | Load
    | Refused
    | Apply
    | Applied
    | NeedsRoom
    | CaseNotHere
    | NumberTaken
    | KeyNotStored
    | ListCases
    | ListItems
    | Page
    | MoveCases
    | Moved
    | Watch
    | Watching
    | Notice
    | Deliver
    | Delivered
)
