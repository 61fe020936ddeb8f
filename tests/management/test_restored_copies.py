"""A restored or imported tenant calls nobody until the operator releases it."""

import asyncio
import io

import pytest

from marina.cli.backups import back_up, restore_from
from marina.node.folder import DataFolder
from marina.store.attached_engines import add_attached
from marina.store.destinations import Destination, Kind, put_destination
from marina.store.holds import mark_restored, set_held
from marina.store.services import list_services
from marina.store.tenants import change_settings
from marina_router.attached import client
from testbed.databases import free_port
from testbed.fleet import KEY, serving
from tests.management.admin import IDENTITY, for_operator
from tests.management.test_ids_after_restore import Partner, calling_tenant, deployed


@pytest.mark.parametrize("way", ["restore", "import"])
async def test_a_copy_is_held_until_it_is_released(way, sqlite_url, tmp_path):
    partner, backup, folder = Partner(), io.BytesIO(), DataFolder(tmp_path)
    (tmp_path / "key").write_text(KEY)
    async with serving(partner, lifespan="off") as url:
        async with deployed(sqlite_url) as (fleet, admin, http):
            api = await calling_tenant(fleet, http, url)
            await api.launch("Net", {"body": "unanswered"})
            unanswered = await partner.heard("unanswered")
            await back_up(folder, sqlite_url, backup, for_operator, lambda *_: None)
            archive = (await admin.get("/tenants/ede/archive")).content

        partner.status, partner.ids, new_url = 200, {}, f"sqlite:///{tmp_path}/new.db"
        if way == "restore":
            await restore_from(folder, new_url, backup, lambda: None, lambda: IDENTITY)
        async with deployed(new_url) as (api.fleet, admin, api.http):
            if way == "import":
                assert "held" in (await admin.post("/imports", content=archive)).json()["notes"][0]
            await api.launch("Net", {"body": "new"})
            tenant = await api.fleet.router.tenant("ede")
            await tenant.change(set_held, False, "DefaultWorklist")  # as its login does
            for verb in ("suspend", "resume"):
                shown = (await admin.post(f"/tenants/ede/{verb}")).json()
            assert (shown["state"], shown["restored"], partner.ids) == ("held", True, {})
            await api.post("/leases", poll := {"tasks": ["Check"], "wait_seconds": 0}, 503)

            assert (await admin.post("/tenants/ede/release")).json()["state"] == "active"
            assert await partner.heard("unanswered") == unanswered
            await partner.heard("new")
            await api.post("/leases", poll, 200)


async def test_a_copy_starts_no_codelet_though_it_was_running_or_the_copy_is_suspended(sqlite_url):
    partner, answers = Partner(), asyncio.Event()

    async def slow_partner(scope, receive, send):
        async def send_later(message):
            await answers.wait()
            await send(message)

        await partner(scope, receive, send_later)

    async with serving(slow_partner, lifespan="off") as url, deployed(sqlite_url) as deployment:
        fleet, admin, http = deployment
        api = await calling_tenant(fleet, http, url)
        await api.launch("Net", {"body": "running"})
        await partner.heard("running")
        await fleet.stop()
        partner.status = 200
        answers.set()
        await fleet.database.write(mark_restored, True)
        await fleet.start()
        await api.launch("Net", {"body": "new"})
        await admin.post("/tenants/ede/suspend")
        await asyncio.sleep(1.5)  # an engine looks for idle items once a second
        await admin.post("/tenants/ede/resume")
        assert partner.ids == {}

        await admin.post("/tenants/ede/release")
        await partner.heard("running")
        await partner.heard("new")


async def test_a_copy_watches_no_service_and_calls_no_attached_engine(any_fleet):
    url = f"http://127.0.0.1:{free_port()}"
    added, router = await any_fleet.add_tenant("ede"), any_fleet.router
    tenant = await router.tenant(added.id)
    await any_fleet.change_settings(added.id, restored=True)
    await tenant.change(put_destination, Destination(Kind.SERVICE, "mail", url, secret="x"))
    assert list((await router.read(list_services)).values()) == ["suspended"]

    def attach(connection, tenant_id):
        engine_id = add_attached(connection, tenant_id, url, "admin", "", {})
        change_settings(connection, tenant_id, attached_engines=(engine_id,))

    await tenant.change(attach)
    (engine,) = (await client.engines_of(await router.tenant(added.id))).values()
    with pytest.raises(client.EngineDown, match="restored copy"):
        await client.ask(router, engine, "ib", "getAllRunningCases")
