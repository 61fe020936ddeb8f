from itertools import pairwise

import pytest
from lxml import html

pytestmark = pytest.mark.asyncio(loop_scope="module")

SHORTCUTS = """
model: shortcuts
input: {size: integer}
tasks:
  Assess: {next: {Approve: size > 1, Pay: size > 0, end: otherwise}}
  Approve: {next: {Pay: size > 2, end: otherwise}}
  Pay: {role: Cashier}
"""


@pytest.mark.parametrize(
    ("size", "done", "path"),
    [
        (3, "Assess Approve Pay", "start Assess Approve Pay end"),
        (3, "Assess Approve", "start Assess Approve Pay"),
        (2, "Assess Approve", "start Assess Approve end"),
        (1, "Assess Pay", "start Assess Pay end"),
        (0, "Assess", "start Assess end"),
    ],
)
async def test_a_flow_that_a_choice_did_not_take_is_not_drawn_as_taken(town, size, done, path):
    await town.upload(SHORTCUTS)
    await town.api("POST", "/cases", json={"specification": "shortcuts", "data": {"size": size}})
    for task in done.split():
        assert (await town.api("POST", f"/items/1:{task}/complete", json={})).is_success
    admin = await town.admin()
    await admin.get("/cases/1")
    taken = html.fromstring(admin.response.text).xpath("//*[@data-state='done']/@data-flow")
    assert set(taken) == set(map(" ".join, pairwise(path.split())))
