"""A version is two whole numbers in every interface: 0.10 follows 0.9, and is not 0.1."""

import pytest
import pytest_asyncio
from lxml import etree

from marina.core.reader import read_specifications
from marina.core.versions import normal_version
from marina.store.reference_models import publish_reference
from marina.store.secrets import yawl_digest
from testbed.models import model
from testbed.town import PERMIT
from tests.offline.clinic import api_of
from tests.portal.conftest import shared_fleet, town  # noqa: F401

pytestmark = pytest.mark.asyncio(loop_scope="module")


def numbered(version):
    return model("start > Work > end", version=version)


@pytest_asyncio.fixture(loop_scope="module")
async def api(town):  # noqa: F811
    api = api_of(town)
    for version in ("0.10", "0.9", "0.1", "0.2"):
        await api.upload(numbered(version))
    return api


async def launched(api, version=None):
    member = "" if version is None else f', "version": {version}'
    case = await api.post("/cases", f'{{"specification": "Net"{member}}}')
    return case["specification"]["version"]


async def test_the_highest_is_launched_and_versions_are_listed_in_order(api):
    assert await launched(api) == "0.10"
    listed = await api.all("/specifications/Net/versions")
    assert [one["version"] for one in listed] == ["0.1", "0.2", "0.9", "0.10"]


async def test_any_spelling_names_the_same_version(api):
    await api.upload(numbered("2"))
    for given, meant in (("0.1", "0.1"), ("0.10", "0.10"), ("2", "2.0"), ("0.09", "0.9")):
        assert await launched(api, f'"{given}"') == meant
        [case] = await api.all("/cases", specification="Net", version=given)
        assert case["specification"]["version"] == meant
        [lease] = await api.lease("Work", specification="Net", version=given, limit=9)
        assert lease["item"]["case"] == case["id"]
    assert normal_version("newest") == "newest"
    await api.get("/specifications/Net", 404, version="newest")


async def test_a_json_number_is_read_by_its_digits_unless_it_may_have_lost_some(api):
    assert [await launched(api, one) for one in ("0.10", "0.9")] == ["0.10", "0.9"]
    poll = '{"tasks": ["Work"], "specification": "Net", "limit": 9, "version": 0.10}'
    assert [one["item"]["case"] for one in (await api.post("/leases", poll))["items"]] == ["1"]
    problem = await api.post("/cases", {"specification": "Net", "version": 0.10}, 422)
    assert "could also mean 0.10" in problem["detail"]
    await api.post("/cases", {"specification": "Net", "version": True}, 422)


async def test_the_portal_offers_the_highest_and_lists_it_first(api, town):  # noqa: F811
    admin = await town.admin()
    await admin.get("/launch")
    assert "Version 0.10" in admin.text and "0.9" not in admin.text
    await admin.get("/models")
    assert admin.page.xpath("//td[@data-label='Version']/text()") == ["0.10", "0.9", "0.2", "0.1"]


async def test_yawl_gets_the_highest_when_it_names_none(api, town):  # noqa: F811
    async def call(**form):
        url = f"{town.fleet.url}/yawl-{town.added.name}/ib"
        return etree.fromstring((await api.http.post(url, data=form)).content)

    password = yawl_digest(town.added.yawl_password)
    handle = (await call(action="connect", userID="admin", password=password)).text
    for named, meant in (({}, "0.10"), ({"specversion": "0.1"}, "0.1")):
        case = await call(action="launchCase", sessionHandle=handle, specuri="Net", **named)
        assert (await api.get(f"/cases/{case.text}"))["specification"]["version"] == meant


async def test_a_configured_model_gets_the_next_version(api):
    async def configured(published):
        document = PERMIT.decode().replace(">1.0</version>", f">{published}</version>")
        [read] = read_specifications(document)
        await api.fleet.database.write(publish_reference, "permit", document, read)
        return (await api.post("/references/permit/configurations", {"choices": {}}))["version"]

    made = [await configured(published) for published in ("1.9", "1.9", "1.2", "1.20")]
    assert made == ["1.9", "1.10", "1.11", "1.20"]
