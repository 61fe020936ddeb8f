"""What a tenant stores is counted, shown and held to a quota. A full disk still lets it read."""

import asyncio
import contextlib
import os
import subprocess

import httpx
import pytest
from alembic import command
from sqlalchemy import select

from marina.core.commands import CancelCase, Launch, RetryIncident, SuspendCase, Wake
from marina.core.items import ENGINE
from marina.core.refusals import Cause, Refusal
from marina.store import erasure
from marina.store.attachments import Attachment, add_attachment
from marina.store.cases import Address
from marina.store.connect import open_database
from marina.store.database import DISK_FULL, DatabaseUnavailable
from marina.store.migrate import alembic_config, migrate
from marina.store.storage import measure_tenant, read_storage
from marina.store.tables import tenants
from marina.store.tenants import Quotas
from marina_engine.automation.dispatcher import automation
from testbed.fleet import Fleet, eventually
from testbed.models import model, net, task, timer
from tests.automation.workers import AutomationDriver, ThreadWorkers
from tests.engine.driving import Recipient, TenantDriver
from tests.engine.test_stored_texts import EDITING, MB, edit, prose
from tests.kernel.driver import document
from tests.management.admin import administered


async def refusal_of(call):
    with pytest.raises(Refusal) as caught:
        await call
    return caught.value


async def counted_exactly(desk):
    """The total, once the count equals what the rows measure."""

    def both(connection):
        return read_storage(connection).get(desk.id), measure_tenant(connection, desk.id)

    async def equal():
        counted, measured = await desk.fleet.database.snapshot(both)
        return counted == measured and counted

    return await eventually(equal)


def attach(desk, number, size):
    file = Attachment(number, "anna", "scan.pdf", bytes(size))
    return desk.fleet.database.write(add_attachment, desk.id, file, 10**9)


async def test_cases_models_and_attachments_count_until_they_are_deleted(any_admin):
    desk = await TenantDriver.open(any_admin.fleet, document=EDITING.replace("UID_", "UID_één"))
    model_bytes = await counted_exactly(desk)
    assert model_bytes > len(EDITING)
    numbers = [await desk.launch(Launch(document(text=prose(size)))) for size in (10, 200_000)]
    for number in numbers:
        await edit(desk, number, prose(100_000, seed=1))
    await desk.fleet.restart()
    await edit(desk, numbers[0], prose(100_000, seed=1) + "more")
    await edit(desk, numbers[1], "done")
    await attach(desk, numbers[1], MB)
    total = await counted_exactly(desk)
    assert MB + 500_000 < total < 2 * MB

    assert (await any_admin.get("/tenants/ede")).json()["usage"]["storage_bytes"] == total
    metrics = (await any_admin.get(f"{any_admin.url}/metrics")).text
    line = next(one for one in metrics.splitlines() if one.startswith("marina_tenant_storage_b"))
    assert float(line.split()[1]) == total
    assert 'marina_tenant_storage_quota_bytes{tenant="ede"}' in metrics

    await desk.run(numbers[0], CancelCase())
    await counted_exactly(desk)
    await desk.fleet.database.write(erasure.delete_cases, desk.id, numbers)
    assert await counted_exactly(desk) == model_bytes


async def test_a_full_tenant_adds_nothing_new_and_its_open_cases_get_a_little_more(admin):
    desk, other = [await TenantDriver.open(admin.fleet, name, EDITING) for name in ("ede", "oss")]
    number = await desk.launch(Launch(document(text=prose(MB))))
    used = await counted_exactly(desk)
    await admin.patch("/tenants/ede", json={"quotas": {"storage_bytes": used}})
    await desk.fleet.restart()
    for adding in (
        desk.launch(),
        attach(desk, number, 10),
        desk.fleet.upload("ede", model("start > A > end")),
    ):
        refusal = await refusal_of(adding)
        assert (refusal.cause, f"quota is {used:,}" in refusal.message) == (Cause.QUOTA, True)
        assert "Erase cases" in refusal.message
    await other.launch()
    await edit(desk, number, prose(MB, seed=1))
    assert (await refusal_of(edit(desk, number, "more"))).cause is Cause.QUOTA
    assert prose(MB, seed=1) in (await desk.view(number)).data
    await desk.run(number, SuspendCase())
    await desk.run(number, CancelCase())
    await counted_exactly(desk)

    await desk.fleet.database.write(erasure.delete_cases, desk.id, [number])
    for _ in range(4):  # at once, whichever engine gets it
        assert (await desk.view(await desk.launch())).state == "running"


async def test_a_timer_is_not_put_off_when_a_full_tenants_total_cannot_be_read(fleet, monkeypatch):
    timed = model(net("Timed", "start > Wait > end", task("Wait", timer=timer("PT1H"))))
    desk = await TenantDriver.open(fleet, document=timed)
    number = await desk.launch()
    await fleet.change_settings(desk.id, quotas=Quotas(storage_bytes=1))
    due = await desk.sql("SELECT due FROM cases")

    def away(*_):
        raise DatabaseUnavailable.because(ConnectionError())

    monkeypatch.setattr("marina_engine.storage.read_storage", away)
    place = await desk.place(number)
    engine = fleet.engines[place.engine_id].epoch
    await engine.context.tenants.refresh()
    answer = await engine.cases.run(Address(desk.id, number, place.local_id), ENGINE, Wake())
    assert answer.refusal().cause is Cause.UNAVAILABLE
    assert await desk.sql("SELECT due FROM cases") == due


