import asyncio
import gzip
import io
import random
import subprocess
import sys

import msgspec
import pytest
from sqlalchemy import UniqueConstraint

from marina.core.refusals import Refusal
from marina.store import archive, transfer
from marina.store.archive import Header, Kind, Reader, Writer
from marina.store.steps import read_history
from marina_management import housekeeping
from marina_management.services import transfers
from testbed import fleet as fleets
from testbed.fleet import Fleet, eventually
from testbed.models import model, net, task, timer
from tests.engine.driving import COUNTER, Recipient, TenantDriver
from tests.management.admin import (
    IDENTITY,
    administered,
    can_log_in,
    items,
    row_counts,
    status_with_key,
    until_no_jobs,
)

WAITING = model(net("Wait", "start > Idle > Then > end", task("Idle", timer=timer("PT3S"))))


async def exported(admin, name="ede"):
    response = await admin.get(f"/tenants/{name}/archive")
    assert response.status_code == 200, response.text
    return response.content


async def test_a_tenant_moves_from_sqlite_to_a_deployment_with_another_key(
    tmp_path, database_url, monkeypatch
):
    async with Fleet(f"sqlite:///{tmp_path}/source.db") as source, administered(source) as admin:
        Recipient(source).refuses = lambda delivery: True
        desk = await TenantDriver.open(source, title="Ede", engines=(2,))
        secrets = (await admin.post("/tenants/ede/rotate")).json()
        await desk.subscribe()
        finished, *running = [await desk.launch() for _ in range(5)]
        await desk.count_to(finished, -1)
        await desk.count_to(running[0], 7)
        views = [await desk.view(number) for number in (finished, *running)]
        history = await source.database.read(read_history, desk.id, running[0])
        desk.specification = await source.upload("ede", WAITING)
        timed = await desk.launch()
        content = await exported(admin)

    monkeypatch.setattr(fleets, "KEY", "another key")
    monkeypatch.setattr(transfers, "_CASES_AT_ONCE", 2)
    async with Fleet(database_url) as target, administered(target, "another key") as admin:
        recipient = Recipient(target)
        resident = await TenantDriver.open(target, "venlo")  # it takes the ids that ede had
        await resident.subscribe()
        await resident.launch()
        response = await admin.post("/imports?live=true", content=content)
        assert response.status_code == 201, response.text
        tenant = response.json()["tenant"]
        assert (tenant["state"], tenant["title"], tenant["engines"]) == ("active", "Ede", [])
        assert tenant["usage"]["open_cases"] == 5

        desk.fleet, desk.id = target, tenant["id"]
        assert await status_with_key(target, secrets["api_key"]) == 200
        assert await can_log_in(target, "ede", secrets["yawl_password"])
        assert [await desk.view(number) for number in (finished, *running)] == views
        assert await target.database.read(read_history, desk.id, running[0]) == history
        places = await desk.sql("SELECT engine_id, local_id FROM cases")
        assert len(set(places)) == 7
        assert {engine for engine, _ in places} == {1, 2}

        async def timer_has_fired_and_all_is_delivered():
            tasks = [item.task for item in (await desk.view(timed)).items]
            return "Then" in tasks and not await desk.sql("SELECT * FROM outbox")

        await eventually(timer_has_fired_and_all_is_delivered)
        assert {heard[0] for heard in recipient.heard} == {finished, *running, timed}
        await desk.count_to(running[0], -1)
        assert (await desk.view(running[0])).state == "completed"
        desk.specification = next(iter((await desk.tenant()).specifications.values()))
        assert await desk.launch() > timed


def rewritten(content, header=lambda header: header, frames=lambda frames: frames):
    reader, file = Reader(io.BytesIO(content), Kind.TENANT), io.BytesIO()
    writer = Writer(file, header(reader.header) or reader.header)
    for frame in frames(list(reader)):
        list(writer.add(frame.table, frame.columns, map(msgspec.msgpack.decode, frame.rows)))
    writer.finish()
    return file.getvalue()


