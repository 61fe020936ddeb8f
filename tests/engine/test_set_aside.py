"""A case that kills its engine is set aside after the second time, and no other is."""

import asyncio
import contextlib
import sys

import pytest

from marina.core.commands import CancelCase, Launch, ResumeCase, RetryIncident, SuspendCase
from marina.core.refusals import Refusal
from marina.store.cases import SET_ASIDE
from marina.store.storage import measure_tenant, read_storage
from marina_engine.crash_marks import CrashMarks
from marina_router.routing import fan_out
from marina_router.services import specifications
from testbed.corpus import ROOT
from testbed.fleet import Fleet, eventually
from tests.engine.driving import Recipient, TenantDriver
from tests.engine.test_stored_texts import EDITING, MB, edit, prose
from tests.kernel.driver import document


@contextlib.asynccontextmanager
async def fragile_engine(fleet, folder):
    """In place of the fleet's engine. Like a keeper, this starts it again whenever it ends."""
    await fleet.stop_engine(1)
    (folder / "fatal").touch()
    command = (sys.executable, "-m", "tests.engine.fragile", fleet.database_url, "1", folder)

    async def keep():
        while True:
            process = await asyncio.create_subprocess_exec(*command, cwd=ROOT)
            try:
                await process.wait()
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()

    keeping = asyncio.create_task(keep())
    try:
        yield lambda: len((folder / "deaths").read_text())
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])


async def answer_to(attempt):
    """The refusal's message, or "". On a slow machine, restarts outlast one call."""
    while True:
        try:
            await attempt()
            return ""
        except Refusal as refusal:
            if refusal.cause != "unavailable":
                return refusal.message


async def test_a_case_that_kills_its_engine_on_loading_can_be_suspended_and_cancelled(
    database_url, tmp_path
):
    async with Fleet(database_url, engines=1) as fleet:
        driver, recipient = await TenantDriver.open(fleet, document=EDITING), Recipient(fleet)
        await driver.subscribe()
        launches = [Launch(document(text=prose(2 * MB)), name) for name in ("load", "sound")]
        fatal, sound = [await driver.launch(one) for one in launches]

        async with fragile_engine(fleet, tmp_path) as deaths:
            answers = await asyncio.gather(
                answer_to(lambda: driver.view(fatal)), answer_to(lambda: driver.view(sound))
            )
            assert ["set aside" in one for one in answers] == [True, False]
            assert await driver.sql("SELECT number, serial FROM incidents") == [(fatal, SET_ASIDE)]
            listed = await fan_out.live_items(await driver.tenant())
            assert [case.number for case in listed] == [sound]
            for command, state in ((SuspendCase(), "suspended"), (ResumeCase(), "damaged")):
                await driver.run(fatal, command)
                assert await driver.sql(f"SELECT state FROM cases WHERE number = {fatal}") == [
                    (state,)
                ]

            await driver.run(fatal, CancelCase())
            view = await driver.view(fatal)
            assert (view.state, view.reference) == ("cancelled", "load")
            assert view.data == f"<Text><text>{prose(2 * MB)}</text></Text>"
            await eventually(lambda: "CaseCancelled" in str(recipient.first_deliveries(fatal)))
            await edit(driver, sound, "done")
            for table in ("incidents", "items", "case_parts"):
                assert await driver.sql(f"SELECT * FROM {table}") == []
            await specifications.unload(await driver.tenant(), driver.specification)
            assert deaths() == 2

            def is_counted(connection):
                return read_storage(connection)[driver.id] == measure_tenant(connection, driver.id)

            await eventually(lambda: fleet.database.snapshot(is_counted))


async def test_a_case_whose_step_kills_its_engine_goes_on_when_retried(sqlite_url, tmp_path):
    async with Fleet(sqlite_url, engines=1) as fleet:
        driver = await TenantDriver.open(fleet, document=EDITING)
        fatal = await driver.launch(Launch(reference="step"))
        async with fragile_engine(fleet, tmp_path) as deaths:
            assert "set aside" in await answer_to(lambda: edit(driver, fatal, "done"))
            assert deaths() == 2
            (tmp_path / "fatal").unlink()
            await driver.run(fatal, RetryIncident(SET_ASIDE))
            assert await driver.sql("SELECT state FROM cases") == [("running",)]
            await edit(driver, fatal, "done")
            assert await driver.sql("SELECT * FROM incidents") == []


async def test_a_launch_that_kills_its_engine_is_refused(sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setattr("marina.runtime.retry.HOLD_SECONDS", 200)
    async with Fleet(sqlite_url, engines=1) as fleet:
        driver = await TenantDriver.open(fleet, document=EDITING)
        async with fragile_engine(fleet, tmp_path) as deaths:
            with pytest.raises(Refusal, match="ended twice"):
                await driver.launch(Launch(reference="step"))
            assert deaths() == 2
            await driver.launch()


def successor(path):
    marks = CrashMarks(path)
    marks.read_predecessor()
    marks.begin()
    return marks


def test_a_case_is_not_blamed_for_ends_that_have_another_cause(tmp_path):
    path, busy, other = tmp_path / "marks", (1, 7), (2, 7)
    marks = successor(path)
    for _ in range(3):  # it is at work at every end, but gets on in between
        marks.running(*busy)
        marks = successor(path)
        assert (marks.is_suspect(busy), marks.culprits) == (True, set())
        marks.clear(busy)

    marks.running(*busy)
    marks = successor(path)
    with marks.large(other):
        marks = successor(path)
    assert (marks.suspects.keys(), marks.culprits) == ({busy, other}, set())
    marks.running(*other)
    marks.idle()
    marks = successor(path)
    assert marks.culprits == set()
    marks.running(*other)
    assert successor(path).culprits == {other}
