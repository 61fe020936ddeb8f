"""Operations on cases."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from marina.client.calls import LONGEST_WAIT_SECONDS, Call, path
from marina.client.connections import Resource
from marina.client.records import (
    Case,
    CaseSummary,
    Data,
    Event,
    NewCase,
    RelatedCase,
    Result,
    Values,
)

CaseId = str | int

_STOPPED = ("completed", "cancelled", "deadlocked")


class Cases(Resource):
    def launch(
        self,
        specification: str,
        data: Values = None,
        *,
        version: str = "",
        reference: str = "",
        start_at: datetime | None = None,
        wait_seconds: float = 0,
        idempotency_key: str | None = None,
    ) -> Case:
        """With `wait_seconds`, 60 at most, it returns when the case has stopped or that is over.

        Your own `idempotency_key` makes it safe for your program to repeat the call, for 24 hours.
        """
        body = {
            "specification": specification,
            "version": version,
            "data": {} if data is None else data,
            "reference": reference,
            "start_at": start_at,
            "wait_seconds": wait_seconds,
        }
        return self._api.send(
            Call(
                "POST",
                "/cases",
                Case,
                body,
                idempotency_key=idempotency_key,
                wait_seconds=wait_seconds,
            )
        )

    def launch_many(
        self, specification: str, cases: Iterable[NewCase], *, version: str = ""
    ) -> list[Result]:
        """Each is launched or refused by itself."""
        of = {"specification": specification, "version": version}
        return self._api.each("/cases/batch/launch", "cases", cases, of)

    def check(
        self, specification: str, cases: Iterable[NewCase], *, version: str = ""
    ) -> list[Result]:
        """Which launches would be refused for their data. None is made."""
        of = {"specification": specification, "version": version}
        return self._api.each("/cases/batch/check", "cases", cases, of)

    def search(
        self,
        specification: str = "",
        *,
        version: str = "",
        state: str | Sequence[str] = (),
        reference: str = "",
        started_from: datetime | None = None,
        started_before: datetime | None = None,
        ended_from: datetime | None = None,
        ended_before: datetime | None = None,
    ) -> Iterator[CaseSummary]:
        """Newest first. The state `open` stands for all but completed and cancelled."""
        return self._api.pages(
            "/cases",
            CaseSummary,
            specification=specification,
            version=version,
            state=state,
            reference=reference,
            started_from=started_from,
            started_before=started_before,
            ended_from=ended_from,
            ended_before=ended_before,
        )

    def get(self, case: CaseId) -> Case:
        return self._api.get(path("cases", case), Case)

    def wait(self, case: CaseId, timeout_seconds: float = math.inf) -> Case:
        """Until it is completed, cancelled or deadlocked. Raises TimeoutError."""
        until = time.monotonic() + timeout_seconds
        while True:
            seconds = max(0.0, min(LONGEST_WAIT_SECONDS, until - time.monotonic()))
            query = {"wait_seconds": round(seconds, 3)}
            call = Call("GET", path("cases", case), Case, query=query, wait_seconds=seconds)
            if (found := self._api.send(call)).state in _STOPPED:
                return found
            if time.monotonic() >= until:
                raise TimeoutError(f"Case {case} is still {found.state}.")

    def data(self, net: CaseId) -> Data:
        """`net` is a case, such as 7, or one of its subnets, such as "7.1"."""
        return self._api.get(path("cases", net, "data"), dict[str, Data])["data"]

    def correct(self, net: CaseId, data: Values) -> Data:
        """Overwrites these variables, and gives all."""
        call = Call("PATCH", path("cases", net, "data"), dict[str, Data], {"data": data})
        return self._api.send(call)["data"]

    def history(self, case: CaseId) -> Iterator[Event]:
        return self._api.pages(path("cases", case, "history"), Event)

    def related(self, case: CaseId, limit: int = 10_000) -> list[RelatedCase]:
        """The case that launched this one, those that it has launched, and those it has met."""
        return self._api.listed(path("cases", case, "related"), RelatedCase, limit=limit)

    def xes(self, case: CaseId, *, data: bool = True) -> Iterator[bytes]:
        """Its event log, in pieces."""
        return self._api.download(path("cases", case, "xes"), data=data)

    def suspend(self, case: CaseId) -> CaseSummary:
        return self._api.post(path("cases", case, "suspend"), CaseSummary)

    def resume(self, case: CaseId) -> CaseSummary:
        return self._api.post(path("cases", case, "resume"), CaseSummary)

    def cancel(self, case: CaseId) -> CaseSummary:
        return self._api.post(path("cases", case, "cancel"), CaseSummary)

    def suspend_many(self, cases: Iterable[CaseId]) -> list[Result]:
        return self._each("suspend", cases)

    def resume_many(self, cases: Iterable[CaseId]) -> list[Result]:
        return self._each("resume", cases)

    def cancel_many(self, cases: Iterable[CaseId]) -> list[Result]:
        return self._each("cancel", cases)

    def _each(self, action: str, cases: Iterable[CaseId]) -> list[Result]:
        if isinstance(cases, str):  # "12" would be the cases 1 and 2
            raise TypeError(f"{action}_many takes a list of ids.")
        return self._api.each(f"/cases/batch/{action}", "ids", map(str, cases))
