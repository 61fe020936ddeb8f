import asyncio
import json
import re

import pytest
from sqlalchemy import insert

from marina.cli import output
from marina.store.holds import set_held
from marina.store.placement import remove_drained_engine
from marina.store.tables import incidents
from marina.store.tenants import Quotas
from testbed.databases import free_port
from testbed.fleet import eventually
from tests.engine.driving import TenantDriver
from tests.management.admin import IDENTITY, RECIPIENT, TOKEN, marina, status_with_key


@pytest.fixture
def run(admin):
    async def run(*arguments, code=0, **environment):
        environment = {"MARINA_ADMIN_URL": admin.url, "MARINA_ADMIN_TOKEN": TOKEN} | environment
        exited, out, errors = await marina(*arguments, **environment)
        assert (exited, "Traceback" in errors) == (code, False), errors
        return errors if code else json.loads(out) if "--json" in arguments else out

    return run


async def test_resume_says_that_a_held_tenant_is_still_held(run, admin):
    await run("tenants", "add", "ede")
    await (await admin.fleet.router.tenant("ede")).change(set_held, True, "admin")
    assert await run("tenants", "resume", "ede") == "ede is held.\n"


async def test_a_tenant_is_added_changed_exported_removed_and_imported(run, admin, tmp_path):
    added = await run("tenants", "add", "ede", "--json")
    changes = ("--open-cases", "5", "--specifications", "default", "--keep-finished-days", "30")
    assert "Most open cases:              5\n" in await run("tenants", "set", "ede", *changes)
    (identity := tmp_path / "identity").write_text(IDENTITY)
    await run("tenants", "export", "ede", tmp_path / "ede.marina", "--recipient", RECIPIENT)
    assert "--yes" in await run("tenants", "remove", "ede", code=1)
    await run("tenants", "remove", "ede", "--yes")
    assert await status_with_key(admin.fleet, added["api_key"]) == 401

    archive = (tmp_path / "ede.marina", "--identity", identity)
    tenant = (await run("tenants", "import", *archive, "--json"))["tenant"]

    assert (tenant["quotas"]["open_cases"], tenant["keep_finished_days"]) == (5, 30)
    assert await status_with_key(admin.fleet, added["api_key"]) == 200
    log = await run("audit", "--limit", "2", "--json")
    assert [entry["action"] for entry in log] == ["tenant.import", "tenant.remove"]

    await run("tenants", "import", *archive, "--name", "moved", "--live")
    assert (tenant["state"], (await run("tenants", "show", "moved", "--json"))["state"]) == (
        "held",
        "active",
    )
    released = await run("tenants", "release", "--all", "--json")
    assert [(one["name"], one["state"]) for one in released] == [("ede", "active")]


async def test_the_operator_finds_a_noisy_tenant_without_its_key(run, admin):
    desk = await TenantDriver.open(admin.fleet, quotas=Quotas(storage_bytes=7_654_321))
    await admin.fleet.add_tenant("oss")
    row = {"tenant_id": desk.id, "number": 4, "serial": 1, "task": "Step", "message": "A loop."}
    await admin.fleet.database.write(lambda c: c.execute(insert(incidents).values(row)))
    used = (await admin.get("/tenants/ede")).json()["usage"]["storage_bytes"]

    assert re.search(rf"ede .* {used} +7654321 ", await run("tenants", "list"))
    assert re.search(r"ede +4 .* Step +A loop\.", await run("tenants", "incidents"))
    assert await run("tenants", "incidents", "oss", "--json") == []


async def test_a_drain_waits_until_the_engine_is_gone(run, admin):
    draining = asyncio.create_task(run("engines", "drain", "2"))
    await eventually(lambda: admin.fleet.database.write(remove_drained_engine, 2))
    assert await draining == "Engine 2 is removed.\n"
    heading, row = (await run("engines", "list")).splitlines()
    assert (heading.split()[:2], row.split()[:2]) == (["ID", "STATE"], ["1", "serving"])


async def test_the_exit_code_tells_the_kind_of_failure(run, admin, tmp_path):
    file = tmp_path / "nobody.marina"
    assert "nobody" in await run(
        "tenants", "export", "nobody", file, "--recipient", RECIPIENT, code=3
    )
    assert not list(tmp_path.glob("*marina-*")) and not file.exists()
    assert "serving" in await run("routers", "disable", "1", code=4)
    assert "token" in await run("nodes", "list", code=5, MARINA_ADMIN_TOKEN="wrong")
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert nowhere in await run("tenants", "list", code=6, MARINA_ADMIN_URL=nowhere)


def test_a_table_lines_up_and_keeps_others_text_from_steering_the_terminal(capsys):
    records = [
        {"name": "東京\x1b[2J\n", "usage": {"open": 5}},
        {"name": None, "usage": {"open": 120}},
    ]
    output.print_table(records, {"name": "name", "open": "usage.open"}, False, "")
    assert capsys.readouterr().out == "NAME       OPEN\n東京 [2J      5\n-           120\n"
