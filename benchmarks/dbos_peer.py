"""DBOS on a given PostgreSQL: workflows of ten empty steps.

It finds its best number of threads, and prints that. Then for each line that it reads, it runs
once and prints its steps a second.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from dbos import DBOS

STEPS = 10
THREADS = (1, 2, 4, 8, 16, 32)


@DBOS.step()
def nothing():
    pass


@DBOS.workflow()
def ten_steps():
    for _ in range(STEPS):
        nothing()


def rate(threads, seconds):
    started = monotonic()

    def work(_):
        done = 0
        while monotonic() < started + seconds:
            ten_steps()
            done += STEPS
        return done

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads))) / (monotonic() - started)


def main(database_url, seconds):
    config = {"name": "peer", "system_database_url": database_url, "log_level": "ERROR"}
    DBOS(config=config | {"run_admin_server": False, "enable_otlp": False})
    DBOS.launch()
    rate(2, 1)
    # Several passes, or the machine's fastest moment would choose.
    threads = max(THREADS * 3, key=lambda count: rate(count, seconds / 3))
    print(threads, flush=True)
    for _ in sys.stdin:
        print(rate(threads, seconds), flush=True)
    DBOS.destroy()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
