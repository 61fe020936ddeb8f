"""Which references count as the same."""

import pytest

from marina.core import commands
from marina.core.refusals import Refusal
from marina_router.services import cases, specifications
from testbed.models import model
from tests.automation.test_messages import tenant_of, with_attributes
from tests.kernel.driver import ADMIN

pytestmark = pytest.mark.asyncio(loop_scope="module")
UNIQUE = with_attributes(model("start > A > end", version="0.2"), uniqueReference="true")


async def launch(driver, version, reference):
    tenant = await tenant_of(driver)
    chosen = specifications.loaded(tenant, "Net", version).id
    return await cases.launch(tenant, chosen, ADMIN, commands.Launch(None, reference))


async def test_spaces_around_a_reference_do_not_make_it_another(any_office):
    await any_office.upload(UNIQUE)
    first = await launch(any_office, "0.2", "Z ")
    with pytest.raises(Refusal, match=f'case {first} already has the reference "Z"'):
        await launch(any_office, "0.2", "\tZ")


async def test_an_open_case_on_a_version_without_the_rule_counts(any_office):
    await any_office.upload(model("start > A > end"), UNIQUE)
    old = await launch(any_office, "0.1", "Z")
    with pytest.raises(Refusal, match=f'case {old} already has the reference "Z"'):
        await launch(any_office, "0.2", "Z")
    await any_office.complete(old, "A")
    assert await launch(any_office, "0.2", "Z") > old
