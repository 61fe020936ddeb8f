import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from testbed.fleet import serving

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_look_up_a_wait_and_a_calculation_run_by_themselves(driver):
    async def register(scope, receive, send):
        plate = Request(scope, receive).query_params["plate"]
        await JSONResponse({"weight": 2400, "owner": {"name": plate}})(scope, receive, send)

    async with serving(register, lifespan="off") as url:
        await driver.upload(f"""
model: fee
variables: {{plate: text = A&B 1}}
output: {{weight: integer, owner: text, fee: decimal}}
tasks:
  Look up:
    http: GET {url}/?plate={{plate}}
    writes: [weight, owner: response.owner.name]
  Pause: {{wait: PT0.1S}}
  Price:
    set: {{fee: weight * 0.07}}
""")
        result = await driver.result(await driver.launch("fee"))
    assert [result[name] for name in ("weight", "owner", "fee")] == ["2400", "A&B 1", "168"]


async def test_a_calculation_on_a_missing_number_is_an_incident(driver):
    variables = "variables: {weight: integer, fee: decimal}"
    await driver.upload(f"model: fee\n{variables}\ntasks:\n  Price:\n    set: {{fee: weight * 2}}")
    assert "fee" in (await driver.incident(await driver.launch("fee"))).message


async def test_a_query_that_fails_names_the_line_of_the_text(driver):
    variables = "variables: {n: integer = 0, each: decimal}"
    await driver.upload(f"model: share\n{variables}\ntasks:\n  Divide:\n    set: {{each: 10 / n}}")
    assert "at line 5 failed" in (await driver.incident(await driver.launch("share"))).message
