"""Launches a town's cases and does their work, as its own software might."""

import contextlib
import random
from datetime import UTC, datetime, timedelta

from marina.cli.demo.towns import Town, answer, request
from marina.client import Case, Client, Conflict, Forbidden, Invalid, NotFound

_TO_THE_END = 50
# A specification, how many of its tasks are done, and what then becomes of the case.
_CASES = (
    *[("permit", _TO_THE_END, "")] * 3,
    ("complaint", _TO_THE_END, ""),
    ("permit", 2, "cancelled"),
    ("permit", 3, "suspended"),
    ("permit", 0, "incident"),
    ("permit", 2, "overdue"),
    *[("permit", steps, "") for steps in (0, 0, 1, 2, 3, 4, 5, 6, 7)],
    *[("complaint", steps, "") for steps in (0, 1, 3, 5, 6)],
    ("permit", 0, "scheduled"),
    *[("clinic", steps, "") for steps in (0, 1, 1)],
)
_ONLINE = "online-"  # begins the references of the cases that keep coming in
_MOST_ONLINE = 4
_LEFT_ALONE = ("Lapse", "Object")  # a timer, and the way back


class TownSimulation:
    def __init__(self, town: Town, client: Client) -> None:
        self.town, self._client = town, client
        self._chance = random.Random(town.name)
        self._online: list[str] = []

    def create_initial_cases(self) -> None:
        """Makes the cases that a visitor finds. They stay as they are until somebody acts."""
        cases = self._client.cases
        for number, (specification, steps, outcome) in enumerate(_CASES, 1):
            reference = f"{specification}-{number:03}"
            if not any(cases.search(reference=reference)):
                self._make(specification, reference, steps, outcome)
        running = cases.search(state="running")
        self._online = [case.id for case in running if case.reference.startswith(_ONLINE)]

    def _make(self, specification: str, reference: str, steps: int, outcome: str) -> None:
        client, next_week = self._client, datetime.now(UTC) + timedelta(days=7)
        case = self._launch(specification, reference, next_week if outcome == "scheduled" else None)
        for _ in range(steps):
            if not self._work_on(client.cases.get(case.id)):
                break
        if outcome == "cancelled":
            client.cases.cancel(case.id)
        elif outcome == "suspended":
            client.cases.suspend(case.id)
        elif outcome == "overdue" and "term" in case.data:
            client.cases.correct(case.id, {"term": f"{datetime.now(UTC) - timedelta(days=3):%F}"})
        elif outcome == "incident":
            for lease in client.leases.take("Register", specification="permit", worker="scanner"):
                client.leases.fail(lease.id, "The drawings could not be read.", retries=0)

    def _launch(self, specification: str, reference: str, start_at: datetime | None = None) -> Case:
        data = request(specification, self.town, self._chance)
        # Those that a visitor finds are on the first version, to be moved to the second.
        first = specification == "permit" and not reference.startswith(_ONLINE)
        version = "1.0" if first else ""
        return self._client.cases.launch(specification, data, version, reference, start_at)

    def _work_on(self, case: Case) -> bool:
        """Completes an item of the case, or sends its message. Returns False if there is none."""
        enabled = (item for item in case.items if item.status == "enabled")
        free = (item for item in enabled if item.awaits or not item.holder)
        items = [item for item in free if item.task not in _LEFT_ALONE]
        if not items or case.state != "running":
            return False
        item = self._client.items.get(self._chance.choice(items).id)
        data = answer(item.task, item.data or {}, self._chance)
        if item.awaits:
            self._client.messages.send(item.awaits.name, item.awaits.key, data)
        else:
            self._complete(item.id, data)
        return True

    def _complete(self, item: str, data: object) -> None:
        """Does a task under four eyes as the first person who may, and any other as nobody."""
        items, people = self._client.items, self._client.people
        with contextlib.suppress(Forbidden):
            items.complete(item, data)
            return
        for person in sorted(people.list(), key=lambda one: one.administrator):
            with contextlib.suppress(Forbidden):
                items.complete(item, data, person.login)
                return

    def step(self) -> None:
        """Advances one of the simulation's own few cases.

        A new case replaces one that has ended.
        """
        chance = self._chance
        if len(self._online) < _MOST_ONLINE:
            reference = f"{_ONLINE}{chance.randrange(10**6):06}"
            specification = chance.choice(("permit", "permit", "complaint"))
            self._online.append(self._launch(specification, reference).id)
            return
        case = self._online.pop(chance.randrange(len(self._online)))
        with contextlib.suppress(Conflict, Invalid, NotFound):  # a visitor has been at it
            if self._work_on(self._client.cases.get(case)):
                self._online.append(case)
