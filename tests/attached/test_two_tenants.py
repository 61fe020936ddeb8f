"""The runs recorded from YAWL, through one attached engine, for two tenants at once."""

import asyncio
import json
import os
import random
import re
import sys
from subprocess import PIPE, STDOUT

import pytest

from testbed.corpus import SHARED, YAWL, needs_shared
from testbed.databases import free_port
from tests.attached.stand_in import Site
from tests.management.admin import items

STEPS = int(os.environ.get("MARINA_REPLAY_STEPS", "400"))  # all runs have about 8,500
# The tool waits 2 s for a run's announcements, which a loaded machine can exceed.
PATIENT_REPLAY = """
import contextlib, sys, replay
check = replay.check_announcements
def patiently(*arguments):
    for _ in range(15):
        with contextlib.suppress(replay.Mismatch):
            return check(*arguments)
    check(*arguments)
replay.check_announcements = patiently
sys.exit(replay.main())
"""


def sample(folder):
    """Writes a corpus of `STEPS` steps, in which the folders and their files take turns."""
    turns = []
    for kind in sorted((YAWL / "traces").iterdir()):
        paths = sorted(kind.glob("**/*.json"))
        random.Random(1).shuffle(paths)
        for place, path in enumerate(paths):
            trace = json.loads(path.read_text())
            turns += [(n, place, trace["spec"], run) for n, run in enumerate(trace["runs"])]
    chosen, steps = {}, 0
    for _, _, spec, run in sorted(turns, key=lambda turn: turn[:3]):
        if (steps := steps + len(run["steps"])) <= STEPS:
            chosen.setdefault(spec, []).append(run)
    (folder / "traces").mkdir()
    (folder / "specs").symlink_to(YAWL / "specs")
    for number, (spec, runs) in enumerate(chosen.items()):
        (folder / f"traces/{number}.json").write_text(json.dumps({"spec": spec, "runs": runs}))
    return sum(map(len, chosen.values()))


async def replay(caller, corpus):
    options = [f"--url={caller.url}", f"--password={caller.tenant.yawl_password}"]
    options += [f"--port={free_port()}", f"--corpus={corpus}"]
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-Bc",
        PATIENT_REPLAY,
        *options,
        cwd=SHARED / "tools",
        stdout=PIPE,
        stderr=STDOUT,
    )
    return (await process.communicate())[0].decode()


@needs_shared
@pytest.mark.timeout(1800)
async def test_two_tenants_replay_the_same_files_on_one_engine(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setattr("marina_router.attached.upkeep.SYNC_SECONDS", 1)
    runs = sample(tmp_path)
    async with Site.running(sqlite_url, tmp_path) as site:
        stock, callers = await site.stock(wired=False), [await site.tenant() for _ in "ab"]
        await stock.share(*callers)
        for printed in await asyncio.gather(*(replay(one, tmp_path) for one in callers)):
            assert re.fullmatch(rf"replay: {runs} passed, 0 failed\n", printed), printed
        for caller in callers:
            path = f"/tenants/{caller.tenant.name}/specifications"
            engines = [
                case["engine_id"]
                for one in await items(site.admin, path)
                for case in await items(site.admin, f"{path}/{one['id']}/cases")
            ]
            assert set(engines) == {stock.id}
            assert len(engines) > runs / 2  # some runs are of a launch that is refused
