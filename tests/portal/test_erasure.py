"""Erasure, from every face. A feature that stores text of a case adds its use to `fill`."""

import secrets

import pytest
import pytest_asyncio

from marina.store.attachments import Attachment, add_attachment
from marina.store.erasure import case_tables
from marina.store.storage import measure_tenant, read_storage
from marina_engine.automation.dispatcher import automation
from marina_router.services import cases
from testbed.databases import free_port
from testbed.fleet import Fleet, eventually
from testbed.models import model, net, offer, task
from testbed.town import PortalTenant
from tests.automation.workers import ThreadWorkers
from tests.traces import traces

pytestmark = pytest.mark.asyncio(loop_scope="module")

FILE = model(
    net(
        "File",
        "start > Read > Pay > Visit > Judge > end",
        task("Read", reads="text", writes="text"),
        task("Pay", codelet="Receive", attributes={"message": "paid"}, writes="note"),
        task("Visit", reads="text"),
        task("Judge", reads="note", writes="note", resourcing=offer("Clerk")),
        inputs={"text": "string"},
        locals={"note": "string=none"},
    )
)


@pytest_asyncio.fixture(loop_scope="module", params=["sqlite", "postgresql"])
async def automated_town(request, tmp_path):
    """One whose engines run codelets, so that its cases can receive messages."""
    url = f"sqlite:///{tmp_path}/marina.db"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql").migrated_database()
    async with Fleet(url, extensions=[automation(ThreadWorkers())]) as fleet:
        town = await PortalTenant.found(fleet)
        yield town
        await town.close()


async def post(town, path, body=None, key=None, status=None):
    headers = {"Authorization": f"Bearer {town.added.api_key}"}
    headers["Idempotency-Key"] = key or secrets.token_hex(8)
    http = town.visitors[0].http
    reply = await http.post(f"{town.fleet.url}/api/v1{path}", json=body, headers=headers)
    assert reply.status_code == status if status else reply.is_success, reply.text
    return reply.json() if reply.content else None


def launch_of(marker):
    return {"specification": "File", "data": {"text": marker}, "reference": marker}


async def fill(town, clerk, marker):
    """Runs a case that leaves its marker wherever a case can, and ends it."""
    case = (await post(town, "/cases", launch_of(marker), key=marker[::-1]))["id"]
    other = (await post(town, "/cases", launch_of("other")))["id"]
    leases = (await post(town, "/leases", {"tasks": ["Read"], "limit": 2}))["items"]
    lease = next(one["id"] for one in leases if f"-{case}" in one["id"])
    await post(town, f"/cases/{other}/cancel")
    # Too early, since a message is stored only if nobody waits.
    await post(town, "/messages", {"name": "paid", "key": marker, "data": {"note": marker}})
    large = " ".join(f"{marker} {n}" for n in range(1000))
    await post(town, f"/leases/{lease}/complete", {"data": {"text": large}})

    async def has_taken_the_message():
        return (await town.api("GET", f"/items/{case}:Visit")).is_success

    await eventually(has_taken_the_message)
    checkout = await post(town, f"/items/{case}:Visit/checkout")
    await post(town, f"/checkouts/{checkout['id']}/revoke")
    items = (await town.api("GET", f"/items?case={case}")).json()["items"]
    await post(town, f"/items/{items[-1]['id']}/complete", {})
    file = Attachment(int(case), "", marker, marker.encode())
    await town.fleet.database.write(add_attachment, town.added.id, file, 1000)
    await town.settled()
    [path] = await clerk.offered()
    await clerk.post(f"{path}/start")
    name = clerk.page.xpath("string(//main//*[@name][contains(@name, 'note')]/@name)")
    await clerk.press("Save", {name: marker})
    await clerk.get(path)
    await clerk.post(f"{path}/throw", error="", message=marker)  # refused, so the text is kept
    repair = {"action": "repair", "search": {"reference": marker}, "enable": ["Nothing"]}
    job = await post(town, "/bulk-jobs", repair | {"dry_run": True})
    await town.api("GET", f"/bulk-jobs/{job['id']}?wait_seconds=30")
    await post(town, f"/cases/{case}/cancel", {"reason": marker})
    await post(town, f"/cases/{case}/notes", {"text": marker})

    async def is_indexed():
        return "search_terms" in await traces(town.fleet, town.added.id, marker)

    await eventually(is_indexed)
    return case


