"""Where an import writes: to the tenant or, in a dry run, to checks that find the same faults."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from time import time
from xml.etree.ElementTree import Element

from marina.core.items import SERVICE, Actor
from marina.core.kernel import Case, apply
from marina.core.model import Specification
from marina.core.reader import check_file, read_specifications
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from marina_router.yawl.exported_cases import ExportedCase, cases_in
from marina_router.yawl_import.connection import Connection, EngineFailure, tree_of

Key = tuple[str, str]  # a specification's identifier or URI, and its version


def key_of(summary: Element) -> Key:
    name = summary.findtext("id") or summary.findtext("uri", "")
    return name, summary.findtext("specversion", "")


class Target:
    def __init__(self, marina: Connection) -> None:
        self._marina = marina
        self._models: dict[Key, Specification] = {}

    def model(self, key: Key) -> Specification:
        if key not in self._models:  # the tenant has it
            named = {"specidentifier": key[0], "specversion": key[1]}
            document = self._marina.text("ib", "getSpecification", **named)
            with _as_failure():
                self._models[key] = read_specifications(document)[0]
        return self._models[key]

    def hold(self) -> None:
        self._marina.text("ia", "holdTenant")

    def skip_case_numbers(self, last: int) -> None:
        self._marina.text("ia", "skipCaseNumbers", lastCaseID=str(last))

    def add_specification(self, key: Key, document: str) -> list[str]:
        """Uploads a specification, and returns its warnings."""
        reply = self._marina.tree("ia", "upload", specXML=document)
        return [one.findtext("message", "") for one in reply.iter("warning")]

    def add_account(self, fields: dict[str, str]) -> None:
        self._marina.text("ia", "createAccount", **fields)

    def add_service(self, service: str) -> None:
        self._marina.text("ia", "newYAWLService", service=service)

    def add_case(self, key: Key, export: str) -> None:
        self._marina.text("ib", "importCases", xml=export)


class DryRunTarget(Target):
    """The target of a dry run, which only checks.

    Marina checks accounts and services; files and cases are checked locally, by the same code.
    """

    def __init__(self, marina: Connection) -> None:
        super().__init__(marina)
        quotas = marina.tree("ia", "getQuotas")[0]
        self._quotas = {one.tag: int(one.text) for one in quotas if one.text}
        self._open_cases = Counter(
            {
                key_of(one): int(one.findtext("openCases", ""))
                for one in quotas.iter("specification")
            }
        )
        self._specifications = len(self._open_cases)
        self._claimed: set[str] = set()

    def hold(self) -> None:
        pass

    def skip_case_numbers(self, last: int) -> None:
        pass

    def add_specification(self, key: Key, document: str) -> list[str]:
        with _as_failure():
            model = check_file(document)[1][0]
        self._check_quota("specifications", self._specifications, "specifications")
        self._models[key] = model
        self._specifications += 1
        return list(model.warnings)

    def add_account(self, fields: dict[str, str]) -> None:
        self._marina.text("ia", "checkAccount", **fields)
        self._claim(f"the name {fields['userID']}")

    def add_service(self, service: str) -> None:
        self._marina.text("ia", "checkYAWLService", service=service)
        (described,) = tree_of(service)
        name, url = described.findtext("servicename"), described.get("id")
        self._claim(f"the name {name}", f"the URL {url}")

    def add_case(self, key: Key, export: str) -> None:
        with _as_failure():
            model, context = self.model(key), StepContext(int(time() * 1000))
            for case in cases_in(export):
                apply(model, Case(), ExportedCase(case).command(model), Actor("", SERVICE), context)
        per_specification = "open cases per specification"
        in_any_version = sum(n for other, n in self._open_cases.items() if other[0] == key[0])
        self._check_quota("casesPerSpecification", in_any_version, per_specification)
        self._check_quota("cases", self._quotas["openCases"], "open cases in all")
        self._open_cases[key] += 1
        self._quotas["openCases"] += 1

    def _check_quota(self, quota: str, used: int, words: str) -> None:
        if used >= (limit := self._quotas[quota]):
            raise EngineFailure(f"This tenant may have at most {limit} {words}.")

    def _claim(self, *unique: str) -> None:
        """Refuses a name or URL that this dry run has already used.

        Marina stores nothing of a dry run, so it cannot see these clashes.
        """
        if taken := self._claimed.intersection(unique):
            raise EngineFailure(f"another account or service has {min(taken)}.")
        self._claimed.update(unique)


@contextlib.contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise EngineFailure(refusal.message) from None
