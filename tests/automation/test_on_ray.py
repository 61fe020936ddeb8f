"""One real deployment, with installed codelets and a pool."""

import os
import signal

import psutil
import pytest

from testbed import installed
from testbed.corpus import ROOT
from testbed.deployment import Deployment, is_gone, wait_for
from testbed.shapes import many, single


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codelets")
    environment = installed.install(folder)
    with Deployment(folder, "--pool", "archive", engines=1, environment=environment) as running:
        yield running


@pytest.fixture(scope="module")
def client(deployment):
    with installed.tenant_of(deployment) as connected:
        yield connected


def launch(client, document, data=None):
    (uploaded,) = client.specifications.upload(document.encode())
    return client.cases.launch(uploaded.id, data).id


def stopped(client, case):
    return wait_for(
        lambda: (one := client.cases.get(case)) and (one.ended_at or one.incidents) and one
    )


def example(client, name, **data):
    client.specifications.upload((ROOT / "examples" / f"{name}.yawl").read_bytes())
    return client.cases.launch(name, data).id


def test_workers_run_below_the_engines(deployment, client):
    worker = stopped(client, launch(client, single("niceness", uri="nice"))).data["x"]
    (engine,) = deployment.engines("serving")
    assert worker > psutil.Process(engine["pid"]).nice() or worker == 19


def test_a_codelet_that_takes_too_long_is_stopped_and_one_that_kills_its_worker_is_retried(client):
    attributes = {"seconds": "600", "timeout": "0.2", "retries": "0"}
    slow = launch(client, single("sleep", uri="slow", attributes=attributes))
    crashing = launch(client, single("crash_once", uri="crash", attributes={"backoff": "0.01"}))
    assert "did not end within 0.2 s" in stopped(client, slow).incidents[0].message
    assert stopped(client, crashing).data["x"] == 2


def test_cancelling_a_case_ends_the_process_of_its_codelet(client, tmp_path):
    attributes = {"seconds": "600", "trace": str(tmp_path / "pid")}
    case = launch(client, single("sleep", uri="endless", attributes=attributes))
    trace = tmp_path / "pid.1"
    worker = psutil.Process(int(wait_for(lambda: trace.exists() and trace.read_text())))
    client.cases.cancel(case)
    wait_for(lambda: is_gone(worker))


def test_many_instances_keep_their_order(client):
    items = {"item": list(range(500))}
    case = launch(client, many("empty", uri="many"), {"items": items})
    assert stopped(client, case).data["results"] == items


def test_the_examples_give_what_their_pages_say(client):
    client.specifications.upload((ROOT / "examples" / "pricing.yawl").read_bytes())
    child = stopped(client, example(client, "chained", quantity=3)).output["case"]
    assert stopped(client, child).output == {"price": 36}
    assert stopped(client, example(client, "nested", quantity=3)).output == {"total": 41}
    peers = example(client, "peers", text="Marina")
    assert stopped(client, peers).output == {"receipt": "filed 6 letters"}
    first = example(client, "meeting", key="house", offer=1)
    client.cases.launch("meeting", {"key": "house", "offer": 2})
    assert stopped(client, first).output == {"met": True, "theirs": 2}
    rows = [{"x": 10, "a": j, "w": j} for j in (1, 2, 3)]
    outcomes = stopped(client, example(client, "loop", rows={"row": rows})).output["outcomes"]
    assert outcomes["outcome"] == [{"o": 10 - j, "y": 5**j * j} for j in (1, 2, 3)]


def test_a_codelet_runs_again_when_its_engine_is_killed(deployment, client, tmp_path):
    trace = tmp_path / "started"
    case = launch(client, single("sleep_once", uri="once", attributes={"trace": str(trace)}))
    wait_for(trace.exists)
    (engine,) = deployment.engines("serving")
    os.kill(engine["pid"], signal.SIGKILL)
    assert stopped(client, case).data["x"] == 1
