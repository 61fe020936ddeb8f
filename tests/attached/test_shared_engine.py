"""The isolation test of YAWL's interfaces, for tenants that share an attached engine."""

import re

import pytest_asyncio

from tests.yawl.calling import failed, named, shares_a_fleet, tree
from tests.yawl.examples import VOTERS, VOTES
from tests.yawl.test_isolation import EVERY_ACTION, every_field

pytestmark = shares_a_fleet

# These end the stranger's own session, or hold it.
LEFT_OUT = ("disconnect", "holdTenant")
SECRET_VOTERS = VOTERS.replace(">a<", ">secret<")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def neighbours(shared_site):
    """An owner with a case that it brought along and one launched since, and a stranger."""
    site = shared_site
    stock, owner, stranger = await site.stock(), await site.tenant(), await site.tenant()
    data = f"<Votes>{SECRET_VOTERS}</Votes>"
    await stock.direct.launch(await stock.direct.upload(VOTES), data, caseid="4711")
    await stock.share(owner, stranger)
    await owner.launch(named("Votes"), data, caseid="4712")
    for case in ("4711", "4712"):
        await owner.check_out(f"{case}:Vote")
    local_ids = tree(await stock.direct.do("getAllRunningCases")).xpath("//caseID/text()")
    await stranger.launch(await stranger.upload(VOTES), f"<Votes>{VOTERS}</Votes>")
    return stock, owner, stranger, local_ids


async def test_neither_the_global_nor_the_local_ids_of_another_tenant_lead_anywhere(neighbours):
    stock, owner, stranger, local_ids = neighbours
    heard = await stock.site.service(stranger)
    before = await owner.do("exportAllCaseStates")
    assert "secret" in before

    async def answers(interface, action, case):
        ways = every_field(interface, case, "Votes", "nobody", "nowhere", [])
        for fields in ways:
            del fields["caseid" if action == "launchCase" else "password"]
        replies = [await stranger.call(interface, action, **fields) for fields in ways]
        assert not re.search("secret|marina-", "".join(replies)), action
        return [reply.replace(case, "…") if failed(reply) else reply for reply in replies]

    for interface, action in EVERY_ACTION:
        if action not in LEFT_OUT:
            await answers(interface, action, "4713")  # which may change the stranger's own things
            unknown = await answers(interface, action, "4713")
            for case in {"4712", *local_ids}:
                foreign = await answers(interface, action, case)
                assert foreign == unknown or action == "launchCase", action
    assert await owner.do("exportAllCaseStates") == before
    assert not re.search(r"secret|>471[12][.<]|'471[12]'", str(heard.forms))


async def test_the_json_api_finds_nothing_of_another_tenant(neighbours):
    stock, owner, stranger, local_ids = neighbours
    assert (await stock.site.api(owner, "GET", "/cases/4712")).status_code == 200
    for case in {"4712", *local_ids}:
        for method, path in [
            ("GET", f"/cases/{case}"),
            ("GET", f"/cases/{case}/history"),
            ("GET", f"/items/{case}.1:Vote"),
            ("POST", f"/cases/{case}/cancel"),
        ]:
            assert (await stock.site.api(stranger, method, path)).status_code == 404
    for path in ("/cases", "/items"):
        listed = (await stock.site.api(stranger, "GET", path)).json()["items"]
        assert listed
        assert not [one for one in listed if one["id"].startswith(("4711", "4712"))]