async def stored_bytes(town):
    """What the tenant is charged, once the engines have reported all that it stores."""

    def agreed(connection):
        charged = read_storage(connection)[town.added.id]
        return charged == measure_tenant(connection, town.added.id) and charged

    return await eventually(lambda: town.fleet.database.snapshot(agreed))


async def test_an_erased_case_leaves_its_text_in_no_table_export_or_backup(automated_town):
    town, fleet = automated_town, automated_town.fleet
    await town.upload(FILE)
    clerk = await town.hire("clerk", "Clerk")
    await post(town, "/webhooks", {"url": f"http://127.0.0.1:{free_port()}/"})
    marker, spared = (f"zq{secrets.token_hex(6)}" for _ in range(2))
    case = await fill(town, clerk, marker)
    await fill(town, clerk, spared)
    before, others = [await traces(fleet, town.added.id, one) for one in (marker, spared)]
    expected = {"cases", "steps", "texts", "attachments", "drafts", "checkouts", "messages"}
    assert before >= expected | {"notes", "search_terms", "idempotency_keys", "export", "backup"}
    charged = await stored_bytes(town)

    erasure = (await town.api("DELETE", f"/cases/{case}")).json()

    assert await traces(fleet, town.added.id, marker) == set()
    assert await traces(fleet, town.added.id, spared) == others
    assert await stored_bytes(town) < charged - 10_000

    def tables_with_rows(connection):
        theirs = {"tenant_id": town.added.id, "number": int(case)}
        tables = (one for one in case_tables() if "erased" not in one.info)
        return [t.name for t in tables if connection.execute(t.select().filter_by(**theirs)).all()]

    await eventually(lambda: fleet.database.read(lambda c: not tables_with_rows(c)))
    assert (await town.api("GET", f"/cases/{case}")).status_code == 404
    assert (await town.api("GET", "/erasures")).json()["items"] == [erasure]
    assert (await town.api("DELETE", f"/cases/{case}")).json() == erasure
    repeat = await post(town, "/cases", launch_of(marker), key=marker[::-1], status=404)
    assert "erased" in repeat["detail"]


async def test_only_an_ended_case_is_erased_and_its_page_says_by_whom(town):
    await town.upload(model("start > A > end"))
    case, admin = await town.launch(), await town.admin()
    refused = await town.api("DELETE", f"/cases/{case}")
    assert refused.status_code == 409 and "cancel it first" in refused.text
    assert (await town.api("DELETE", "/cases/999")).status_code == 404
    await admin.get(f"/cases/{case}")
    await admin.press("Cancel case")
    await admin.press("Erase")
    assert f"Case {case} is erased" in admin.text and "admin" in admin.text
    assert await admin.get(f"/cases/{case}") == 404
    assert f"Case {case} was erased by admin" in admin.text


async def test_the_number_of_an_erased_case_is_not_used_again(town, monkeypatch):
    record = await town.upload(model("start > A > end"))
    named = {"specidentifier": record.identifier, "specversion": "0.1", "specuri": record.uri}

    async def launch_and_erase(number):
        assert str(number) in await town.yawl("ib", "launchCase", caseid=number, **named)
        await town.api("POST", f"/cases/{number}/cancel")
        assert (await town.api("DELETE", f"/cases/{number}")).is_success

    await launch_and_erase(1)
    assert "erased" in await town.yawl("ib", "launchCase", caseid=1, **named)
    assert await town.launch() == 2
    # As if a burst of launches had left these with the router.
    (await town.tenant()).traffic.numbers.extend([7, 8])
    await launch_and_erase(7)
    monkeypatch.setattr(cases, "_CHECKED_SECONDS", 0)
    assert await town.launch() == 8
