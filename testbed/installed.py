"""Codelets as an operator would install them, for tests and benchmarks on real Ray."""

import os
import signal
import time
from pathlib import Path

from testbed.corpus import ROOT


def empty(call):
    return call.inputs


def burn(call):
    until = time.process_time() + float(call.attributes["seconds"])
    while time.process_time() < until:
        sum(range(1000))
    return call.inputs


def sleep(call):
    if trace := call.attributes.get("trace"):
        Path(f"{trace}.{call.attempt}").write_text(str(os.getpid()))
    time.sleep(float(call.attributes["seconds"]))
    return call.inputs


def niceness(call):
    return {"x": os.nice(0)}


def crash_once(call):
    if call.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"x": call.attempt}


def sleep_once(call):
    trace = Path(call.attributes["trace"])
    if not trace.exists():
        trace.touch()
        time.sleep(600)
    return {"x": 1}


NAMES = [one.__name__ for one in (empty, burn, sleep, niceness, crash_once, sleep_once)]


def install(folder):
    """Gives the environment in which Python finds them."""
    metadata = Path(folder) / "site" / "test_codelets-1.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: test-codelets\nVersion: 1\n")
    lines = (f"{name} = {__name__}:{name}" for name in NAMES)
    (metadata / "entry_points.txt").write_text("\n".join(["[marina.codelets]", *lines]))
    return {"PYTHONPATH": f"{metadata.parent}{os.pathsep}{ROOT}"}


def tenant_of(deployment):
    """A client of a new tenant that may use them all."""
    from marina.client import Client

    wish = {"name": "ede", "codelets": NAMES, "pools": ["archive"]}
    added = deployment.admin("POST", "/tenants", json=wish)
    return Client(deployment.url, added["api_key"])
