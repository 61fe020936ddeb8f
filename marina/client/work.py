"""Operations on work items, leases and incidents."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from marina.client.calls import Call, path
from marina.client.connections import Resource
from marina.client.records import Incident, Item, ItemSummary, Lease, Polled, Result, Values


def _output(data: Values) -> dict[str, Values]:
    return {"data": {} if data is None else data}


class Items(Resource):
    """An item's id looks like `7:Check`. Starting an enabled item gives it a new one."""

    def search(
        self,
        specification: str = "",
        *,
        version: str = "",
        case: str | int = "",
        task: str = "",
        status: str | Sequence[str] = (),
    ) -> Iterator[ItemSummary]:
        """Those that someone can act on, of the oldest case first."""
        of = {"specification": specification, "version": version}
        return self._api.pages("/items", ItemSummary, case=case, task=task, status=status, **of)

    def get(self, item: str) -> Item:
        return self._api.get(path("items", item), Item)

    def start(self, item: str) -> Item:
        return self._act(item, "start")

    def complete(self, item: str, data: Values = None) -> Item:
        """Starts it if nobody has. An output that is left out takes the input of that name."""
        return self._act(item, "complete", _output(data))

    def release(self, item: str) -> Item:
        return self._act(item, "release")

    def skip(self, item: str) -> Item:
        return self._act(item, "skip")

    def suspend(self, item: str) -> Item:
        return self._act(item, "suspend")

    def resume(self, item: str) -> Item:
        return self._act(item, "resume")

    def add_instance(self, item: str, value: object) -> Item | None:
        """An instance of a composite task has no item of its own."""
        at = path("items", item, "instances")
        return self._api.post(at, dict[str, Item | None], {"value": value})["item"]

    def _act(self, item: str, action: str, body: object = None) -> Item:
        return self._api.post(path("items", item, action), Item, body)


def poll(wait_seconds: float, **members: object) -> Call[Polled]:
    body = {"wait_seconds": wait_seconds, **members}
    return Call("POST", "/leases", Polled, body, wait_seconds=wait_seconds)


class Leases(Resource):
    """What a `Worker` is made of. Each lease is named by its `id`."""

    def take(
        self,
        *tasks: str,
        specification: str = "",
        version: str = "",
        limit: int = 1,
        lease_seconds: float = 60,
        wait_seconds: float = 0,
        worker: str | None = None,
    ) -> list[Lease]:
        of = {"tasks": tasks, "specification": specification, "version": version}
        call = poll(wait_seconds, limit=limit, lease_seconds=lease_seconds, worker=worker, **of)
        return self._api.send(call).items

    def complete(self, lease: str, data: Values = None) -> Item:
        return self._api.post(path("leases", lease, "complete"), Item, _output(data))

    def fail(
        self, lease: str, reason: str, *, retries: int = 3, backoff_seconds: float = 1
    ) -> Item:
        body = {"reason": reason, "retries": retries, "backoff_seconds": backoff_seconds}
        return self._api.post(path("leases", lease, "fail"), Item, body)

    def extend(self, lease: str, lease_seconds: float = 60) -> Lease:
        body = {"lease_seconds": lease_seconds}
        return self._api.post(path("leases", lease, "extend"), Lease, body)

    def release(self, lease: str) -> Item:
        return self._api.post(path("leases", lease, "release"), Item)

    def complete_many(self, outputs: Mapping[str, Values]) -> list[Result]:
        entries = ({"id": lease, **_output(data)} for lease, data in outputs.items())
        return self._api.each("/leases/batch/complete", "leases", entries)

    def fail_many(
        self, reasons: Mapping[str, str], *, retries: int = 3, backoff_seconds: float = 1
    ) -> list[Result]:
        how = {"retries": retries, "backoff_seconds": backoff_seconds}
        entries = ({"id": lease, "reason": reason, **how} for lease, reason in reasons.items())
        return self._api.each("/leases/batch/fail", "leases", entries)

    def extend_many(self, leases: Iterable[str], lease_seconds: float = 60) -> list[Result]:
        term = {"lease_seconds": lease_seconds}
        return self._api.each("/leases/batch/extend", "ids", leases, term)

    def release_many(self, leases: Iterable[str]) -> list[Result]:
        return self._api.each("/leases/batch/release", "ids", leases)


class Incidents(Resource):
    def list(self, case: str | int = "") -> Iterator[Incident]:
        return self._api.pages("/incidents", Incident, case=case)

    def retry(self, incident: str) -> None:
        self._api.post(path("incidents", incident, "retry"), bytes)
