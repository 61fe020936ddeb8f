"""The admin port of an in-process fleet, and cases to look at through it."""

import asyncio
import contextlib
import os
import sys
from functools import partial
from subprocess import DEVNULL, PIPE

import httpx
import pyrage
from sqlalchemy import func, select

from marina.runtime.encryption import encrypt
from marina.store.erasure import tenant_tables
from marina.store.secrets import yawl_digest
from marina_management.app import create_app
from marina_management.settings import ManagementSettings
from testbed.fleet import KEY, eventually, serving

TOKEN = "a-token-for-tests"
_OPERATORS_KEY = pyrage.x25519.Identity.generate()
IDENTITY, RECIPIENT = str(_OPERATORS_KEY), str(_OPERATORS_KEY.to_public())
_client = partial(httpx.AsyncClient, verify=False)  # for plain HTTP. Certificates take 20 ms.


def for_operator(key):
    return encrypt(key, [RECIPIENT], "")


@contextlib.asynccontextmanager
async def administered(fleet, key=KEY):
    """An HTTP client for /api/v1, which also knows the `fleet`, `office` and `url`."""
    public_url = fleet.urls[0] if fleet.urls else ""
    app = create_app(
        ManagementSettings(
            database_url=fleet.database_url, key=key, admin_token=TOKEN, public_url=public_url
        )
    )
    headers = {"authorization": f"Bearer {TOKEN}"}
    headers |= {"marina-recipients": RECIPIENT, "marina-identity": IDENTITY}
    async with (
        serving(app) as url,
        _client(base_url=f"{url}/api/v1", headers=headers, timeout=60) as client,
    ):
        client.fleet, client.office, client.url = fleet, app.state.management, url
        yield client


async def items(admin, path, **query):
    """Of all pages."""
    found = []
    while True:
        response = await admin.get(path, params=query)
        assert response.status_code == 200, response.text
        found += response.json()["items"]
        if not (after := response.json()["next"]):
            return found
        query["after"] = after


async def until_no_jobs(admin):
    async def none_left():
        return not await items(admin, "/jobs")

    await eventually(none_left)


async def row_counts(fleet, tenant_id, derived=False):
    """Of each table in which the tenant has rows, less usage and, unless `derived`, its index."""

    def count(connection):
        counts = {
            table.name: connection.scalar(
                select(func.count()).where(table.c.tenant_id == tenant_id)
            )
            for table in tenant_tables()
            if derived or not table.name.startswith(("search_", "report_", "packed_"))
        }
        return {name: count for name, count in counts.items() if count and name != "usage"}

    return await fleet.database.snapshot(count)


async def status_with_key(fleet, api_key):
    async with _client(headers={"authorization": f"Bearer {api_key}"}) as client:
        return (await client.get(f"{fleet.url}/api/v1/specifications")).status_code


async def can_log_in(fleet, name, password):
    form = {"action": "connect", "userID": "admin", "password": yawl_digest(password)}
    async with _client() as client:
        return "<failure>" not in (await client.post(f"{fleet.url}/yawl-{name}/ib", data=form)).text


async def marina(*arguments, **environment):
    """Runs the command in a process of its own, and gives its exit code, stdout and stderr."""
    inherited = {name: value for name, value in os.environ.items() if "MARINA_" not in name}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "marina", *map(str, arguments)),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        env=inherited | environment,
    )
    out, errors = await process.communicate()
    return process.returncode, out.decode(), errors.decode()
