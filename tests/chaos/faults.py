"""The faults. Each does its harm, undoes what Marina cannot, and says whether it found a target."""

import contextlib
import functools
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import httpx
import psutil

from marina.store.postgresql import COMMIT_SECONDS
from testbed.deployment import is_gone
from tests.chaos.environment import DISK_BYTES, run
from tests.chaos.proxy import Trigger, commit_reply, commit_request, reply_with

POSTGRESQL, ROOT = "PostgreSQL", "root, iproute2 and nftables"
_TRAP_SECONDS = 5
_REPLACEMENT_SECONDS = 120


@dataclass(frozen=True)
class Fault:
    inject: Callable
    weight: int
    needs: str = ""


_DATABASE_AWAY = "marina: The database is not available"


def _a_while(random):
    """Mostly short, and now and then longer than any lease."""
    return random.uniform(*random.choices([(0.1, 2), (2, 7)], [4, 1])[0])


def _one(stage, random, role):
    found = [process for process in stage.processes(role) if not is_gone(process)]
    if not found:
        raise psutil.NoSuchProcess(0)
    return random.choice(found)


@contextlib.contextmanager
def _among(things, thing):
    things.append(thing)
    try:
        yield
    finally:
        things.remove(thing)


@contextlib.contextmanager
def _frozen(process):
    process.suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def kill(role, stage, random):
    _one(stage, random, role).kill()
    return True


def freeze(role, stage, random):
    with _frozen(_one(stage, random, role)):
        time.sleep(_a_while(random))
    return True


def freeze_until_replaced(stage, random):
    engine, until = _one(stage, random, "engine"), time.monotonic() + 60
    with _frozen(engine):
        while time.monotonic() < until and not is_gone(engine):
            pids = {one.pid for one in stage.engines()}
            if pids and engine.pid not in pids:
                break
            time.sleep(0.5)
        time.sleep(random.uniform(0, 3))
    return True


def kill_everything(stage, random):
    with stage.fleet_turn:
        stage.marina.kill()
        with stage.database_turn:  # it refuses to start without one
            _start_again(stage.marina)
    return True


def _start_again(marina, attempts=5):
    """A start that loses a reply of the database exits, and a service manager would repeat it."""
    for left in reversed(range(attempts)):
        try:
            return marina.start()
        except AssertionError:
            if not (left and marina.log().splitlines()[-1].startswith(_DATABASE_AWAY)):
                raise


def swap_engine(stage, random):
    """Add one, and drain all but two."""
    with stage.fleet_turn:
        try:
            engines = [one for one in stage.marina.engines() if one["state"] != "draining"]
            if len(engines) <= 2:
                stage.marina.admin("POST", "/engines")
            for engine in random.sample(engines, max(1, len(engines) - 2)):
                stage.marina.admin("DELETE", f"/engines/{engine['id']}")
        except (AssertionError, httpx.HTTPError):  # management or the database is away
            return False
    return True


@contextlib.contextmanager
def _cut_off(stage, engine, random):
    """Packets to the engine, or those from it, are lost without a word."""
    assert stage.is_isolated
    port = engine.address.rpartition(":")[2]
    table = f"table inet cut{random.getrandbits(32)}"
    rule = f"tcp {random.choice(['sport', 'dport'])} {port} drop"
    run("nft", f"{table} {{ chain lose {{ type filter hook input priority 0; {rule}; }}; }}")
    try:
        yield
    finally:
        run("nft", f"delete {table}")


def cut_engine_link(stage, random):
    if not (engines := stage.engines()):
        return False
    with _cut_off(stage, random.choice(engines), random):
        time.sleep(2 * _a_while(random))
    return True


def cut_until_replaced(stage, random):
    """Its heartbeats go on, so only the routers can tell."""
    if not (engines := stage.engines()):
        return False
    engine, until = random.choice(engines), time.monotonic() + _REPLACEMENT_SECONDS
    with _cut_off(stage, engine, random):
        while time.monotonic() < until:
            addresses = {one.address for one in stage.engines()}
            if addresses and engine.address not in addresses:
                return True
            time.sleep(0.5)
    stage.surprises.append(f"engine {engine.id}, which no router reached, was not replaced")
    return True


