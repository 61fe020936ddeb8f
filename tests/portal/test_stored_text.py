import pytest

from marina.store.worklist import case_rows
from testbed.models import model

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_commit_stores_text_that_looks_like_an_array_as_it_is(postgresql_town):
    town = postgresql_town
    await town.upload(model("start > A > end"))
    texts = ["", "NULL", 'a","b', "back\\slash\\", '\\"', "{é, 😀}"]
    numbers = [await town.launch(reference=text) for text in texts]
    rows = await (await town.tenant()).read(case_rows, numbers)
    assert [rows[number].reference for number in numbers] == texts
