"""`marina up` on SQLite, through one failure after another. The tests share one deployment."""

import os
import platform
import re
import signal
import time
from itertools import pairwise
from pathlib import Path

import httpx
import psutil
import pytest

from marina.store.nodes import list_nodes
from testbed.deployment import Deployment, is_gone, wait_for
from testbed.traffic import TASKS, Traffic, YawlConnection, read_database, shares_of

pytestmark = pytest.mark.xdist_group("one machine")


@pytest.fixture(scope="module")
def marina(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("up"), routers="1:2") as marina:
        marina.tenant = marina.add_tenant()
        marina.line = YawlConnection.of(marina.tenant)
        yield marina
        print(marina.log())


@pytest.fixture
def traffic(marina):
    with Traffic(marina.line) as traffic:
        traffic.goes_on()
        yield traffic
        traffic.goes_on()
    traffic.check_against(marina.database_url, marina.tenant)


def pids(members):
    return {member["pid"] for member in members}


def open_cases(marina):
    return {engine["id"]: engine["open_cases"] for engine in marina.engines()}


def known_ports(marina):
    (node,) = read_database(marina.database_url, list_nodes)
    return {*node.ports, *(int(one["address"].split(":")[1]) for one in marina.engines())}


def test_everything_serves_once_the_ports_answer(marina):
    for url in (marina.url, marina.admin_url):
        assert httpx.get(f"{url}/healthz", trust_env=False).status_code == 200
    assert [engine["state"] for engine in marina.engines()] == ["serving"] * 2
    assert pids(marina.engines() + marina.routers()) < {one.pid for one in marina.family()}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these arenas")
def test_no_thread_of_an_engine_or_router_keeps_memory_in_an_arena_of_its_own(marina, traffic):
    def arenas(pid):
        """Each begins at a multiple of 64 MB, and its unused rest is mapped without access."""
        maps = re.findall(r"(?m)^(\w+)-(\w+) (\S+)", Path(f"/proc/{pid}/maps").read_text())
        return [
            start
            for (start, _, _), (_, end, access) in pairwise(maps)
            if (int(start, 16) % 2**26, int(end, 16) - int(start, 16), access) == (0, 2**26, "---p")
        ]

    assert not any(map(arenas, pids(marina.engines() + marina.routers())))


def test_load_adds_a_router_that_takes_its_share_and_quiet_removes_it(marina):
    with Traffic(marina.line, callers=24, pause=0) as traffic:
        wait_for(lambda: traffic.failures or len(marina.routers("serving")) == 2)
        wait_for(lambda: traffic.failures or min(shares_of(marina)) > 0.35)
        processes = [psutil.Process(pid) for pid in pids(marina.routers())]
    with Traffic(marina.line, callers=2, pause=1) as trickle:
        wait_for(lambda: trickle.failures or len(marina.routers()) == 1)
    assert traffic.failures == trickle.failures == []
    wait_for(lambda: sum(map(is_gone, processes)) == 1)


def test_a_tenant_cannot_have_marina_call_any_of_its_own_ports(marina):
    sockets = [one for process in marina.family() for one in process.net_connections("tcp")]
    ports = {one.laddr.port for one in sockets if one.status == "LISTEN"}
    assert len(ports) > 6  # the two doors, the engines, and those of Ray
    key = {"Authorization": f"Bearer {marina.tenant['api_key']}"}
    wait_for(lambda: ports <= known_ports(marina))
    time.sleep(2)  # routers read them every second
    with httpx.Client(base_url=marina.url, headers=key, trust_env=False, timeout=60) as tenant:
        for port in ports:
            reply = tenant.post("/api/v1/webhooks", json={"url": f"http://127.0.0.1:{port}/"})
            assert "one of Marina's own" in reply.text


def test_a_killed_engine_fails_no_call_even_while_management_is_frozen(marina, traffic):
    killed = marina.engines()[0]
    (management,) = marina.find("management_process")
    management.suspend()
    os.kill(killed["pid"], signal.SIGKILL)
    traffic.goes_on()
    if not is_gone(management):  # as it is if it froze while writing
        management.kill()
    wait_for(lambda: [one for one in marina.find("management_process") if one != management])
    wait_for(lambda: marina.engines()[0]["epoch"] > killed["epoch"])
    wait_for(lambda: "crashed" in marina.event_kinds(f"engine/{killed['id']}"))
    wait_for(lambda: "crashed" in marina.event_kinds(f"node/{killed['node']}"))  # management


