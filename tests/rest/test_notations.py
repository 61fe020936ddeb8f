"""Models as text, on a server."""

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from marina.core.reader import read_specifications
from tests.fleet import serving

pytestmark = pytest.mark.asyncio(loop_scope="module")

TEXT = "# Zoë's own comment\nmodel: note\ntasks:\n  Write:\n    form: http://127.0.0.1/form\n"


async def test_text_is_served_as_yawl_and_as_it_was_written(any_api):
    uploaded = await any_api.upload(TEXT.encode("utf-16"))
    assert (await any_api.send("GET", "/specifications/note/source")).text == TEXT
    document = (await any_api.send("GET", "/specifications/note/document")).content
    assert list(read_specifications(document)[0].root.tasks) == ["Write"]
    assert uploaded["warnings"][0].startswith("Line 4: ")
    assert (await any_api.get("/specifications/note"))["warnings"] == uploaded["warnings"]


async def test_the_source_of_a_yawl_file_is_that_file(api):
    source, document = [
        (await api.send("GET", f"/specifications/hello/{part}")).content
        for part in ("source", "document")
    ]
    assert source == document and source.startswith(b"<?xml")


async def test_a_mistake_is_refused_with_its_line(api):
    problem = await api.post("/specifications", TEXT + "    next: Nowhere\n", 422)
    assert "At line 6" in problem["detail"]


async def test_a_look_up_and_a_calculation_run_by_themselves(api):
    async def register(scope, receive, send):
        plate = Request(scope, receive).query_params["plate"]
        await JSONResponse({"weight": 2400, "owner": {"name": plate}})(scope, receive, send)

    async with serving(register, lifespan="off") as url:
        await api.upload(f"""
model: fee
input: {{plate: text}}
output: {{weight: integer, owner: text, fee: decimal}}
tasks:
  Look up:
    http: GET {url}/?plate={{plate}}
    writes: [weight, owner: response.owner.name]
  Pause: {{wait: 1 second}}
  Price:
    set: {{fee: weight * 0.07}}
""")
        case = await api.launch("fee", {"plate": "A&B 1"})
        ended = await api.get(f"/cases/{case['id']}", wait_seconds=30)
    assert ended["output"] == {"weight": 2400, "owner": "A&B 1", "fee": 168}
