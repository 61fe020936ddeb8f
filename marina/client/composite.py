"""The few methods that are not one operation as it stands. Each is written once, as `Steps`."""

import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, cast

from marina.client.calls import Call, Steps, in_batches
from marina.schemas import analyses, bulk, cases, leases, specifications
from marina.schemas.errors import Result
from marina.schemas.fields import LONGEST_WAIT_SECONDS, CaseId, Data, File, Values
from marina.schemas.operations import Later, Method, Mode, Out, P, Resource

_STOPPED = ("completed", "cancelled", "deadlocked")


def composite(steps: Callable[Concatenate[Any, P], Steps[Out]]) -> Method[P, Out, Later[Out]]:
    """Makes a method of both clients from a generator that yields calls."""

    @functools.wraps(steps)
    def run(resource: Resource[Any], /, *args: Any, **kwargs: Any) -> Any:
        return resource._connection.run(steps(resource, *args, **kwargs))

    return Method(run)


def _reply(call: Call[Out]) -> Steps[Out]:
    return cast(Out, (yield call))


class Specifications(specifications.Specifications[Mode]):
    @composite
    def schema(
        self, name: str, version: str = "", *, task: str = "", net: str = ""
    ) -> Steps[specifications.Schemas]:
        """Gives the JSON Schemas of a case's input and output, or of a task's."""
        if not task:
            return _reply(Call(Specifications.case_schema, specifications.OfVersion(name, version)))
        asked = specifications.OfTask(name, task, version, net)
        return _reply(Call(Specifications.task_schema, asked))


class Cases(cases.Cases[Mode]):
    @composite
    def wait(self, case: CaseId, timeout_seconds: float = math.inf) -> Steps[cases.Case]:
        """Waits until it is completed, cancelled or deadlocked. Raises TimeoutError."""
        until = time.monotonic() + timeout_seconds
        while True:
            seconds = max(0.0, min(LONGEST_WAIT_SECONDS, until - time.monotonic()))
            found = yield from _reply(Call(Cases.get, cases.CaseRead(case, round(seconds, 3))))
            if found.state in _STOPPED:
                return found
            if time.monotonic() >= until:
                raise TimeoutError(f"Case {case} is still {found.state}.")

    @composite
    def related(self, case: CaseId, limit: int = 10_000) -> Steps[list[cases.RelatedCase]]:
        """Lists the case that launched this one, those that it has launched, and those it met."""
        return (yield from _reply(Call(Cases.find_related, cases.RelatedSearch(case, limit)))).items


class Bulk(bulk.Bulk[Mode]):
    @composite
    def wait(self, job: str, timeout_seconds: float = math.inf) -> Steps[bulk.BulkJob]:
        """Waits for as long as the job runs. Raises TimeoutError."""
        until = time.monotonic() + timeout_seconds
        while True:
            seconds = max(0.0, min(LONGEST_WAIT_SECONDS, until - time.monotonic()))
            found = yield from _reply(Call(Bulk.get, bulk.JobRead(job, round(seconds, 3))))
            if not found.is_active:
                return found
            if time.monotonic() >= until:
                raise TimeoutError(f"Job {job} has handled {found.handled} of {found.total} cases.")


class Leases(leases.Leases[Mode]):
    @composite
    def take(
        self,
        *tasks: str,
        specification: str = "",
        version: str = "",
        limit: int = 1,
        lease_seconds: float = 60,
        wait_seconds: float = 0,
        worker: str | None = None,
    ) -> Steps[list[leases.Lease]]:
        """Starts free items of these tasks, for a limited time. There may be none."""
        poll = leases.Poll(
            [*tasks], specification, version, limit, lease_seconds, wait_seconds, worker
        )
        return (yield from _reply(Call(Leases.poll, poll))).items

    @composite
    def complete_many(self, outputs: Mapping[str, Values]) -> Steps[list[Result]]:
        """Completes each lease with its output."""
        entries = [
            leases.Completion(id, {} if data is None else data) for id, data in outputs.items()
        ]
        return in_batches(Leases.complete_batch, leases.Completions(entries))

    @composite
    def fail_many(
        self, reasons: Mapping[str, str], *, retries: int = 3, backoff_seconds: float = 1
    ) -> Steps[list[Result]]:
        """Fails each lease with its reason."""
        entries = [leases.Failure(*one, retries, backoff_seconds) for one in reasons.items()]
        return in_batches(Leases.fail_batch, leases.Failures(entries))


class Analyses(analyses.Analyses[Mode]):
    @composite
    def judge(
        self, name: str, tasks: Sequence[str], *, version: str = "", net: str = ""
    ) -> Steps[analyses.Judgement]:
        """Tells whether these tasks can run offline together."""
        group = analyses.TaskGroup(name, version, net, ",".join(tasks))
        return _reply(Call(Analyses.judge_group, group))

    @composite
    def plan(
        self, name: str, cores: int, *, version: str = "", costs: File | None = None
    ) -> Steps[Data]:
        """Schedules one case by a file of costs, or else by the durations in recent cases."""
        if costs is None:
            return _reply(Call(Analyses.plan_from_history, analyses.Planning(name, cores, version)))
        asked = analyses.PlanningWithCosts(name, cores, version, costs)
        return _reply(Call(Analyses.plan_with_costs, asked))