@pytest.mark.skipif(not Path("/proc/locks").exists(), reason="needs Linux")
def test_an_engine_that_freezes_while_it_writes_is_killed(marina, traffic):
    engine = psutil.Process(marina.engines()[0]["pid"])

    def froze_with_the_lock():
        for _ in range(200):
            if holds_lock():
                engine.suspend()
                wait_for(lambda: engine.status() == psutil.STATUS_STOPPED)
                if holds_lock():
                    return True
                engine.resume()

    def holds_lock():
        locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        return any(lock[1] == "FLOCK" and lock[4] == str(engine.pid) for lock in locks)

    wait_for(froze_with_the_lock)
    wait_for(lambda: is_gone(engine))


def test_a_drained_engine_hands_over_its_cases_and_a_new_one_gets_its_share(marina, traffic):
    parked = marina.line.park(800)
    drained = marina.engines()[0]
    marina.admin("DELETE", f"/engines/{drained['id']}")
    wait_for(lambda: len(marina.engines()) == 1)
    wait_for(lambda: not psutil.pid_exists(drained["pid"]))
    marina.admin("POST", "/engines")
    wait_for(lambda: len(counts := open_cases(marina).values()) == 2 and min(counts) > 300)
    for case in parked[::20]:
        marina.line.finish(case, TASKS[0])


def test_pinning_a_tenant_moves_its_cases_there_and_all_others_away(marina, traffic):
    line = YawlConnection.of(marina.add_tenant("tiel"))
    parked = line.park(104)
    own = marina.admin("POST", "/engines")["id"]
    wait_for(lambda: open_cases(marina)[own] > 110)
    marina.admin("PATCH", "/tenants/tiel", json={"engines": [own]})
    wait_for(lambda: open_cases(marina)[own] == len(parked))
    for task in TASKS:
        line.finish(parked[0], task)
    wait_for(lambda: open_cases(marina)[own] == len(parked) - 1)


def test_rays_agent_starts_again_and_the_engines_stay(marina, traffic):
    before = pids(marina.engines())
    (agent,) = marina.find("RuntimeEnvAgent")
    agent.kill()
    wait_for(lambda: set(marina.find("RuntimeEnvAgent")) - {agent})
    assert pids(marina.engines()) == before


@pytest.mark.parametrize("part", ["gcs_server", "raylet"])
def test_engines_serve_without_ray_until_a_new_ray_takes_them_over(marina, traffic, part):
    before = pids(marina.engines())
    (former,) = marina.find("ray_process")
    marina.find(part)[0].kill()
    wait_for(lambda: len(marina.find("ray_process")) == 2)
    assert not any(is_gone(psutil.Process(pid)) for pid in before)
    wait_for(lambda: is_gone(former))
    wait_for(lambda: not before & pids(marina.engines()))


def test_a_killed_router_is_back_before_a_new_caller_gives_up(marina):
    for pid in pids(marina.routers("serving")):  # one that load has just added has no process
        router = psutil.Process(pid)
        router.kill()
        wait_for(lambda router=router: is_gone(router))
    assert marina.line.another().launch()


def test_after_killing_everything_each_acknowledged_command_is_there_once(marina):
    engines = list(open_cases(marina))
    with Traffic(marina.line, callers=16, pause=0) as traffic:
        traffic.goes_on(50)
        marina.kill()
    marina.start()
    traffic.check_against(marina.database_url, marina.tenant)
    assert list(open_cases(marina)) == engines
    with Traffic(marina.line) as traffic:
        traffic.goes_on()


def test_the_log_holds_no_secret(marina):
    secrets = (marina.admin_token, marina.line.handle, marina.environment["MARINA_KEY"])
    secrets += (marina.tenant["api_key"], marina.tenant["yawl_password"])
    assert "engine 1 has ended, and starts again" in marina.messages()
    assert not any(secret in marina.log() + marina.output() for secret in secrets)


def test_no_process_outlives_a_killed_supervisor(marina):
    family = marina.family()
    marina.process.kill()
    wait_for(lambda: all(map(is_gone, family)))