def cut_database_link(role, stage, random):
    process = _one(stage, random, role)

    @functools.cache
    def is_its(port):
        with contextlib.suppress(psutil.Error):
            return any(one.laddr and one.laddr[1] == port for one in process.net_connections("tcp"))

    with _among(stage.proxy.stalls, is_its):
        time.sleep(_a_while(random))
    return True


def reset_database_links(stage, random):
    stage.proxy.reset()
    return True


def lose(matches, stage, random):
    return stage.proxy.spring(Trigger(matches, _a_while(random)), _TRAP_SECONDS)


def time_out_commit(stage, random):
    return stage.proxy.spring(Trigger(commit_reply, COMMIT_SECONDS + 1), _TRAP_SECONDS)


def restart_database(stage, random):
    with stage.database_turn:
        stage.postgresql.stop(random.choice(["immediate", "fast"]))
        stage.postgresql.start()
    return True


def fill_disk(stage, random):
    """Shrunk first, so that filling it takes little memory."""
    assert stage.is_isolated
    filler = stage.disk / "filler"
    with stage.database_turn:
        run(
            "mount",
            "-o",
            f"remount,size={shutil.disk_usage(stage.disk).used + (32 << 20)}",
            stage.disk,
        )
        until = time.monotonic() + 1 + _a_while(random)
        with filler.open("wb", buffering=0) as file:
            while time.monotonic() < until:
                try:
                    file.write(bytes(1 << 20))
                except OSError:
                    time.sleep(0.05)
        filler.unlink()
        run("mount", "-o", f"remount,size={DISK_BYTES}", stage.disk)
        if stage.postgresql:
            with contextlib.suppress(subprocess.CalledProcessError):  # unless it still runs
                stage.postgresql.start()
    return True


def fail_listener(stage, random):
    with _among(stage.listener.outages, object()):
        time.sleep(_a_while(random))
    return True


FAULTS = {
    "kill-engine": Fault(partial(kill, "engine"), 12),
    "kill-router": Fault(partial(kill, "router"), 8),
    "kill-management": Fault(partial(kill, "management"), 4),
    "kill-head": Fault(partial(kill, "head"), 2),
    "kill-worker": Fault(partial(kill, "worker"), 6),
    "kill-everything": Fault(kill_everything, 1),
    "freeze-engine": Fault(partial(freeze, "engine"), 16),
    "freeze-engine-until-replaced": Fault(freeze_until_replaced, 5),
    "freeze-router": Fault(partial(freeze, "router"), 16),
    "freeze-management": Fault(partial(freeze, "management"), 8),
    "freeze-head": Fault(partial(freeze, "head"), 6),
    "freeze-worker": Fault(partial(freeze, "worker"), 8),
    "swap-engine": Fault(swap_engine, 6),
    "fail-listener": Fault(fail_listener, 6),
    "cut-engine-link": Fault(cut_engine_link, 11, ROOT),
    "cut-engine-link-until-replaced": Fault(cut_until_replaced, 3, ROOT),
    "fill-disk": Fault(fill_disk, 5, ROOT),
    "cut-engine-from-database": Fault(partial(cut_database_link, "engine"), 10, POSTGRESQL),
    "cut-router-from-database": Fault(partial(cut_database_link, "router"), 10, POSTGRESQL),
    "reset-database-links": Fault(reset_database_links, 6, POSTGRESQL),
    "restart-database": Fault(restart_database, 5, POSTGRESQL),
    "lose-commit-reply": Fault(partial(lose, commit_reply), 14, POSTGRESQL),
    "time-out-commit": Fault(time_out_commit, 1, POSTGRESQL),
    "delay-commit": Fault(partial(lose, commit_request), 11, POSTGRESQL),
    "lose-transaction-reply": Fault(partial(lose, reply_with(b"COMMIT")), 12, POSTGRESQL),
    "lose-insert-reply": Fault(partial(lose, reply_with(b"INSERT 0 1")), 8, POSTGRESQL),
}


def deal(names, count, random):
    """Each kind once, if there is room, and the rest by weight."""
    deck = random.sample(names, len(names))
    spare = [name for name in names for _ in range(FAULTS[name].weight - 1)] or names
    while len(deck) < count:
        deck += random.sample(spare, len(spare))
    return random.sample(deck[:count], count)
