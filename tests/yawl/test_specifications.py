import re

from marina.core.reader import read_specifications
from testbed.corpus import YAWL, needs_shared
from testbed.models import model
from tests.yawl.calling import failed, named, shares_a_fleet, tree

pytestmark = shares_a_fleet


async def test_each_specification_of_a_file_is_returned_by_itself(caller):
    first, second = (model("start > Work > end", uri=uri) for uri in ("one", "two"))
    added = re.search("(?s)<specification .*</specification>", second)[0]
    await caller.upload(first.replace("</specification>", f"</specification>{added}"))
    for uri in ("one", "two"):
        document = await caller.do("getSpecification", **named(uri))
        assert [one.uri for one in read_specifications(document)] == [uri]


async def test_versions_are_compared_as_yawl_compares_them(caller):
    for version in ("1", "1.1"):
        await caller.upload(model("start > Work > end", version=version))

    async def found(**version):
        reply = await caller.call("ib", "getSpecificationData", specuri="Net", **version)
        return None if failed(reply) else tree(reply).findtext("*/specversion")

    assert float(await found(specversion="1.0")) == 1
    assert await found(specversion="1.1") == await found() == "1.1"
    assert await found(specversion="1.10") is None


@needs_shared
async def test_real_specifications_are_described_in_well_formed_xml(caller):
    for name in ("tutorials/ExtendedAttributes", "apromore/orderfulfillment", "samples/wListMaker"):
        document = (YAWL / "specs" / f"{name}.yawl").read_text(encoding="utf-8-sig")
        specification = await caller.upload(document)
        (returned,) = read_specifications(await caller.do("getSpecification", **specification))
        for action in ("getSpecificationData", "getSpecificationDataSchema"):
            await caller.do(action, **specification)
        for task in returned.root.tasks:
            information = await caller.do("taskInformation", taskID=task, **specification)
            assert tree(information).findtext("taskInfo/taskID") == task


async def test_a_model_in_text_is_taken_and_served_as_yawl(caller):
    await caller.upload("model: note\ntasks:\n  Write:\n")
    document = await caller.do("getSpecification", specuri="note", specversion="1.0")
    assert list(read_specifications(document)[0].root.tasks) == ["Write"]
