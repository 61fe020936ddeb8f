"""How long failures, drains and scaling hold callers up. `python -m benchmarks.failover [PART…]`

The parts are `sqlite`, `postgresql` and `cluster`. The last needs root, iproute2 and HAProxy.
"""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time

from testbed.cluster import Cluster, can_make_namespaces
from testbed.databases import PostgresqlServer
from testbed.deployment import Deployment, wait_for
from testbed.traffic import Traffic, YawlConnection, shares_of

CALLERS = 32
PARKED = 10_000  # on the engine that is drained
_figures = {}


def show(what, seconds):
    _figures[what] = f"{seconds:.1f} s"
    print(f"{what:<52}{seconds:6.1f} s", flush=True)


def timed(what, condition):
    started = time.monotonic()
    wait_for(condition)
    show(what, time.monotonic() - started)


def longest_pause(what, traffic, fault):
    time.sleep(5)  # for the spare actor that the last fault used up
    traffic.take_longest_pause()
    fault()
    time.sleep(1)
    traffic.goes_on()
    show(f"Longest call when {what}", traffic.take_longest_pause())


def scaling(operator, traffic):
    timed("Load adds a router", lambda: len(operator.routers("serving")) == 2)
    timed("It takes a fair share", lambda: min(shares_of(operator)) > 0.4)
    traffic.goes_on()


def draining(marina, line, traffic):
    line.park(2 * PARKED, CALLERS)
    drained = marina.engines()[0]
    traffic.take_longest_pause()
    marina.admin("DELETE", f"/engines/{drained['id']}")
    timed(f"Drain of about {PARKED:,} open cases", lambda: len(marina.engines()) == 1)
    traffic.goes_on()
    show("Longest call during the drain", traffic.take_longest_pause())


def until_taken_over(operator, fault):
    """Engines serve on without Ray, so the pause comes when new ones take their place."""

    def replace():
        before = {engine["pid"] for engine in operator.engines()}
        fault()
        wait_for(lambda: not before & {engine["pid"] for engine in operator.engines()})

    return replace


@contextlib.contextmanager
def one_machine(database, routers):
    """Under load. Last of all an engine is killed, and one is drained."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        with Deployment(folder, database=database, routers=routers) as marina:
            show("marina up serves", time.monotonic() - started)
            line = YawlConnection.of(marina.add_tenant())
            with Traffic(line, CALLERS, pause=0) as traffic:
                yield marina, traffic
                longest_pause("an engine is killed", traffic, signal_engine(marina, signal.SIGKILL))
                draining(marina, line, traffic)


def signal_engine(marina, number):
    return lambda: os.kill(marina.engines()[0]["pid"], number)


def sqlite():
    with one_machine(None, "1:1"):
        pass


def postgresql():
    with PostgresqlServer() as server, one_machine(server.new_database(), "1:2") as (marina, load):

        def restart_database():
            server.stop()
            server.start()

        scaling(marina, load)
        longest_pause("an engine freezes", load, signal_engine(marina, signal.SIGSTOP))
        longest_pause("PostgreSQL restarts", load, restart_database)
        (head,) = marina.find("gcs_server")
        longest_pause("Ray's head is killed", load, until_taken_over(marina, head.kill))


def cluster():
    with Cluster(MARINA_ENGINES="1", MARINA_ROUTERS="1:2") as nodes:
        nodes.start("head", "management")
        nodes.start("engine-1", "engine-2", "router-1")
        nodes.until_serving(engines=2, routers=1)

        def replace_head():
            nodes.nodes["head"].kill()
            nodes.start("head")

        def lose_node():
            wait_for(lambda: len({engine["node"] for engine in nodes.engines()}) == 2)
            nodes.set_cable("engine-2", "down")
            nodes.nodes["engine-2"].kill()

        with Traffic(YawlConnection.of(nodes.add_tenant(), nodes.tls), CALLERS, pause=0) as traffic:
            scaling(nodes, traffic)
            longest_pause("Ray's head is replaced", traffic, until_taken_over(nodes, replace_head))
            longest_pause("a node is lost", traffic, lose_node)


PARTS = {"SQLite": sqlite, "PostgreSQL": postgresql, "cluster": cluster}


def measure(parts=()) -> dict[str, str]:
    has_cluster = shutil.which("haproxy") and can_make_namespaces()
    rows = {}
    for name, part in PARTS.items():
        if name.lower() in parts or (not parts and (part is not cluster or has_cluster)):
            print(f"{name}, with {CALLERS} callers:")
            _figures.clear()
            part()
            rows |= {f"{what} ({name})": figure for what, figure in _figures.items()}
    return rows


if __name__ == "__main__":
    measure(sys.argv[1:])
