"""How long soundness checks and the search for partitions take, in CPU time."""

import time
from collections import Counter
from collections.abc import Callable

from marina.analysis.partitions import find_partitions
from marina.analysis.soundness import check
from marina.core.model import Specification
from marina.core.reader import read_specifications
from testbed.analysis_nets import wide
from testbed.corpus import YAWL
from testbed.models import load
from testbed.random_nets import random_model


def _timed(work: Callable[[Specification], object], spec: Specification) -> tuple[object, float]:
    started = time.process_time()
    return work(spec), time.process_time() - started


def _verdict(spec: Specification) -> str:
    return check(spec).verdict.value


def _count(spec: Specification) -> str:
    return f"{len(find_partitions(spec)):,} found"


def _row(size: int) -> Specification:
    row: Specification = load(f"start > {' > '.join(f'T{n}' for n in range(size))} > end")
    return row


def _checked_together(specs: list[Specification]) -> str:
    verdicts, seconds = zip(*(_timed(_verdict, spec) for spec in specs), strict=True)
    quick = sum(v != "undecided" and s < 1 for v, s in zip(verdicts, seconds, strict=True))
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())
    return f"{counts}; {quick / len(specs):.1%} decided within 1 s; slowest {max(seconds):.2f} s"


def measure() -> dict[str, str]:
    single = {
        "Soundness, 30 parallel branches of 3 tasks": (_verdict, wide(30, length=3)),
        "Soundness, 30 branches of an OR-split": (_verdict, wide(30, "or", "or", 3)),
        "Soundness, 30 branches with a wrong join": (_verdict, wide(30, "and", "xor", 3)),
        "Soundness, 300 parallel branches of 3 tasks": (_verdict, wide(300, length=3)),
        "Partitions, 200 tasks in a row": (_count, _row(200)),
        "Partitions, 200 tasks in 66 branches": (_count, wide(66, length=3)),
    }
    rows = {title: "{}, {:.2f} s".format(*_timed(*job)) for title, job in single.items()}
    large = [load(random_model(seed, size=200, without="subnet")) for seed in range(5)]
    slowest = max(_timed(_count, spec)[1] for spec in large)
    rows["Partitions, 5 random nets of 200 tasks"] = f"slowest {slowest:.2f} s"
    medium = [load(random_model(seed, sound=seed % 2, size=30)) for seed in range(40)]
    rows["Soundness, 40 random models of 30 tasks"] = _checked_together(medium)
    files = [path for path in YAWL.glob("specs/*/*.yawl") if path.parent.name != "refused"]
    if files:
        specs = [spec for path in files for spec in read_specifications(path.read_bytes())]
        rows[f"Soundness, {len(specs)} models of the reference corpus"] = _checked_together(specs)
    return rows


if __name__ == "__main__":
    for title, result in measure().items():
        print(f"{title}: {result}")
