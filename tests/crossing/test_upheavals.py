"""One case uses every feature that it can, meets an upheaval halfway, and must end as usual."""

import pytest
from sqlalchemy import select

from marina.core.sso import SsoSettings
from marina.protocol.link import SECRET_PURPOSE, Link
from marina.protocol.messages import MoveCases
from marina.store import sso
from marina.store.fleet import list_engines
from marina.store.key_rotation import begin_rotation, finish_rotation
from marina.store.nodes import initialise_installation
from marina.store.secrets import Vault
from marina.store.tables import cases
from marina_engine.automation.dispatcher import automation
from testbed.fleet import Fleet, eventually
from testbed.town import PortalTenant, values_of
from tests.automation.workers import ThreadWorkers
from tests.citizens.test_public_forms import citizen_of
from tests.crossing.permit import (
    call,
    caller_with,
    complete,
    give_back,
    item_of,
    permit,
    phone_key,
    take_to_phone,
)
from tests.management.admin import administered

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROVIDER = "127.0.0.1:1"  # never called


async def move_between_engines(town):
    fleet = town.fleet
    query = select(cases.c.engine_id).filter_by(tenant_id=town.added.id)
    home = await fleet.database.read(lambda c: c.scalar(query))
    source, target = sorted(await fleet.database.read(list_engines), key=lambda e: e.id != home)
    link = await Link.open(source.address, fleet.vault.derive(SECRET_PURPOSE), lambda *_: None)

    async def moved():
        return (await link.call(MoveCases(target.id, 10, town.added.id))).count

    await eventually(moved)
    link.close()


async def suspend_the_tenant(town):
    async with administered(town.fleet) as admin:
        (await admin.post(f"/tenants/{town.added.name}/suspend")).raise_for_status()
        await call(town, "POST", "/messages", {"name": "paid", "data": {"amount": 1}}, 403)
        assert await citizen_of(town).get("/forms/permit") == 403
        (await admin.post(f"/tenants/{town.added.name}/resume")).raise_for_status()


async def export_and_import(town):
    async with administered(town.fleet) as admin:
        path = f"/tenants/{town.added.name}"
        archive = (await admin.get(f"{path}/archive")).raise_for_status().content
        (await admin.delete(path, params={"confirm": town.added.name})).raise_for_status()
        imported = (
            (await admin.post("/imports?live=true", content=archive)).raise_for_status().json()
        )
        assert "sign-on provider" in imported["notes"][0]


async def rotate_the_key(town):
    fleet, new = town.fleet, Vault("another key, of more than 32 characters")
    await fleet.database.write(initialise_installation, fleet.vault)
    fleet.router.vault.key_files = lambda: [new.key]
    await begin_rotation(fleet.database, fleet.vault, new)
    await finish_rotation(fleet.database, new, 0, print)
    assert fleet.router.vault.key == new.key


@pytest.mark.parametrize("upheaval", [move_between_engines, suspend_the_tenant, export_and_import])
async def test_a_case_that_uses_everything_outlasts(town, upheaval):
    await outlasts(town, upheaval)


async def test_a_case_that_uses_everything_outlasts_a_rotation_of_the_key(sqlite_url):
    async with Fleet(sqlite_url, engines=1, extensions=[automation(ThreadWorkers())]) as fleet:
        town = await PortalTenant.found(fleet)
        await outlasts(town, rotate_the_key)
        await town.close()


async def outlasts(town, upheaval):
    fleet, citizen = town.fleet, citizen_of(town)
    await town.upload(permit())
    ann, _ = await town.hire("ann", "Clerk"), await town.enrol("bob", "Clerk")
    settings = SsoSettings(issuer=f"http://{PROVIDER}", client_id="marina")
    await fleet.change_settings(town.added.id, sso=settings)
    secret = sso.NewSecret(fleet.vault.seal("the client's secret"), PROVIDER)
    await (await town.tenant()).change(sso.apply_change, settings, {}, secret)
    await call(town, "PUT", "/specifications/Permit/public-form", {})
    await citizen.get("/forms/permit")
    form = values_of(citizen.page.forms[0]) | {"data/name": "Jansen", "do": "submit"}
    await citizen.http.post("/forms/permit", data=form)
    await complete(town, 1, "Check", "ann")
    await call(town, "POST", "/cases/1/notes", {"text": "Call first"})
    await call(town, "POST", "/messages", {"name": "paid", "data": {"amount": 80}})
    due_at = (await item_of(town, 1, "Visit"))["due_at"]
    checkout, _, key = await take_to_phone(town, ann, "ann", 1, "Visit")

    job = await call(town, "POST", "/bulk-jobs", {"action": "cancel", "search": {}})
    reader = await caller_with(town, scopes=["read"], models=["Permit"])

    await upheaval(town)

    ann = await town.log_in("ann")
    assert await phone_key(ann) == key
    assert (await item_of(town, 1, "Visit"))["due_at"] == due_at
    assert (await give_back(ann, checkout, "Visit", {"data/seen": "A shed"})).is_success
    assert "four eyes" in (await complete(town, 1, "Approve", "ann", status=403))["detail"]
    await complete(town, 1, "Approve", "bob")
    data = (await call(town, "GET", "/cases/1?wait_seconds=30"))["data"]
    assert (data["seen"], data["amount"]) == ("A shed", 80)
    assert (await town.api("GET", f"/attachments/{data['letter']['id']}")).content[:4] == b"%PDF"

    again = await citizen.http.post("/forms/permit", data=form, follow_redirects=True)
    assert "We already had this form" in again.text
    assert [one["text"] for one in (await call(town, "GET", "/cases/1/notes"))["items"]] == [
        "Call first"
    ]
    assert (await call(town, "GET", "/audit?action=model.upload"))["items"]
    await call(town, "POST", f"/bulk-jobs/{job['id']}/confirm")
    assert (await call(town, "GET", f"/bulk-jobs/{job['id']}?wait_seconds=30"))["skipped"] == 1
    assert [(await reader("GET", one)).status_code for one in ("/cases/1", "/people")] == [200, 403]
    tenant = await town.tenant()
    stored = await tenant.read(sso.find_client_secret)
    assert tenant.record.settings.sso.client_id == "marina"
    assert sso.unseal_for(stored, PROVIDER, fleet.router.vault) == "the client's secret"

    async def is_found_and_counted():
        found = (await town.api("GET", "/cases?q=shed")).json().get("items")
        counted = (await call(town, "GET", "/reports"))["cases"]
        return found and counted["completed"]["count"] and counted

    counted = await eventually(is_found_and_counted)
    assert (counted["launched"], counted["completed"]["count"]) == (1, 1)
