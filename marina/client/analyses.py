"""Operations that analyse a specification, or make one from a reference model."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from marina.client.calls import Call, path
from marina.client.connections import Resource
from marina.client.records import Data, Record, SpecificationName
from marina.client.specifications import File, content_of


class Finding(Record, frozen=True):
    kind: str
    net: str
    message: str
    tasks: list[str]
    run: list[Data]
    shortest: bool
    repeats_from: int | None
    tokens: dict[str, int]
    busy: list[str]


class Soundness(Record, frozen=True):
    verdict: str  # sound, unsound or undecided
    summary: str
    findings: list[Finding]
    warnings: list[str]
    markings: int


class Partition(Record, frozen=True):
    net: str
    tasks: list[str]
    entry: str
    exit: str
    before: str
    after: str
    reads: list[str]
    writes: list[str]
    performers: list[str]


class Judgement(Record, frozen=True):
    partition: bool
    reason: str | None


class ReferenceSummary(Record, frozen=True):
    name: str
    title: str
    documentation: str
    version: str
    published_at: datetime


class ReferenceModel(ReferenceSummary, frozen=True):
    options: list[Data]
    choices: Data | None


class Variant(Record, frozen=True):
    document: str
    drawing: str
    soundness: Soundness
    removed: dict[str, list[str]]
    hidden: dict[str, list[str]]


class Configured(SpecificationName, frozen=True):
    soundness: Soundness


class Analyses(Resource):
    """Each takes a specification's id or URI. Drawings are SVG."""

    def soundness(self, name: str, version: str = "") -> Soundness:
        return self._api.get(path("specifications", name, "soundness"), Soundness, version=version)

    def draw_finding(self, name: str, version: str = "", *, finding: int = 0) -> str:
        at = path("specifications", name, "soundness", "drawing")
        return self._api.get(at, bytes, version=version, finding=finding).decode()

    def partitions(
        self, name: str, version: str = "", *, max_tasks: int | None = None
    ) -> Iterator[Partition]:
        """The groups of tasks that one person can do offline."""
        at = path("specifications", name, "partitions")
        return self._api.pages(at, Partition, version=version, max_tasks=max_tasks)

    def judge(
        self, name: str, tasks: Sequence[str], *, version: str = "", net: str = ""
    ) -> Judgement:
        """Whether these tasks are such a group."""
        at = path("specifications", name, "partitions", "judgement")
        return self._api.get(at, Judgement, tasks=",".join(tasks), net=net, version=version)

    def plan(self, name: str, cores: int, *, version: str = "", costs: File | None = None) -> Data:
        """Without a file of costs, from the durations in recent cases."""
        at, query = path("specifications", name, "plan"), {"cores": cores, "version": version}
        if costs is None:
            return self._api.get(at, Data, **query)
        return self._api.send(Call("POST", at, Data, content_of(costs), query=query))

    def draw_plan(self, name: str, cores: int, *, version: str = "") -> str:
        at = path("specifications", name, "plan", "chart")
        return self._api.get(at, bytes, cores=cores, version=version).decode()


class References(Resource):
    """The operator's configurable models."""

    def list(self) -> Sequence[ReferenceSummary]:
        return self._api.listed("/references", ReferenceSummary)

    def get(self, name: str) -> ReferenceModel:
        return self._api.get(path("references", name), ReferenceModel)

    def download(self, name: str) -> bytes:
        return self._api.get(path("references", name, "document"), bytes)

    def preview(self, name: str, choices: Data) -> Variant:
        return self._api.post(path("references", name, "preview"), Variant, {"choices": choices})

    def configure(self, name: str, choices: Data) -> Configured:
        """Loads the result as the tenant's newest version of the model, unless it is unsound."""
        at = path("references", name, "configurations")
        return self._api.post(at, Configured, {"choices": choices})
