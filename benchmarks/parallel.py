"""Codelets on real Ray workers: speed-up on two cores, the pipeline's formula, and throughput."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from marina.client import Client
from testbed import installed, shapes
from testbed.deployment import Deployment
from testbed.shapes import robot

_STAGE_SECONDS = 0.25
_ROWS = 8


@contextmanager
def deployed(cores: int, database: str | None = None, engines: int = 1) -> Iterator[Client]:
    """With a warm worker for each core."""
    with tempfile.TemporaryDirectory() as folder:
        environment = installed.install(folder)
        marina = Deployment(
            folder, "--cores", cores, database=database, engines=engines, environment=environment
        )
        with marina, installed.tenant_of(marina) as client:
            warming = shapes.many("sleep", "warm", attributes={"seconds": "1"})
            seconds_for(client, warming, cores, repeats=1 + cores // 4)
            yield client


def seconds_for(client: Client, document: str, items: int = 0, repeats: int = 1) -> float:
    """From launch to the end of the case, by the engine's clock; the best of the repeats."""
    (uploaded,) = client.specifications.upload(document.encode())
    data = {"items": {"item": list(range(items))}} if items else None
    launches = (client.cases.launch(uploaded.id, data) for _ in range(repeats))
    return min(span(client, [case.id]) for case in launches)


def span(client: Client, cases: list[str]) -> float:
    ended = [client.cases.wait(case, 120) for case in reversed(cases)]
    assert all(case.state == "completed" for case in ended), ended[0].incidents
    return (max(c.ended_at for c in ended) - min(c.started_at for c in ended)).total_seconds()


def cpu_bound(client: Client) -> dict[str, float]:
    def burning(name: str, seconds: float, **options: str) -> object:
        return robot(name, "burn", attributes={"seconds": str(seconds)}, **options)

    branches = shapes.parallel([burning(f"B{n}", 0.5) for n in range(4)], "branches")
    doall = shapes.many("burn", "doall", attributes={"seconds": "0.125"})
    stages = [
        burning("F1", 0.1, reads="before z", writes="z"),
        burning("F2", 0.1, reads="z item", writes="item"),
    ]
    dopipe = shapes.loop(stages, carried={"before": "z"}, attributes='loop="dopipe"', uri="dopipe")
    return {
        "Four CPU-bound branches": seconds_for(client, branches),
        "A DOALL loop of 16 iterations": seconds_for(client, doall, 16),
        "A two-stage DOPIPE loop of 24 iterations": seconds_for(client, dopipe, 24),
    }


def empty_codelets(client: Client, instances: int = 5000) -> dict[str, str]:
    rate = instances / seconds_for(client, shapes.many("empty", "empty"), instances)
    return {f"Empty codelets, {instances:,} instances of one task": f"{rate:,.0f} a second"}


def pipeline(client: Client) -> str:
    waiting = {"attributes": {"seconds": str(_STAGE_SECONDS)}}
    stages = [
        robot("F0", "sleep", reads="item a", writes="a", **waiting),
        robot("F1", "sleep", reads="before z", writes="z", **waiting),
        robot("F2", "sleep", reads="z item", writes="item", **waiting),
    ]
    taken = seconds_for(client, shapes.loop(stages, carried={"before": "z"}), _ROWS, repeats=2)
    formula = _STAGE_SECONDS + _ROWS * _STAGE_SECONDS + _STAGE_SECONDS
    return f"{taken:.2f} s, {taken / formula - 1:.1%} above T0 + N*T1 + T2 = {formula:.2f} s"


def measure() -> dict[str, str]:
    with deployed(1) as client:
        on_one = cpu_bound(client)
    with deployed(2) as client:
        rows = {
            f"{title}, two cores against one": (
                f"{on_one[title] / seconds:.2f} times ({on_one[title]:.2f} s, {seconds:.2f} s)"
            )
            for title, seconds in cpu_bound(client).items()
        }
        rows |= empty_codelets(client)
    with deployed(8) as client:
        rows["The F0, F1, F2 loop with stages that wait, eight logical cores"] = pipeline(client)
    return rows


if __name__ == "__main__":
    for title, result in measure().items():
        print(f"{title}: {result}")