async def test_an_import_is_whole_or_leaves_nothing(any_admin):
    admin, fleet = any_admin, any_admin.fleet
    desk = await TenantDriver.open(fleet)
    await desk.launch()
    content = await exported(admin)
    plain = gzip.decompress(content)

    def with_new_column(frames):
        frames[-1].columns[-1] = "novelty"
        return frames

    for bad, cause in [
        (content[:-1], "cut short"),
        (gzip.compress(plain[:-20]), "cut short"),
        (gzip.compress(plain.replace(b"archive 2", b"archive 3", 1)), "newer Marina"),
        (rewritten(content, lambda header: header.schema.append("9999")), "newer Marina"),
        (rewritten(content, frames=with_new_column), "newer Marina"),
        (rewritten(content, frames=lambda frames: [*frames, frames[-1]]), "cannot store"),
        (COUNTER.encode(), "not a Marina archive"),
    ]:
        response = await admin.post("/imports", params={"name": "copy"}, content=bad)
        assert (response.status_code // 100, cause in response.text) == (4, True), response.text
        assert [one["name"] for one in await items(admin, "/tenants")] == ["ede"]
    assert (await admin.post("/imports", content=content)).status_code == 409
    await until_no_jobs(admin)
    assert await desk.sql("SELECT count(*) FROM cases") == [(1,)]

    copy = (
        await admin.post("/imports", params={"name": "copy", "live": True}, content=content)
    ).json()
    assert "API keys" in copy["notes"][0]
    original = await row_counts(fleet, desk.id)
    del original["api_keys"]
    original["tenant_audit"] += 1  # the import
    assert await row_counts(fleet, copy["tenant"]["id"]) == original


async def test_an_import_whose_process_died_is_undone_or_finished(admin, monkeypatch):
    desk = await TenantDriver.open(admin.fleet)
    number = await desk.launch()
    content = await exported(admin)

    async def die(*_):
        raise SystemError

    for name, steps in (("early", ("_load", "abandon")), ("late", ("place",))):
        with monkeypatch.context() as patch, pytest.raises(SystemError):
            for step in steps:
                patch.setattr(transfers, step, die)
            await transfers.import_tenant(admin.office, "test", io.BytesIO(content), name, IDENTITY)
        assert (await admin.get(f"/tenants/{name}")).json()["state"] == "importing"
        assert (await admin.post(f"/tenants/{name}/resume")).status_code == 409

    monkeypatch.setattr(housekeeping, "ABANDONED_MS", -1)
    admin.office.job_added.set()
    await until_no_jobs(admin)
    assert [one["name"] for one in await items(admin, "/tenants")] == ["ede", "late"]
    desk.name = "late"
    assert (await desk.view(number)).state == "running"


async def test_an_export_under_load_is_of_one_moment(any_admin):
    desk = await TenantDriver.open(any_admin.fleet)

    async def work():
        while True:
            await desk.count_to(await desk.launch(), 1)

    workers = [asyncio.create_task(work()) for _ in range(3)]
    await eventually(lambda: desk.sql("SELECT 1 FROM cases WHERE number > 3"))
    content = await exported(any_admin)
    for worker in workers:
        worker.cancel()
    await asyncio.wait(workers)
    rows = {"cases": [], "steps": [], "admissions": []}
    for frame in Reader(io.BytesIO(content), Kind.TENANT):
        rows.get(frame.table, []).extend(
            archive.records_of(frame, transfer.plans()[frame.table].table)
        )
    last_steps = {step["number"]: step["sequence"] for step in rows["steps"]}
    assert {case["number"]: case["sequence"] for case in rows["cases"]} == last_steps
    assert {one["open_cases"] for one in rows["admissions"]} == {len(last_steps)}


def test_no_cut_or_flipped_bit_gives_other_rows():
    file, chance = io.BytesIO(), random.Random(1)
    writer = Writer(file, Header(Kind.TENANT, ["0001"], 1, {}))
    list(writer.add("t", ["a", "b"], [(n, chance.randbytes(3)) for n in range(40)]))
    writer.finish()
    sound = file.getvalue()

    def read(content):
        try:
            return list(Reader(io.BytesIO(content), Kind.TENANT))
        except Refusal:
            return None

    assert len(read(sound)[0].rows) == 40
    for at in range(len(sound)):
        assert read(sound[:at]) is None
        flipped = sound[:at] + bytes([sound[at] ^ 1 << chance.randrange(8)]) + sound[at + 1 :]
        assert read(flipped) in (None, read(sound))  # gzip's header has bits that mean nothing


def test_every_tenant_table_can_be_carried_to_another_deployment():
    for name, plan in transfer.plans().items():
        table = plan.table
        keys = [one.columns for one in table.constraints if isinstance(one, UniqueConstraint)]
        keys += [index.columns for index in table.indexes if index.unique]
        keys += [table.primary_key.columns] if table.autoincrement_column is None else []
        assert name == "api_keys" or all("tenant_id" in columns for columns in keys), name
    assert transfer.plans()["outbox"].references == {"destination_id": "destinations"}


def test_the_first_export_imports_nothing_while_other_threads_query(sqlite_url):
    script = f"""
import sys
from marina_management.context import ManagementContext, ManagementSettings
from marina.store.transfer import plans
ManagementContext(ManagementSettings(database_url={sqlite_url!r}, key="key", admin_token="token"))
before = set(sys.modules)
plans()
print(sorted(set(sys.modules) - before))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
