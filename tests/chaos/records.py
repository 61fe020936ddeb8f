"""What clients and listeners saw. The checker knows nothing else."""

from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

SERVICE, WEBHOOK = "service", "webhook"


class Outcome(StrEnum):
    ACKNOWLEDGED = "acknowledged"
    REFUSED = "refused"
    UNKNOWN = "unknown"


class Verb(StrEnum):
    LAUNCH = "launch"
    START = "start"
    POST = "post"
    CLOSE = "close"  # the last entry, which completes the ledger
    CANCEL = "cancel"
    MOVE = "move"  # to another version, with its token as the reason
    MESSAGE = "message"  # an entry for an inbox. Its `case` is the token of that one's launch
    NOISE = "noise"  # a noisy tenant's launch, whose effect is not checked


@dataclass
class Command:
    verb: Verb
    token: str  # its own name, which it leaves in the case's data
    case: str = ""
    sent: float = 0
    answered: float = inf
    outcome: Outcome = Outcome.UNKNOWN


@dataclass
class Read:
    case: str
    sent: float
    entries: list[str] | None  # None if the case was said not to be there


@dataclass
class Delivery:
    destination: str
    case: str
    sequence: int
    event: dict | None = None  # a webhook's


@dataclass
class Case:
    """As the JSON API shows it after the round."""

    id: str
    model: str
    state: str
    data: dict
    history: list[dict]


@dataclass
class Records:
    """Of one tenant. Threads only append."""

    tenant: str
    quota: int | None = None
    destinations: tuple[str, ...] = (SERVICE, WEBHOOK)
    commands: list[Command] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)  # answers that no fault excuses
    untaken_messages: list[dict] = field(default_factory=list)  # after the round
    cases: dict[str, Case] = field(default_factory=dict)
