"""How long it takes to read 1,000 tasks in each notation, in CPU time."""

import time
from collections.abc import Callable

from marina.core.notations.files import check_model, read_model
from testbed.bpmn import definitions, path, process, tasks


def _files(size: int) -> dict[str, str]:
    names = [f"T{n}" for n in range(size)]
    text = "model: row\ninput: {cost: decimal}\ntasks:\n" + "".join(
        f"  {name}: {{role: Clerk, reads: [cost], writes: [cost]}}\n" for name in names
    )
    row = " ".join(names)
    bpmn = definitions(process(tasks(row) + path(f"start {row} end")))
    return {"text": text, "BPMN": bpmn, "YAWL": read_model(text).yawl}


def _seconds(read: Callable[[str], object], document: str) -> float:
    def once() -> float:
        started = time.process_time()
        read(document)
        return time.process_time() - started

    return min(once() for _ in range(3))


def measure() -> dict[str, str]:
    return {
        f"Reading 1,000 tasks as {notation}": (
            f"{_seconds(read_model, document):.2f} s;"
            f" with an upload's checks {_seconds(check_model, document):.2f} s"
        )
        for notation, document in _files(1000).items()
    }


if __name__ == "__main__":
    for title, result in measure().items():
        print(f"{title}: {result}")
