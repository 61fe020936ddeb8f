"""How soon a model that never ends is stopped, and what it takes until then."""

import random
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from testbed.deployment import Deployment, wait_for
from testbed.models import model, net, task

_CAP_BYTES = 1200 * 2**20  # what an engine may allocate beyond what it has at the start
_TEXT = {"text": "string"}
_COUNTING = {"inputs": {"n": "long"}, "starting": {"n": "<n>{/Net/n + 1}</n>"}, "writes": "n"}


def _loop(uri, while_, **options):
    step = task("Step", automated=True, when={"Step": while_}, **options)
    root = net("Net", "start > Step > Step, end", step, inputs=_TEXT, locals={"n": "long=0"})
    return model(root, uri=uri)


MODELS = {
    "loop": _loop("loop", "true()", reads="text", writes="text"),
    "recursion": model(
        net(
            "Net",
            "start > Step > Again > end",
            task("Step", automated=True),
            task("Again", subnet="Net", reads="text"),
            inputs=_TEXT,
        ),
        uri="recursion",
    ),
    "finite": _loop("finite", "/Net/n < 20000", **_COUNTING),
}
RUNS = (
    ("Endless loop", "loop", 0),
    ("Endless loop, 1 MB", "loop", 10**6),
    ("Endless loop, 4.5 MB", "loop", 45 * 10**5),
    ("Endless recursion", "recursion", 0),
    ("Endless recursion, 1 MB", "recursion", 10**6),
    ("A loop of 20,000 rounds", "finite", 0),
)


def _peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def _run(api, uri, size):
    """Until the case has an incident or has ended. Then it is read and cancelled."""
    data = {"text": random.randbytes(size // 2).hex()}
    started = time.monotonic()
    launched = api.post("/cases", json={"specification": uri, "data": data})
    case = launched.raise_for_status().json()["id"]

    def outcome():
        time.sleep(0.2)
        if api.get("/incidents", params={"case": case}).json()["items"]:
            return "an incident"
        return "" if api.get("/cases", params={"state": "open"}).json()["items"] else "its end"

    reached = wait_for(outcome, 600)
    seconds = time.monotonic() - started
    if api.get(f"/cases/{case}").raise_for_status().json()["state"] != "completed":
        api.post(f"/cases/{case}/cancel").raise_for_status()
    return f"{reached} after {seconds:.1f} s"


def _measure_run(uri, size):
    with tempfile.TemporaryDirectory() as folder, Deployment(folder, engines=1) as marina:
        engine, router = (
            psutil.Process(one[0]["pid"]) for one in (marina.engines(), marina.routers())
        )
        for process in (engine, router):
            cap = process.memory_info().data + _CAP_BYTES
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        headers = {"authorization": f"Bearer {marina.add_tenant()['api_key']}"}
        with httpx.Client(base_url=f"{marina.url}/api/v1", headers=headers, timeout=60) as api:
            api.post("/specifications", content=MODELS[uri]).raise_for_status()
            outcome = _run(api, uri, size)
        peaks = f"engine {_peak_megabytes(engine):.0f} MB, router {_peak_megabytes(router):.0f} MB"
        return f"{outcome}; {peaks}"


def measure():
    """Each run has a new deployment, as each row of `large_data` has."""
    return {title: _measure_run(uri, size) for title, uri, size in RUNS}
