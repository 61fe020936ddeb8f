"""A file that one case passes to another belongs to both, until the last is erased."""

import pytest

from marina.core.refusals import Refusal
from marina.store.attachments import read_attachment
from marina.store.people import Person
from marina_router.services.attachments import attach, fetch
from testbed.fleet import eventually
from testbed.models import model, net, task

pytestmark = pytest.mark.asyncio(loop_scope="module")

FILE = {"file": "YDocumentType"}
UPLOADER, CLERK = Person(id="ann", login="ann"), Person(id="bob", login="bob")
OTHER = model(
    net("Other", "start > Work > end", task("Work", writes="file"), inputs=FILE, outputs=FILE)
)
STARTED = OTHER.replace('isRootNet="true"', 'isRootNet="true" startMessage="filed"')


def giver(codelet, writes="", **attributes):
    give = task("Give", codelet=codelet, reads="file", writes=writes, attributes=attributes)
    first = task("Upload", writes="file")
    return model(net("Net", "start > Upload > Give > end", first, give, locals=FILE))


def partner(codelet, **attributes):
    take = task("Take", codelet=codelet, reads="file", writes="file", attributes=attributes)
    blank = {"file": "YDocumentType=<id>0</id><name>none</name>"}
    return model(net("Other", "start > Take > Work > end", take, locals=blank))


WAYS = {
    "chain": (giver("Chain", specification="Other"), OTHER),
    "launching message": (giver("Send", message="filed", key="k"), STARTED),
    "message": (giver("Send", message="m", key="k"), partner("Receive", message="m", key="k")),
    "meeting": (giver("Meet", point="p"), partner("Meet", point="p")),
}


async def tenant_of(driver):
    return await driver.fleet.router.tenant(driver.name)


async def upload_in(driver, number, step, owner=None):
    file_id = await attach(await tenant_of(driver), UPLOADER, owner or number, "a.pdf", b"plan")
    await driver.complete(number, step, file=f"<id>{file_id}</id><name>a.pdf</name>")
    return str(file_id)


async def other_case(driver):
    [number] = await eventually(lambda: driver.cases_of("Other"))
    await driver.until(number, lambda view: any(item.task == "Work" for item in view.items))
    return number


@pytest.mark.parametrize("way", WAYS)
async def test_a_passed_file_opens_in_the_other_case_and_goes_with_the_last(any_office, way):
    driver = any_office
    await driver.upload(*WAYS[way])
    if way in ("message", "meeting"):
        await driver.launch("Other")
    first, tenant = await driver.launch(), await tenant_of(driver)
    file_id = await upload_in(driver, first, "Upload")
    other = await other_case(driver)
    seen = (await driver.view(other)).data
    assert (await fetch(tenant, CLERK, file_id, other, seen)).content == b"plan"
    await driver.result(first)
    await driver.erase(first)
    assert (await fetch(tenant, CLERK, file_id, other, seen)).content == b"plan"
    values = {} if way in ("message", "meeting") else {"file": "<id>0</id><name>none</name>"}
    await driver.complete(other, "Work", **values)
    await driver.erase(other)
    assert await tenant.read(read_attachment, int(file_id)) is None


async def test_a_nested_case_gives_its_file_back_and_a_strangers_is_not_passed(driver):
    await driver.upload(giver("Nest", "file", specification="Other"), OTHER)
    first, stranger, tenant = await driver.launch(), await driver.launch(), await tenant_of(driver)
    foreign = await upload_in(driver, first, "Upload", owner=stranger)
    nested = await other_case(driver)
    with pytest.raises(Refusal, match="no such file"):
        await fetch(tenant, CLERK, foreign, nested, foreign)
    file_id = await upload_in(driver, nested, "Work")
    await driver.result(first)
    await driver.erase(nested)
    assert (await fetch(tenant, CLERK, file_id, first, file_id)).content == b"plan"
