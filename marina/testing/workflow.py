"""Models, workers, people and a clock, in memory."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from marina.client.worker import Worker
from marina.core.audiences import Kind
from marina.core.automation.messages import new_message
from marina.core.calendars import Calendar
from marina.core.datatypes import from_json
from marina.core.model import Specification
from marina.core.notations.files import check_model
from marina.core.notations.text.nodes import suggestion
from marina.core.simulation.cooperation import Cooperation
from marina.core.simulation.local_engine import LocalEngine
from marina.core.step_context import StepContext
from marina.core.times import as_datetime
from marina.testing.cases import Case
from marina.testing.http import HttpStandIns, Request, Responder, Response
from marina.testing.people import People
from marina.testing.values import as_sent, decode
from marina.testing.workers import Workers
from marina.testing.zones import in_process_if_utc

__tracebackhide__ = True  # pytest then shows the test's own line
START = datetime(2030, 1, 7, 9, tzinfo=UTC)  # a Monday


@lru_cache(maxsize=64)
def _read(document: bytes | str) -> list[Specification]:
    return check_model(document).specifications


def _milliseconds(when: datetime) -> int:
    return round((when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp() * 1000)


class Workflow:
    """Each call returns when workers and automatic tasks have done all that they can."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self._folders = [*folders, Path.cwd()]
        self._people, self._workers, self._http = People(), Workers(), HttpStandIns()
        self._engine = LocalEngine(StepContext(_milliseconds(START), in_process_if_utc))
        self._engine.codelets["Http"] = self._http.call
        self._engine.work_on = self._workers.work_on
        Cooperation(self._engine)

    def load(self, path: str | PathLike[str]) -> None:
        """Loads a file in any notation."""
        places = list(dict.fromkeys(folder / path for folder in self._folders))
        if not (found := next(filter(Path.is_file, places), None)):
            raise FileNotFoundError(f"There is no model at {' or '.join(map(str, places))}.")
        self._engine.specifications += _read(found.read_bytes())

    def load_text(self, text: str) -> None:
        self._engine.specifications += _read(text)

    def set_calendar(self, calendar: Mapping[str, Any]) -> None:
        """Takes the time zone and holidays as the tenant's setting `calendar` has them."""
        self._engine.context.calendar = msgspec.convert(calendar, Calendar)

    def add_worker(self, worker: Worker, *, raise_errors: bool = True) -> None:
        """Lets a worker's functions do their tasks. The worker itself is not started.

        An exception other than `TaskFailed` or `BusinessError` reaches the test. Without
        `raise_errors` it is retried and becomes an incident, as in production.
        """
        self._workers.add(worker, raise_errors)
        self._engine.settle()

    def add_person(
        self,
        name: str,
        *roles: str,
        positions: Iterable[str] = (),
        capabilities: Iterable[str] = (),
        groups: Iterable[str] = (),
    ) -> None:
        units = {
            Kind.ROLE: roles,
            Kind.POSITION: positions,
            Kind.CAPABILITY: capabilities,
            Kind.GROUP: groups,
        }
        listed = {kind: [of] if isinstance(of, str) else [*of] for kind, of in units.items()}
        self._people.add(name, listed)

    def http(
        self,
        pattern: str,
        responder: Responder | None = None,
        *,
        status: int = 200,
        json: object = None,
        text: str = "",
    ) -> None:
        """Answers calls such as `GET https://example.org/cars/*`. The latest that matches wins."""
        self._http.add(pattern, responder or (lambda _: Response(status, json, text)))

    def launch(
        self,
        model: str,
        data: Mapping[str, Any] | None = None,
        /,
        *,
        reference: str = "",
        **values: Any,
    ) -> Case:
        spec = self._model(model)
        given = as_sent({**(data or {}), **values})
        document = from_json(spec, spec.root.inputs, spec.root.id, given)
        return Case(self._engine.launch(spec, document, reference), self._people)

    def send(
        self,
        name: str,
        key: str = "",
        data: Mapping[str, Any] | None = None,
        *,
        broadcast: bool = False,
        any_case: bool = False,
    ) -> list[Case]:
        """Returns the cases that took the message or were launched by it. If none, it is kept."""
        message = new_message(name, key, as_sent(data or {}), broadcast, any_case=any_case)
        return [Case(case, self._people) for case in self._engine.deliver(message)]

    @property
    def now(self) -> datetime:
        return as_datetime(self._engine.context.now)

    def advance(self, **length: float) -> None:
        """Moves the clock on, as in `advance(days=3)`. The arguments are those of `timedelta`."""
        self.advance_to(self.now + timedelta(**length))

    def advance_to(self, when: datetime) -> None:
        """Before the first launch, this sets the clock to any time. Without a zone it is UTC."""
        if not self._engine.cases:
            self._engine.context.now = _milliseconds(when)
        elif _milliseconds(when) < self._engine.context.now:
            raise ValueError(f"The clock cannot go back: it is {self.now}.")
        self._engine.advance_to(_milliseconds(when))

    @property
    def cases(self) -> list[Case]:
        return [Case(case, self._people) for case in self._engine.cases]

    @property
    def requests(self) -> list[Request]:
        """The calls that Http tasks have made."""
        return list(self._http.requests)

    @property
    def sent(self) -> list[tuple[str, str, Any]]:
        """The name, key and data of each message that a task has sent."""
        return [(m.name, m.key, decode(m.data)) for m in self._engine.sent]

    def _model(self, name: str) -> Specification:
        specs = self._engine.specifications
        known = {word: spec for spec in specs for word in (spec.identifier, spec.uri) if word}
        if name not in known:
            hint = suggestion(name, known) if known else " Call workflow.load(PATH) first."
            raise LookupError(f'No model "{name}" is loaded.{hint}')
        return known[name]
