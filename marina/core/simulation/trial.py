"""A trial case as a list of steps, replayed from the start so that its model may change."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct

from marina.core import commands
from marina.core.automation.messages import new_message
from marina.core.calendars import Calendar
from marina.core.datatypes import to_json
from marina.core.history import HistoryEvent
from marina.core.items import Item
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_engine import EngineCase, LocalEngine
from marina.core.step_context import StepContext
from marina.core.times import LATEST
from marina.core.views import CaseView, Text

MOST_STEPS = 300
_YEAR_MS = 366 * 86_400_000


class TrialStep(Struct, frozen=True, omit_defaults=True):
    action: Literal["launch", "complete", "skip", "throw", "wait"]
    item: str = ""  # an `OpenItem.key`
    data: str = ""  # a document, or the name of an error
    milliseconds: Annotated[int, Meta(ge=0, le=_YEAR_MS)] = 0  # none: until the next timer


class Trial(Struct, frozen=True):
    started_at: Annotated[int, Meta(ge=1, le=LATEST // 2)]
    steps: Annotated[list[TrialStep], Meta(max_length=MOST_STEPS)] = []


@dataclass(frozen=True, slots=True)
class OpenItem:
    key: str  # outlasts most edits of the model, which an item's id does not
    item: Item
    input: str | None
    problem: str = ""  # why it has no input


@dataclass(slots=True)
class TrialState:
    now: int
    taken: int = 0  # how many steps fit the model
    refusal: Refusal | None = None  # of the step after those
    view: CaseView | None = None
    due: int = 0
    items: list[OpenItem] = field(default_factory=list)
    history: list[HistoryEvent] = field(default_factory=list)


def replay(specs: list[Specification], model: int, trial: Trial, calendar: Calendar) -> TrialState:
    """Runs tenants' queries in this process, so a server calls it in the sandbox."""
    engine = LocalEngine(StepContext(trial.started_at, calendar=calendar))
    engine.specifications = specs
    case: EngineCase | None = None
    for position, step in enumerate(trial.steps):
        try:
            if case is None:
                case = engine.launch(specs[model], step.data or None, "trial")
            else:
                _take(case, step)
        except Refusal as refusal:
            # Automatic tasks may have gone on before the refusal.
            state = replay(specs, model, Trial(trial.started_at, trial.steps[:position]), calendar)
            state.refusal = refusal
            return state
    if case is None:
        return TrialState(trial.started_at)
    items = [_opened(case, key, item) for key, item in _open_items(case).items()]
    now, taken = engine.context.now, len(trial.steps)
    return TrialState(now, taken, None, case.view, engine.due, items, case.history)


def _open_items(case: EngineCase) -> dict[str, Item]:
    by_task: dict[str, list[Item]] = {}
    for item in (*case.work(), *case.awaited()):
        by_task.setdefault(f"{item.net} {item.task}", []).append(item)
    return {f"{task} {n}": item for task, of in by_task.items() for n, item in enumerate(of, 1)}


def _opened(case: EngineCase, key: str, item: Item) -> OpenItem:
    try:
        reply = case.read(commands.ReadInput(item.id))
    except Refusal as refusal:
        return OpenItem(key, item, None, refusal.message)
    assert isinstance(reply, Text)
    return OpenItem(key, item, reply.text)


def _take(case: EngineCase, step: TrialStep) -> None:
    engine = case.engine
    if step.action == "wait":
        if not (step.milliseconds or engine.due):
            raise Refusal(Cause.CONFLICT, "No timer is running.")
        later = engine.context.now + step.milliseconds if step.milliseconds else engine.due
        return engine.advance_to(later)
    if not (item := _open_items(case).get(step.item)):
        task = " ".join(step.item.split()[1:2]).replace("_", " ")
        raise Refusal(Cause.CONFLICT, f'"{task}" cannot be done at that point.')
    if step.action == "skip":
        case.skip(item)
    elif step.action == "throw":
        case.run(commands.ThrowError(item.id, step.data, start=True))
    elif item.awaits:
        data = to_json(case.spec, case.spec.parameters_of(case.task(item)).outputs, step.data)
        case.run(commands.DeliverMessage(new_message(*item.awaits, data), item.serial))
    else:
        case.run(commands.CompleteItem(item.id, step.data, start=True, merge=True))