@pytest.mark.parametrize(
    ("given", "stored"), [("50 GiB", 50 * 2**30), ("2tb", 2 * 10**12), (None, 20 * 2**30)]
)
async def test_the_quota_may_have_a_unit(admin, given, stored):
    await admin.post("/tenants", json={"name": "ede", "quotas": {"storage_bytes": 5}})
    changed = await admin.patch("/tenants/ede", json={"quotas": {"storage_bytes": given}})
    assert changed.json()["quotas"]["storage_bytes"] == stored
    for wrong in ("much", "1,5 GB", "1.000", "5 apples", -1, True):
        refused = await admin.patch("/tenants/ede", json={"quotas": {"storage_bytes": wrong}})
        assert refused.is_client_error


async def test_a_loop_stops_at_the_quota_and_goes_on_when_that_is_raised(sqlite_url):
    counting = {"inputs": {"n": "long"}, "starting": {"n": "<n>{/Net/n + 1}</n>"}, "writes": "n"}
    step = task("Step", automated=True, when={"Step": "/Net/n < 400"}, **counting)
    async with Fleet(sqlite_url, extensions=[automation(ThreadWorkers())]) as fleet:
        office = AutomationDriver(
            fleet, await fleet.add_tenant(quotas=Quotas(storage_bytes=50_000))
        )
        await office.upload(
            model(net("Net", "start > Step > Step, end", step, locals={"n": "long=0"}))
        )
        incident = await office.incident(number := await office.launch())
        assert "storage quota is 50,000" in incident.message
        await fleet.change_settings(office.tenant.id, quotas=Quotas())
        await office.do(number, RetryIncident(incident.serial))
        assert await office.result(number) == {"n": "400"}


async def test_an_upgrade_counts_what_is_stored_and_locks_nobody_out(empty_database_url, caplog):
    caplog.set_level("INFO", "marina.store.migrate")

    def upgrade(connection):
        command.upgrade(alembic_config(connection), "0008")
        for tenant_id, size in ((1, 1000), (2, 30 * 2**30)):
            connection.exec_driver_sql(
                f"INSERT INTO tenants (id, name, settings) VALUES ({tenant_id}, 't{tenant_id}',"
                """ '{"quotas": {"open_cases": 7}}')"""
            )
            connection.exec_driver_sql(
                "INSERT INTO attachments (tenant_id, id, size, content)"
                f" VALUES ({tenant_id}, 1, {size}, '')"
            )
        migrate(connection)
        settings = connection.scalars(select(tenants.c.settings).order_by("id")).all()
        return read_storage(connection), [one["quotas"] for one in settings]

    database = open_database(empty_database_url)
    used, quotas = await database.write(upgrade)
    await database.close()
    assert caplog.messages.count("the database has schema 0008, and is being upgraded") == 1
    steps = [message for message in caplog.messages if message.startswith("step ")]
    assert steps[-1] == f"step {len(steps)} of {len(steps)} of the upgrade is done"
    assert used == {1: 1100, 2: 30 * 2**30 + 100}
    assert quotas == [{"open_cases": 7}, {"open_cases": 7, "storage_bytes": 2 * used[2]}]


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


async def health(url):
    async with httpx.AsyncClient(trust_env=False) as client:
        response = await client.get(f"{url}/healthz")
    return response.status_code, response.text


async def reads_only_until(admin, desk, number, make_room):
    """Checks a fleet whose disk is full, and again after `make_room`."""
    fleet = desk.fleet
    epochs = [engine.epoch for engine in fleet.engines.values()]
    assert (await refusal_of(edit(desk, number, prose(MB)))).message == DISK_FULL

    async def health_is(router, management):
        return (await health(fleet.url), await health(admin.url)) == (router, management)

    await eventually(lambda: health_is((200, DISK_FULL), (503, DISK_FULL)))
    await asyncio.sleep(2)  # until every lease would have run out
    assert "<text>before</text>" in (await desk.view(number)).data
    assert (await admin.get("/tenants/ede")).json()["usage"]["open_cases"] == 1
    await make_room()
    await edit(desk, number, "done")
    await eventually(lambda: health_is((200, "ok"), (200, "ok")))
    assert [engine.epoch for engine in fleet.engines.values()] == epochs


async def test_with_a_full_disk_reads_and_deliveries_go_on_and_health_says_why(small_disk):
    async with Fleet(f"sqlite:///{small_disk}/marina.db") as fleet, administered(fleet) as admin:
        desk, recipient = await TenantDriver.open(fleet, document=EDITING), Recipient(fleet)
        await desk.subscribe()
        recipient.refuses = lambda delivery: True
        number = await desk.launch(Launch(document(text="before")))
        filler = small_disk / "filler"
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(16 * 2**20))
        with contextlib.suppress(Refusal):  # what room is left in SQLite's log
            for size in range(2000):
                await attach(desk, number, size)
        recipient.refuses = lambda delivery: False
        await eventually(lambda: recipient.heard)
        await reads_only_until(admin, desk, number, lambda: asyncio.to_thread(filler.unlink))

        async def all_acknowledged():
            return not await desk.sql("SELECT * FROM outbox")

        await eventually(all_acknowledged)


async def test_the_same_when_postgresql_cannot_extend_a_table(postgresql):
    async with Fleet(postgresql.migrated_database()) as fleet, administered(fleet) as admin:
        desk = await TenantDriver.open(fleet, document=EDITING)
        number = await desk.launch(Launch(document(text="before")))
        await desk.sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE disk_full; END'"
        )
        await desk.sql(
            "CREATE TRIGGER no_room BEFORE INSERT ON steps FOR EACH ROW EXECUTE FUNCTION no_room()"
        )
        await reads_only_until(
            admin, desk, number, lambda: desk.sql("DROP TRIGGER no_room ON steps")
        )
