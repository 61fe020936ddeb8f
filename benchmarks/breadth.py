"""Every action, route, dashboard page and command that reads, at one size and at ten times that.

The actions and routes come from the product's own tables, so a new one is timed by default.
"""

import asyncio
import contextlib
import os
import re
import sys
from functools import partial
from statistics import median
from time import perf_counter

import httpx

from benchmarks import workloads
from benchmarks.driver import Caller
from benchmarks.filling import copy_case, vacuum
from marina_router.yawl import ACTIONS
from testbed.deployment import ADMIN_TOKEN

SIZES = (1_000, 10_000)  # of open cases, and of finished ones
_LARGE_REPLY = 100_000
_DASHBOARD = (
    *("/", "/incidents", "/deliveries", "/audit", "/fleet", "/fleet/engines/1", "/fleet/routers/1"),
    *("/fleet/engines/1/tenants", "/tenants", "/tenants/{name}", "/tenants/{name}/specifications"),
)
_COMMANDS = (
    *("--help", "cases list", "cases show 2", "cases history 1", "items list", "incidents list"),
    *("specifications list", "tenants list", "engines list", "audit"),
)
# Case 1 has finished, and case 2 waits for its first task.
_NAMES = {"specification": "permit", "task": "Intake", "case_id": "2", "item_id": "2:Intake"}
_NAMES |= {"engine": "1", "router": "1"}
_FIELDS = {
    **dict.fromkeys(("caseID", "id"), "2"),
    **dict.fromkeys(("specidentifier", "identifier"), "UID_permit"),
    **dict.fromkeys(("specuri", "uri"), "permit"),
    **dict.fromkeys(("specversion", "version"), "0.1"),
    **dict.fromkeys(("taskID", "taskname"), "Intake"),
    **dict.fromkeys(("userID", "name"), "admin"),
    "caseid": "1",
    "workItemID": "2:Intake",
    "itemid": "1.1:Intake",
    "idType": "case",
}


async def _fetch(client, method, url, **options):
    """The size of the reply, or None if these names mean nothing to it."""
    reply = await client.request(method, url, **options)
    assert reply.status_code < 500, f"{url}: {reply.text}"
    served = reply.status_code == 200 and b"<failure>" not in reply.content[:40]
    return len(reply.content) if served else None


async def run_command(environment, words):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "marina", *words.split()),
        env=os.environ | environment,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, f"{words}: {errors.decode()}"
    return len(output)


async def _readings(site, client, tenant, session):
    found, names = {}, _NAMES | {"name": tenant["name"]}
    for interface, actions in ACTIONS.items():
        for action in filter(re.compile("get|export").match, actions):
            form = _FIELDS | {"action": action, "sessionHandle": session.handle}
            url = f"{site.url}{session.path}/{interface}"
            found[action] = partial(_fetch, client, "POST", url, data=form)
    admin = site.marina.admin_url
    for url, token in ((site.url, tenant["api_key"]), (admin, ADMIN_TOKEN)):
        get = partial(_fetch, client, "GET", headers={"Authorization": f"Bearer {token}"})
        for path, methods in (await client.get(f"{url}/openapi.json")).json()["paths"].items():
            if "get" in methods and set(re.findall(r"{(\w+)}", path)) <= names.keys():
                title = f"{path} (operator)" if url == admin else path
                found[title] = partial(get, url + path.format(**names))
    form = await client.get(f"{admin}/login")
    hidden = dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', form.text))
    await client.post(f"{admin}/login", data=hidden | {"token": ADMIN_TOKEN})
    for path in _DASHBOARD:
        found[f"dashboard {path}"] = partial(_fetch, client, "GET", admin + path.format(**names))
    environment = {"MARINA_URL": site.url, "MARINA_API_KEY": tenant["api_key"]}
    environment |= {"MARINA_ADMIN_URL": admin, "MARINA_ADMIN_TOKEN": ADMIN_TOKEN}
    return found | {f"marina {one}": partial(run_command, environment, one) for one in _COMMANDS}


async def best_time(reading, tries=3):
    """Milliseconds and the size of the reply: the best of some tries, or one if that is long."""
    times = []
    while len(times) < tries and sum(times) < 1000:
        started = perf_counter()
        size = await reading()
        times.append((perf_counter() - started) * 1000)
    return min(times), size


async def breadth(site, report):
    tenant = await site.tenant()
    script = await site.install(workloads.permit(), tenant)
    with contextlib.closing(Caller(site.url, site.inbox)) as caller:
        await caller.run_case(script)
        await caller.call(script.session, script.launch)
    engines, runs = len(site.marina.engines()), []
    async with httpx.AsyncClient(trust_env=False, timeout=300) as client:
        readings = await _readings(site, client, tenant, script.session)
        for before, size in zip((1, *SIZES), SIZES, strict=False):
            for number in (1, 2):
                await site.database.write(copy_case, tenant["name"], number, size - before, engines)
            await vacuum(site)
            runs.append({name: await best_time(reading) for name, reading in readings.items()})
    small, large = ({name: one for name, one in run.items() if one[1] is not None} for run in runs)
    for name in sorted(large, key=large.get):
        print(f"{small[name][0]:8.0f} ms {large[name][0]:8.0f} ms {large[name][1]:11,} B  {name}")
    print("Not timed:", ", ".join(readings.keys() - large.keys()))
    commands = {name for name in large if name.startswith("marina")}
    whole = {name for name, (_, size) in large.items() if size > _LARGE_REPLY}
    kinds = {
        "calls and pages with a bounded reply": large.keys() - whole - commands,
        "calls that give all there is": whole,
        "commands": commands,
    }
    for kind, names in kinds.items():
        slowest = max(names, key=large.get)
        report.row(
            f"{SIZES[0]:,} and {SIZES[1]:,} cases: {len(names)} {kind}",
            f"median {median(large[name][0] for name in names):,.0f} ms; slowest"
            f" {small[slowest][0]:,.0f} and {large[slowest][0]:,.0f} ms ({slowest})",
        )
