import json

import pytest

from tests.offline.clinic import CLINIC, api_of, schedule_visit

pytestmark = pytest.mark.asyncio(loop_scope="module")

STEP = {"item": "/Look_up_client", "at": 1, "fields": {"data/identified": "true"}}


async def give_back(visitor, checkout, token="", work=None):
    fields = {"csrf_token": (await visitor.http.get("/phone/session")).json()["csrf_token"]}
    file = {"file": ("work.json", work or json.dumps({"steps": [STEP]}))}
    path = f"/phone/checkouts/{checkout}/return"
    return await visitor.http.post(path, data=fields | {"token": token}, files=file)


async def test_a_plan_its_key_and_its_token_serve_one_person_and_one_check_out(town):
    await town.upload(CLINIC)
    doctor, colleague = [await town.hire(f"doctor{n}", "Doctor") for n in (1, 2)]
    admin, stranger, api = await town.admin(), town.stranger(), api_of(town)
    items = [f"/items/{await schedule_visit(town)}:Look_up_client/checkout" for _ in range(2)]
    first, second = [(await api.post(one, {"person": "doctor1"}))["id"] for one in items]

    plans = [await one.http.get(f"/phone/checkouts/{first}") for one in (doctor, colleague, admin)]
    assert [one.status_code for one in plans] == [200, 404, 403]
    (export,) = (await town.api("GET", "/audit", params={"kind": "export"})).json()["items"]
    assert export["actor"] == "doctor1" and items[0].startswith(f"/items/{export['case']}:")
    sessions = [(await one.http.get("/phone/session")).json() for one in (doctor, colleague)]
    assert sessions[0]["login"]["key"] != sessions[1]["login"]["key"]

    token = plans[0].headers["return-token"]
    refused = [
        await give_back(stranger, first),
        await give_back(stranger, second, token),
        await give_back(colleague, first),
        await give_back(stranger, first, token, work="{"),
    ]
    assert [one.status_code for one in refused] == [401, 401, 404, 422]
    impossible = json.dumps({"steps": [STEP, STEP]})
    assert (await give_back(stranger, first, token, impossible)).json()["step"] == 2
    assert "1 completed task" in (await give_back(stranger, first, token)).json()["message"]
    assert (await doctor.http.get(f"/phone/checkouts/{first}")).status_code == 409
