"""Upgrades a deployment of an earlier Marina under load, as the guide says, and times it.

One tenant has very many cases. Another works all the while with the earlier Marina's client, and
its webhook is down until the upgrade. Every case must end with the right result, and be announced.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import uvloop

from benchmarks.filling import copy_case
from benchmarks.report import DATABASES
from marina import Client
from marina.store.connect import open_database
from testbed.databases import PostgresqlServer, free_port
from testbed.deployment import Deployment, wait_for
from testbed.models import model, net, task, timer

_TASKS = [f"Step{number}" for number in range(8)]
_ENGINES, _LOAD_SECONDS, _LONGEST_SECONDS = 2, 8, 7200
_OWN_CODE_ONLY = {"PYTHONSAFEPATH": "1", "PYTHONPATH": ""}


def _counting():
    """Workers add one in each task, while a timer and a codelet are under way beside them."""
    steps = [task(name, reads="count", writes="count") for name in _TASKS]
    steps[-1].join = "and"
    pause = task("Pause", codelet="Wait", attributes={"seconds": "1"})
    term = task("Term", automated=True, timer=timer("PT2S"))
    flows = f"start > {' > '.join(_TASKS)} > end; Step0 > Pause > Term > {_TASKS[-1]}"
    count = {"count": "long"}
    return model(net("Counting", flows, *steps, pause, term, inputs=count, outputs=count))


def _post(marina, tenant, path, **options):
    """Calls with bare HTTP, since today's client may ask for more than that server has."""
    headers = {"Authorization": f"Bearer {tenant['api_key']}"}
    url = f"{marina.url}/api/v1{path}"
    return httpx.post(url, headers=headers, trust_env=False, **options).raise_for_status().json()


def _fill(marina, tenant, size):
    """Gives it that many cases, of which nine in ten have ended."""
    _post(marina, tenant, "/specifications", content=_counting())
    launch = {"specification": "Counting", "data": {"count": 1}, "reference": "Jansen"}
    ended, running = (_post(marina, tenant, "/cases", json=launch)["id"] for _ in range(2))
    for name in _TASKS:
        time.sleep(4 if name == _TASKS[-1] else 0)  # for the timer and the codelet
        _post(marina, tenant, f"/items/{ended}:{name}/complete", json={"data": {"count": 2}})
    marina.stop()

    async def copy():
        database = open_database(marina.database_url)
        for number, copies in ((ended, size - size // 10), (running, size // 10)):
            await database.write(copy_case, tenant["name"], number, copies - 1, _ENGINES)
        await database.close()

    uvloop.run(copy())
    marina.start()


@contextlib.contextmanager
def _receiving(port):
    """Yields the cases whose end has been announced."""
    ended = set()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["content-length"])))
            ended.add(event["data"]["case"])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield ended
        finally:
            server.shutdown()


def _upgrade(marina):
    """Gives the moment at which the earlier Marina was told to stop."""
    stopped = time.monotonic()
    assert marina.stop() == 0
    marina.command[0] = sys.executable
    marina.spawn()
    wait_for(lambda: "Marina is up" in marina.output() or marina.process.poll(), _LONGEST_SECONDS)
    marina.until_up()
    return stopped


def _first_search(marina, tenant):
    """Gives the moment at which the search index is complete."""
    with Client(marina.url, tenant["api_key"], retry_seconds=_LONGEST_SECONDS) as client:
        assert next(client.cases.search(q="jans")).reference == "Jansen"
    return time.monotonic()


def measure(python, server, size):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        database = server and server.new_database()
        marina = Deployment(folder, database=database, engines=_ENGINES, environment=_OWN_CODE_ONLY)
        marina.command[0] = python
        stack.enter_context(marina)
        large, busy, port = marina.add_tenant("large"), marina.add_tenant("busy"), free_port()
        _fill(marina, large, size)
        _post(marina, busy, "/specifications", content=_counting())
        webhook = {"url": f"http://127.0.0.1:{port}/", "events": ["case.completed"]}
        _post(marina, busy, "/webhooks", json=webhook)
        script = Path(__file__).with_name("upgrade_load.py")
        load = subprocess.Popen(
            [python, script, marina.url, busy["api_key"], *_TASKS],
            env=os.environ | _OWN_CODE_ONLY,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.callback(load.kill)
        time.sleep(_LOAD_SECONDS)
        stopped = _upgrade(marina)
        print(f"  Serves again after {time.monotonic() - stopped:.0f} s")
        found = stack.enter_context(ThreadPoolExecutor()).submit(_first_search, marina, large)
        announced = stack.enter_context(_receiving(port))
        time.sleep(_LOAD_SECONDS)
        launched = set(load.communicate("\n")[0].split())
        assert load.returncode == 0 and launched, "the load has failed"
        wait_for(lambda: announced == launched, 600)
        print(f"  {len(launched):,} cases of the earlier client ended right, and were announced")
        print(f"  Finds by words after {found.result() - stopped:.0f} s")
        for line in marina.log().splitlines():
            if "upgrad" in line or '"level": "error"' in line:
                logged = json.loads(line)
                print(f"  {logged['time']} {logged['message']}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.upgrade", description=__doc__)
    parser.add_argument("python", help="the interpreter for which the earlier Marina is installed")
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    given = parser.parse_args()
    with PostgresqlServer() as postgresql:
        for name, server in zip(DATABASES, (postgresql, None), strict=True):
            if given.database in (None, name):
                print(f"{name}, {given.cases:,} cases")
                measure(given.python, server, given.cases)


if __name__ == "__main__":
    main()
