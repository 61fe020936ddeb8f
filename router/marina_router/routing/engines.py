"""A router's links to the engines, and its choice of one for a new case."""

import logging
import math
import random
from collections import Counter

from cachetools import TTLCache

from marina.core.refusals import Cause, Refusal
from marina.protocol.link import SECRET_PURPOSE, Handler, Link, LinkLost
from marina.protocol.messages import AnyMessage, Hello, Refused
from marina.runtime.background import BackgroundTasks
from marina.runtime.failure_detector import FailureDetector
from marina.store.fleet import ENGINE_LEASE_MS, EngineRecord, State
from marina.store.secrets import Vault

_CALLS_THAT_MATTER = 16
_CALLS_TO_JOIN = 2
_CASES_AHEAD = 150  # management moves cases from a lead of 200
_ROOM_IN_ONE = 0.8  # of an engine's time
_LOAD_SECONDS = 0.6  # an engine that has not told its load for longer counts as fully busy
_UNREACHABLE_SECONDS = 3.0
log = logging.getLogger(__name__)


class OutcomeUnknown(Refusal):
    """The engine may have the call, and may still act on it."""


def _unavailable(engine_id: int) -> Refusal:
    return Refusal(Cause.UNAVAILABLE, f"Engine {engine_id} is not available. Try again.")


class Engines:
    """A router's links to the engines, and the choice of one for a new case."""

    def __init__(self, vault: Vault, handle: Handler, background: BackgroundTasks) -> None:
        self.records: dict[int, EngineRecord] = {}
        self.links: dict[int, Link] = {}
        self.pins: dict[int, frozenset[int]] = {}
        self.unreachable: set[str] = set()  # addresses of engines that are alive in the database
        self.busy: TTLCache[int, float] = TTLCache(math.inf, _LOAD_SECONDS)  # see `Load`
        self._silence: FailureDetector[str] = FailureDetector()
        self._vault = vault
        self._handle = handle
        self._background = background
        self._connecting: set[int] = set()
        self._launched: Counter[int] = Counter()
        self._latest = 0  # the engine that got the last new case

    def update(self, records: list[EngineRecord]) -> None:
        before, self.records = self.records, {record.id: record for record in records}
        self._launched.clear()
        for engine_id in list(self.links):
            now = self.records.get(engine_id)
            # Its last holder may be frozen, and would leave calls waiting.
            if now is None or now.address != before[engine_id].address:
                self.links.pop(engine_id).close()
        self.connect()
        self._find_unreachable()

    def _find_unreachable(self) -> None:
        silent = {
            record.address: record.id
            for record in self.records.values()
            if record.silent_ms <= ENGINE_LEASE_MS
            and not ((link := self.links.get(record.id)) and link.is_answering)
        }
        seconds = self._silence.observe(silent)
        found = {address for address in silent if seconds[address] > _UNREACHABLE_SECONDS}
        for address in found - self.unreachable:
            log.warning("engine %s is alive, but cannot be reached at %s", silent[address], address)
        self.unreachable = found

    def connect(self) -> None:
        for record in self.records.values():
            link = self.links.get(record.id)
            if (
                record.address
                and (link is None or link.closed)
                and record.id not in self._connecting
            ):
                self._connecting.add(record.id)
                self._background.start(self._connect(record))

    async def _connect(self, record: EngineRecord) -> None:
        try:
            link = await Link.open(record.address, self._vault.derive(SECRET_PURPOSE), self._handle)
        except LinkLost:
            return
        finally:
            self._connecting.discard(record.id)
        if (now := self.records.get(record.id)) and now.address == record.address:
            link.tell(Hello())
            self.links[record.id] = link
        else:
            link.close()

    async def call(self, engine_id: int, message: AnyMessage) -> AnyMessage:
        """Send a message and await the answer. Raises a refusal if the engine does, or is away."""
        try:
            answer = await self.link_to(engine_id).call(message)
        except LinkLost:
            raise OutcomeUnknown(*_unavailable(engine_id).args) from None
        except (UnicodeEncodeError, OverflowError):
            raise Refusal(
                Cause.INVALID, "The request holds text that is not Unicode, or too large a number."
            ) from None
        if type(answer) is Refused:
            raise answer.refusal()
        return answer

    def link_to(self, engine_id: int) -> Link:
        if (link := self.links.get(engine_id)) is None or link.closed:
            raise _unavailable(engine_id)
        return link

    def is_linked(self, engine_id: int) -> bool:
        return (link := self.links.get(engine_id)) is not None and not link.closed

    def any_linked(self) -> int:
        return random.choice([one for one in self.links if self.is_linked(one)] or [0])

    def choose(self, tenant_id: int) -> int:
        """The engine for a tenant's new case: the latest, or else the least busy and emptiest."""
        pinned = self.pins.get(tenant_id)
        reserved = frozenset().union(*self.pins.values())
        candidates = [
            record
            for record in self.records.values()
            if record.state is State.SERVING
            and self.is_linked(record.id)
            and (record.id in pinned if pinned else record.id not in reserved)
        ]
        if not candidates:
            raise Refusal(Cause.UNAVAILABLE, "No engine is available for a new case. Try again.")
        if not self._stays_with_latest(candidates):
            self._latest = min(candidates, key=self._load).id
        self._launched[self._latest] += 1
        return self._latest

    def _stays_with_latest(self, candidates: list[EngineRecord]) -> bool:
        """Whether a case follows the one before, since fewer and larger commits cost less.

        That is while there are commits to share, and one engine could do the work of them all.
        """
        latest = next((record for record in candidates if record.id == self._latest), None)
        return (
            latest is not None
            and not self._is_silent(latest)
            and self.links[latest.id].calls_under_way >= _CALLS_TO_JOIN
            and sum(self.busy.get(record.id, 1) for record in candidates) < _ROOM_IN_ONE
            and self._open_cases(latest) < min(map(self._open_cases, candidates)) + _CASES_AHEAD
        )

    def _load(self, record: EngineRecord) -> tuple[bool, int, int]:
        calls = self.links[record.id].calls_under_way
        return self._is_silent(record), calls // _CALLS_THAT_MATTER, self._open_cases(record)

    def _is_silent(self, record: EngineRecord) -> bool:
        return record.silent_ms > ENGINE_LEASE_MS or record.address in self.unreachable

    def _open_cases(self, record: EngineRecord) -> int:
        return record.open_cases + self._launched[record.id]

    def close(self) -> None:
        for link in self.links.values():
            link.close()
