"""Operations on specifications. Each is named by its id or URI."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from marina.client.calls import path
from marina.client.connections import Resource
from marina.client.records import Page, Schemas, Specification, SpecificationSummary

File = bytes | str | PathLike[str]


def content_of(file: File) -> bytes:
    """`file` is a path, or else the bytes themselves."""
    return file if isinstance(file, bytes) else Path(file).read_bytes()


def _at(name: str, *below: str) -> str:
    return path("specifications", name, *below)


class Specifications(Resource):
    """Without a `version`, the highest that is loaded is meant."""

    def upload(self, file: File) -> Sequence[Specification]:
        """A file may hold several."""
        return self._api.post("/specifications", Page[Specification], content_of(file)).items

    def list(self) -> Iterator[SpecificationSummary]:
        return self._api.pages("/specifications", SpecificationSummary)

    def get(self, name: str, version: str = "") -> Specification:
        return self._api.get(_at(name), Specification, version=version)

    def versions(self, name: str) -> Sequence[SpecificationSummary]:
        return self._api.listed(_at(name, "versions"), SpecificationSummary)

    def unload(self, name: str, version: str = "") -> None:
        """It must have no open cases. Of several loaded versions, one must be named."""
        self._api.delete(_at(name), version=version)

    def download(self, name: str, version: str = "") -> bytes:
        return self._api.get(_at(name, "document"), bytes, version=version)

    def draw(self, name: str, version: str = "", *, net: str = "") -> str:
        """As SVG."""
        return self._api.get(_at(name, "drawing"), bytes, version=version, net=net).decode()

    def schema(self, name: str, version: str = "", *, task: str = "", net: str = "") -> Schemas:
        """JSON Schemas of a case's input and output, or of a task's."""
        if not task:
            return self._api.get(_at(name, "schema"), Schemas, version=version)
        return self._api.get(_at(name, "tasks", task, "schema"), Schemas, version=version, net=net)

    def xes(self, name: str, version: str = "", *, data: bool = True) -> Iterator[bytes]:
        """The event log, in pieces. Without a `version`, that of all versions."""
        return self._api.download(_at(name, "xes"), version=version, data=data)
