"""Keys with scopes, an expiry, or only some models. test_permissions.py walks their routes."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from marina.store.tables import api_keys
from testbed.fleet import eventually
from testbed.models import model, net, task
from testbed.town import PortalTenant
from tests.rest.api import Api

pytestmark = pytest.mark.asyncio(loop_scope="module")


def waiting(name, **more):
    """A model whose task and message have the same names as the other's."""
    paid = task("Paid", codelet="Receive", automated=True, attributes={"message": "paid"})
    root = net(name, "start > Check > Paid > end", paid, inputs={"text": "string"})
    return model(root, identifier=f"id-{name}", **more)


async def two_models(deployed):
    """A tenant, and the same as a key sees it that is limited to Ours."""
    api = await Api.of_new_tenant(*deployed)
    for name in ("Theirs", "Ours"):
        await api.upload(waiting(name))
    made = await api.post("/keys", {"name": "ours", "models": ["Ours"]})
    assert made["models"] == ["id-Ours"]
    return api, made["key"]


async def launch(api, name, reference="", checked=False):
    case = (await api.launch(name, {"text": "jansen"}, reference=reference))["id"]
    if checked:
        await api.post(f"/items/{case}:Check/complete")
    return case


async def test_lists_searches_reports_and_polls_hold_only_its_models(any_deployed):
    api, key = await two_models(any_deployed)
    theirs, first = await launch(api, "Theirs"), await launch(api, "Ours")
    await api.upload(waiting("Ours", version="2.0"))
    second = (await api.launch("Ours", {"text": "jansen"}, version="2.0"))["id"]
    for case in (theirs, first):
        await api.post(f"/items/{case}:Check/claim", {"person": "admin"})

    async def seen(path, member, token=key):
        return sorted(one[member] for one in (await api.call("GET", path, token=token))["items"])

    async def indexed():
        reply = await api.send("GET", "/cases?q=jansen")
        return reply.is_success and len(reply.json()["items"]) == 3

    await eventually(indexed)
    for path, member in (("/cases", "id"), ("/cases?q=jansen", "id"), ("/items?q=jansen", "case")):
        assert await seen(path, member) == [first, second]
    assert await seen("/specifications", "uri") == ["Ours", "Ours"]
    assert await seen("/cases?specification=Theirs", "id") == []
    assert await seen(f"/items?case={theirs}", "id") == []
    assert await seen("/people/admin/work", "case") == [first]
    assert await seen("/people/admin/work", "case", None) == [theirs, first]
    assert "Theirs" in (await api.send("GET", "/reports")).text
    report = (await api.send("GET", "/reports", token=key)).text
    assert "Ours" in report and "Theirs" not in report

    await launch(api, "Theirs")
    polled = await api.post("/leases", {"tasks": ["Check"], "limit": 9}, token=key)
    assert [one["item"]["case"] for one in polled["items"]] == [second]
    await api.post(f"/leases/{polled['items'][0]['id']}/complete", token=key)
    await api.post("/cases", {"specification": "Theirs"}, 404, token=key)


async def test_a_wider_keys_reply_is_not_replayed_to_it(deployed):
    api, key = await two_models(deployed)
    body = {"specification": "Theirs", "data": {"text": "jansen"}}
    await api.post("/cases", body, key="order-1")
    assert not (await api.send("POST", "/cases", body, key="order-1", token=key)).is_success


async def test_a_key_expires_and_its_replacement_keeps_its_rights(api, monkeypatch):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0)
    rights = {"scopes": ["work", "launch"], "models": ["hello"], "expires_at": tomorrow.isoformat()}
    old = await api.post("/keys", {"name": "site"} | rights)
    await api.post(f"/keys/{old['id']}/rotate", {"grace_seconds": 600})
    new = await api.post(f"/keys/{old['id']}/rotate")  # the grace is not the key's own expiry
    assert (new["scopes"], new["models"]) == (["launch", "work"], old["models"])
    assert datetime.fromisoformat(new["expires_at"]) == tomorrow
    await api.call("GET", "/me", token=new["key"])
    monkeypatch.setattr(
        "marina_router.services.api_keys.now_ms", lambda: tomorrow.timestamp() * 1000
    )
    await api.call("GET", "/me", status=401, token=new["key"])


@pytest.mark.parametrize(
    "wrong",
    [
        {"scopes": []},
        {"scopes": ["write"]},
        {"models": []},
        {"models": ["helo"]},
        {"expires_at": "1960-01-01T00:00:00Z"},
        {"read_only": True, "scopes": ["work"]},
    ],
    ids=str,
)
async def test_a_mistake_never_gives_a_wider_key(deployed, wrong):
    api = await Api.of_new_tenant(*deployed)
    problem = await api.post("/keys", {"name": "site"} | wrong, 422)
    assert problem["errors"][0]["pointer"].startswith(f"#/{next(iter(wrong))}")


async def test_keys_from_before_scopes_keep_their_rights(api):
    reader = (await api.post("/keys", {"name": "reports"}))["id"]

    def as_released(connection):
        theirs = update(api_keys).where(api_keys.c.tenant_id == api.tenant.id)
        connection.execute(theirs.values(scopes="", read_only=api_keys.c.id == int(reader)))

    await api.fleet.database.write(as_released)
    keys = (await api.get("/keys"))["items"]
    assert [(one["scopes"], one["read_only"], one["models"]) for one in keys] == [
        (["administer"], False, None),
        (["read"], True, None),
    ]


async def test_a_narrower_key_does_not_count_as_the_last_that_can_make_keys(api):
    await api.post("/keys", {"name": "some", "models": ["hello"]})
    await api.post("/keys", {"name": "worker", "scopes": ["work"]})
    await api.call("DELETE", f"/keys/{(await api.get('/me'))['key']['id']}", status=409)


async def test_an_administrator_makes_replaces_and_revokes_keys_in_the_portal(api):
    town = PortalTenant(api.fleet, api.tenant)
    admin = await town.admin()
    await admin.get("/settings/keys")
    assert await admin.press("Make key", {"name": "site", "days": "90"}) == 422
    assert "Choose what the key may do." in admin.text
    [hello] = admin.page.xpath("//*[@name='model']/@value")
    await admin.press("Make key", {"scope": "launch", "model": hello})
    first = admin.page.get_element_by_id("new-key").text
    shown = (await api.call("GET", "/me", token=first))["key"]
    assert (shown["name"], shown["scopes"], shown["models"]) == ("site", ["launch"], [hello])
    assert shown["expires_at"]
    await admin.post(f"/settings/keys/{shown['id']}/rotate")
    second = admin.page.get_element_by_id("new-key").text
    await api.call("GET", "/me", status=401, token=first)
    shown = (await api.call("GET", "/me", token=second))["key"]
    await admin.post(f"/settings/keys/{shown['id']}/revoke")
    assert "The key is revoked." in admin.text and second not in admin.response.text
    await api.call("GET", "/me", status=401, token=second)
    await town.close()
