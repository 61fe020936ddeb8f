"""Runs the codelets Chain, Nest and Meet between the cases of a `LocalEngine`."""

from collections import defaultdict

from marina.core.automation import cooperation
from marina.core.automation.codelets import (
    CHAIN,
    CODELET,
    MEET,
    NEST,
    Settings,
    gateway_of,
    is_running,
    options_of,
)
from marina.core.commands import CancelCase
from marina.core.documents import join_values, split_values
from marina.core.items import Item
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_engine import EngineCase, LocalEngine
from marina.core.versions import normal_version, version_order
from marina.core.views import ENDED, CaseState

_Attempt = tuple[EngineCase, int]  # with the serial of its item


class Cooperation:
    """Adds the three codelets to an engine, which calls each until it gives a result."""

    def __init__(self, engine: LocalEngine) -> None:
        self._engine = engine
        self._depths: dict[EngineCase, int] = {}
        self._queues: dict[tuple[str, str], list[EngineCase]] = defaultdict(list)
        self._children: dict[_Attempt, EngineCase] = {}
        self._arrivals: dict[tuple[str, str, int], dict[_Attempt, str]] = defaultdict(dict)
        self._answers: dict[_Attempt, str] = {}
        self._has_launched = False
        engine.codelets |= {CHAIN: self._chain, NEST: self._nest, MEET: self._meet}
        engine.after_round = self._after_round

    def _chain(self, case: EngineCase, item: Item) -> dict[str, int] | None:
        gateway = gateway_of(case.spec, item)
        queue = self._queues[case.spec.uri, gateway.id]
        if room := Settings(gateway, item.data).count("queue", 0, 1, 1_000_000):
            queue[:] = (child for child in queue if child.view.state not in ENDED)
            if len(queue) >= room:
                return None
        queue.append(self._launch(case, item))
        return {"case": queue[-1].number}

    def _nest(self, case: EngineCase, item: Item) -> str | None:
        attempt = case, item.serial
        if attempt not in self._children:
            self._children[attempt] = self._launch(case, item)
        child = self._children[attempt]
        if (view := child.view).state not in ENDED:
            if self._is_late(case, item):
                raise Refusal(Cause.LIMIT, f"Its case {child.number} did not end in time.")
            return None
        del self._children[attempt]
        if view.state is not CaseState.COMPLETED:
            raise Refusal(Cause.CONFLICT, f"Its case {child.number} was cancelled.")
        outputs = split_values(view.output or "<none/>")[1]
        return join_values("data", {"case": f"<case>{child.number}</case>"} | outputs)

    def _meet(self, case: EngineCase, item: Item) -> str | dict[str, str] | None:
        attempt, gateway = (case, item.serial), gateway_of(case.spec, item)
        if attempt not in self._answers:
            _, _, parties = meeting = cooperation.meeting_of(gateway, item.data)
            here = {one: data for one, data in self._arrivals[meeting].items() if _runs(one)}
            here[attempt] = item.data or "<none/>"
            self._arrivals[meeting] = here if len(here) < parties else {}
            for party in here if len(here) == parties else ():
                others = [(one[0].number, data) for one, data in here.items() if one != party]
                self._answers[party] = join_values("data", cooperation.values_from(others))
        if attempt in self._answers:
            return self._answers.pop(attempt)
        if not self._is_late(case, item):
            return None
        if "met" not in gateway.outputs:
            raise Refusal(Cause.LIMIT, cooperation.nobody_came(Settings(gateway, item.data)))
        return {"met": "false"}

    def _is_late(self, case: EngineCase, item: Item) -> bool:
        """If not, the case is woken when its timeout ends."""
        if not (seconds := options_of(gateway_of(case.spec, item)).timeout):
            return False
        if (end := item.started_at + round(seconds * 1000)) <= self._engine.context.now:
            return True
        case.wait_ends[item.serial] = end
        return False

    def _launch(self, parent: EngineCase, item: Item) -> EngineCase:
        settings = Settings(gateway_of(parent.spec, item), item.data)
        spec = self._loaded(settings.text("specification"), settings.text("version", ""))
        deepest = settings.count("depth", cooperation.DEPTH, 1, cooperation.MOST_CASES)
        if (depth := self._depths.get(parent, 0) + 1) > deepest:
            raise Refusal(Cause.LIMIT, f"Cases may launch each other {deepest} deep at most.")
        data = cooperation.launch_data(spec, split_values(item.data or "<none/>")[1])
        child = self._engine.launch(spec, data, settings.text("reference", ""))
        self._depths[child], self._has_launched = depth, True
        return child

    def _loaded(self, name: str, version: str) -> Specification:
        named = (one for one in self._engine.specifications if name in (one.identifier, one.uri))
        fitting = [one for one in named if normal_version(version) in ("", one.version)]
        if not fitting:
            which = f"{name} version {version}" if version else name
            raise Refusal(Cause.NOT_FOUND, f"No specification {which} is loaded.")
        return max(reversed(fitting), key=lambda one: version_order(one.version))

    def _after_round(self) -> bool:
        """Cancels the nested cases whose task has ended. Returns whether any case has changed."""
        abandoned = [attempt for attempt in self._children if not _runs(attempt)]
        for child in map(self._children.pop, abandoned):
            if child.view.state not in ENDED:
                child.run(CancelCase(), CODELET)
        has_launched, self._has_launched = self._has_launched, False
        return has_launched or bool(abandoned)


def _runs(attempt: _Attempt) -> bool:
    case, serial = attempt
    return any(item.serial == serial and is_running(item) for item in case.view.items)
