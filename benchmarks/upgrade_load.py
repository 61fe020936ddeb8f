"""Works through an upgrade with the Python client of whichever Marina runs it, and checks all.

It launches cases and does their tasks until a line comes on its standard input. Then it waits for
every case that it has launched, and compares each result with what it must be.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from marina import Client, Worker

_LAUNCHERS, _MOST_OPEN = 4, 2000
_LONGEST_SECONDS = 7200


def main(url, api_key, *tasks):
    client = Client(url, api_key, retry_seconds=_LONGEST_SECONDS)
    worker, stop = Worker(client), threading.Event()
    room, starts, launched = threading.Semaphore(_MOST_OPEN), count(0, 100), {}

    def add_one(job):
        if job.item.task == tasks[-1]:
            room.release()
        return {"count": job.data["count"] + 1}

    def launch():
        while not stop.is_set():
            if room.acquire(timeout=1):
                start = next(starts)
                launched[client.cases.launch("Counting", {"count": start}).id] = start

    for task in tasks:
        worker.task(task)(add_one)
    with worker:
        with ThreadPoolExecutor(_LAUNCHERS) as threads:
            launchers = [threads.submit(launch) for _ in range(_LAUNCHERS)]
            sys.stdin.readline()
            stop.set()
        for launcher in launchers:
            launcher.result()
        for case, start in launched.items():
            output = client.cases.wait(case, timeout_seconds=600).output
            assert output == {"count": start + len(tasks)}, (case, start, output)
    assert {case.id for case in client.cases.search()} == set(launched)
    print(*launched)


if __name__ == "__main__":
    main(*sys.argv[1:])
