"""A value without a zone is in the tenant's, whichever helper evaluates it."""

import asyncio

import pytest

from marina.core.calendars import Calendar
from marina.core.expressions import holds, saxon
from marina.core.model import Query
from marina.core.step_context import InZone
from marina.runtime.sandbox import Sandbox
from marina.testing import Workflow

WINTER, SUMMER = 1_799_020_800_000, 1_814_400_000_000  # 2027-01-04 and 2027-07-01, 00:00 UTC
CLOCKS = [
    ("Europe/Amsterdam", WINTER, "2027-01-04T01:00:00", "+01:00"),
    ("Europe/Amsterdam", SUMMER, "2027-07-01T02:00:00", "+02:00"),
    ("America/St_Johns", WINTER, "2027-01-03T20:30:00", "-03:30"),
    ("UTC", WINTER, "2027-01-04T00:00:00", "Z"),
]
TRUTHS = [
    "/N/at = current-dateTime()",
    "xs:dateTime(/N/at) eq xs:dateTime(/N/zoned)",
    "(/N/at cast as xs:dateTime) - current-dateTime() = xs:dayTimeDuration('PT0S')",
    "current-date() = xs:date(xs:dateTime(/N/zoned))",
    "current-time() = xs:time(xs:dateTime(/N/zoned))",
    "string(adjust-dateTime-to-timezone(/N/at)) = /N/zoned",
    "timezone-from-dateTime(adjust-dateTime-to-timezone(/N/at)) = implicit-timezone()",
    "count(distinct-values(/N/* ! xs:dateTime(.))) = 1",
    "declare function local:f($a as xs:dateTime) { $a }; local:f(/N/at) = local:f(/N/zoned)",
]


def untrue(context, local, offset):
    values = {"at": f"<at>{local}</at>", "zoned": f"<zoned>{local}{offset}</zoned>"}
    return [text for text in TRUTHS if not holds(Query(text), "N", values, context)]


async def test_tenants_in_several_zones_each_get_their_own(sandbox):
    def of_tenant(tenant, zone, now, local, offset):
        def work(context):
            context.calendar = Calendar(zone)
            return untrue(context, local, offset)

        return sandbox.step(work, now, tenant)

    steps = (of_tenant(tenant, *clock) for tenant, clock in enumerate(2 * CLOCKS))
    assert await asyncio.gather(*steps) == [[]] * 8


async def test_a_full_pool_replaces_a_helper_for_another_zone():
    sandbox = Sandbox(helpers=2)
    query = "adjust-time-to-timezone(xs:time('12:00:00'))"
    try:
        for hours in range(5):
            run = InZone(saxon.run, (hours + 1) * 3_600_000)
            said = await sandbox.run(run, query, "text", "<a/>", 0, tenant=hours)
            assert said == f"12:00:00+0{hours + 1}:00"
        assert len(sandbox.pids) <= 4
    finally:
        await sandbox.close()


async def test_the_test_kit_evaluates_as_a_server_does():
    zone, now, local, offset = CLOCKS[0]
    context = Workflow()._engine.context
    context.now, context.calendar = now, Calendar(zone)
    assert untrue(context, local, offset) == []


@pytest.mark.parametrize("text", ["upper-case(/N/dueDate)", "/N/has-time/text() || 'x'"])
def test_a_query_without_times_runs_on_any_helper(text):
    assert not saxon.may_need_zone(text)
