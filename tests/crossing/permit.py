"""A model that uses many features at once, and the steps that the tests here share."""

import json

from testbed.fleet import eventually
from testbed.models import model, net, offer, task, var

OPTIONAL = {"optional": "true"}


def permit(version="1.0", check="Check", remark="remark", name="string"):
    apart = offer("Clerk", constraints={"SeparationOfDuties": {"familiarTask": check}})
    letter = {"template": "Dear {name}"}
    return model(
        net(
            "Permit",
            f"start > {check} > Visit > Pay > Approve > Write > end",
            task(check, reads=f"name {remark}", writes=remark, resourcing=offer("Clerk")),
            task("Visit", writes="seen", resourcing=offer("Clerk"), attributes={"due": "P14D"}),
            task("Pay", codelet="Receive", attributes={"message": "paid"}, writes="amount"),
            task("Approve", resourcing=apart),
            task("Write", codelet="Letter", attributes=letter, reads="name", writes="letter"),
            inputs={"name": name},
            locals={
                remark: var(attributes=OPTIONAL),
                "seen": "string=nothing",
                "amount": "long=0",
                "letter": "YDocumentType",
            },
        ),
        version=version,
    )


async def call(town, method, path, body=None, status=None):
    reply = await town.api(method, path, json=body)
    assert reply.status_code == status if status else reply.is_success, reply.text
    return reply.json() if reply.content else None


async def caller_with(town, **rights):
    key = (await call(town, "POST", "/keys", {"name": "program", **rights}))["key"]
    http = town.stranger().http

    def send(method, path, body=None, once=None):
        headers = {"Authorization": f"Bearer {key}"} | ({"Idempotency-Key": once} if once else {})
        return http.request(method, f"{town.fleet.url}/api/v1{path}", json=body, headers=headers)

    return send


async def item_of(town, case, name):
    """Waits until the task is open."""

    async def found():
        items = (await call(town, "GET", f"/items?case={case}"))["items"]
        return next((one for one in items if one["task"] == name), None)

    return await eventually(found)


async def complete(town, case, name, person, data=None, status=None):
    path = f"/items/{(await item_of(town, case, name))['id']}/complete"
    return await call(town, "POST", path, {"person": person, "data": data or {}}, status)


async def launch(town, name="Jansen"):
    asked = {"specification": "Permit", "data": {"name": name}}
    return (await call(town, "POST", "/cases", asked))["id"]


async def take_to_phone(town, visitor, person, case, name):
    """Gives the check-out's id, the token for its return, and the key of what the phone stores."""
    path = f"/items/{(await item_of(town, case, name))['id']}/checkout"
    checkout = (await call(town, "POST", path, {"person": person}))["id"]
    token = (await visitor.http.get(f"/phone/checkouts/{checkout}")).headers["return-token"]
    return checkout, token, await phone_key(visitor)


async def phone_key(visitor):
    return (await visitor.http.get("/phone/session")).json()["login"]["key"]


async def give_back(visitor, checkout, name, fields, token=""):
    csrf = (await visitor.http.get("/phone/session")).json()["csrf_token"]
    work = json.dumps({"steps": [{"item": f"/{name}", "at": 1, "fields": fields}]})
    return await visitor.http.post(
        f"/phone/checkouts/{checkout}/return",
        data={"csrf_token": csrf, "token": token},
        files={"file": ("work.json", work)},
    )
