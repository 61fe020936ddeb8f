"""Launches one case per row, however often it is run.

Marina is the only record of what has been launched. Each row has a reference, its own or a digest
of its data, and the n-th row with a reference is launched if fewer than n cases have it. A launch
that an interrupted run left under way is not yet found by that, so its idempotency key is made
from the same two things.
"""

import hashlib
import itertools
import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from marina.cli.case_data.rows import Row
from marina.cli.output import Progress
from marina.client import Client, MarinaError, NewCase, Specification
from marina.core.refusals import Fault

_EXACT = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_CHECKED_AT_ONCE = 250
_FEW_ROWS = 100  # a shorter file's cases get their numbers in its order
_THREADS = 32  # launches that are under way together share a commit
_LISTED_PER_LOOKUP = 100  # listing this many cases costs as much as one search by reference


@dataclass(slots=True)
class Launch:
    row: Row
    digest: str
    reference: str
    occurrence: int  # how many rows before it have the same reference
    case: str = ""
    is_new: bool = False


def _normalized(value: object) -> object:
    """Normalises a row's data for its digest.

    Saving a file again may change 12.50 to 12.5, a space, or the encoding of an accent.
    """
    if isinstance(value, dict):
        return {name: _normalized(part) for name, part in value.items()}
    if isinstance(value, list):
        return [_normalized(part) for part in value]
    if isinstance(value, Decimal):
        return str(_EXACT.normalize(value))
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFC", value).split())
    return value


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def name_rows(rows: Sequence[Row], batch: str) -> tuple[list[Launch], list[Fault]]:
    launches, faults = [], []
    seen: Counter[str] = Counter()
    firsts: dict[str, Launch] = {}
    for row in rows:
        digest = _digest(_normalized(row.data))
        own = str(_normalized(row.reference))
        reference = (f"{batch}/" if batch else "") + (own or f"row-{digest}")
        launches.append(launch := Launch(row, digest, reference, seen[reference]))
        seen[reference] += 1
        if (first := firsts.setdefault(reference, launch)).digest != digest:
            problem = f'Line {first.row.line} has the reference "{row.reference}" too'
            faults.append(Fault(f"{problem}, with other data.", line=row.line))
    return launches, faults


class Launcher:
    def __init__(self, client: Client, specification: Specification, advance: Progress) -> None:
        self._cases, self._specification, self._advance = client.cases, specification, advance

    def check(self, launches: Sequence[Launch]) -> Iterator[Fault]:
        of = self._specification
        for start in range(0, len(launches), _CHECKED_AT_ONCE):
            self._advance(start, len(launches), "Checking")
            some = launches[start : start + _CHECKED_AT_ONCE]
            cases = (NewCase(one.row.data, one.reference) for one in some)
            results = self._cases.check(of.id, cases, version=of.version)
            for launch, result in zip(some, results, strict=True):
                if (error := result.error) and error.kind in ("unavailable", "rate"):
                    raise error
                if error:
                    told = [(one.detail, one.field) for one in error.errors] or [(error.detail, "")]
                    yield from (Fault(detail, field, launch.row.line) for detail, field in told)

    def recognise(self, launches: Sequence[Launch]) -> None:
        """Fills in the case of each that an earlier run has launched, with whichever version."""
        known = self._cases_by_reference({launch.reference for launch in launches})
        for cases in known.values():
            cases.sort(key=int)
        for launch in launches:
            if launch.occurrence < len(cases := known[launch.reference]):
                launch.case = cases[launch.occurrence]

    def _cases_by_reference(self, references: Collection[str]) -> dict[str, list[str]]:
        self._advance(0, None, "Looking for earlier launches")
        known: dict[str, list[str]] = defaultdict(list)
        everything = self._cases.search(self._specification.id)
        for case in itertools.islice(everything, _LISTED_PER_LOOKUP * len(references)):
            if case.reference in references:
                known[case.reference].append(case.id)
        if next(everything, None):
            for done, reference in enumerate(references):
                self._advance(done, len(references), "Looking for earlier launches")
                found = self._cases.search(self._specification.id, reference=reference)
                known[reference] = [case.id for case in found]
        return known

    def launch(self, launches: Sequence[Launch]) -> tuple[Launch, MarinaError] | None:
        """Launches the rows. Stops at the first that is refused, and returns it with its error."""
        refused: list[tuple[Launch, MarinaError]] = []

        def attempt(launch: Launch) -> None:
            try:
                if not refused:
                    launch.case, launch.is_new = self._launch(launch), True
            except MarinaError as error:
                refused.append((launch, error))

        threads = ThreadPoolExecutor(1 if len(launches) < _FEW_ROWS else _THREADS)
        try:
            for done, _ in enumerate(threads.map(attempt, launches), 1):
                self._advance(done, len(launches), "Launching")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        return refused[0] if refused else None

    def _launch(self, launch: Launch) -> str:
        of = self._specification
        # With the time of the upload, a refusal by an earlier model is not given again.
        named = [of.id, of.version, str(of.uploaded_at), launch.reference, launch.occurrence]
        return self._cases.launch(
            of.id,
            launch.row.data,
            version=of.version,
            reference=launch.reference,
            idempotency_key=f"row-{_digest(named)}",
        ).id
