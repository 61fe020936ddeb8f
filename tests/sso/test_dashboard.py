"""The dashboard's single sign-on, and the commands of both."""

import asyncio

import pytest
import pytest_asyncio
from typer.testing import CliRunner

from marina.cli.main import build
from testbed.town import Visitor
from tests.management.admin import TOKEN, administered, items

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(loop_scope="module")
async def admin(shared_fleet):
    async with administered(shared_fleet) as client:
        yield client
        await client.delete("/sso")


async def command(words, typed="", **environment):
    run = await asyncio.to_thread(CliRunner().invoke, build(), words.split(), typed, environment)
    assert run.exit_code == 0, (run.output, run.exception)
    return " ".join(run.output.split())


async def test_operators_log_in_by_name_and_the_token_stays_the_way_back(admin, provider):
    client = provider.register((await admin.get("/sso")).json()["redirect_uri"])
    operator = {"MARINA_ADMIN_URL": admin.url, "MARINA_ADMIN_TOKEN": TOKEN}
    change = f"dashboard-sso change --issuer {provider.url} --client-id {client['client_id']}"
    shown = await command(f"{change} --client-secret", f"{client['client_secret']}\n", **operator)
    assert "Client secret: yes" in shown and "No rule lets anyone in" in shown
    await command("dashboard-sso allow groups=platform", **operator)
    provider.put_user("s1", preferred_username="ops", groups=["platform"])
    provider.put_user("s2", groups=["clerks"])
    visitor, with_token = Visitor(admin.url), Visitor(admin.url)

    async def sign_on(subject):
        await visitor.get(await provider.callback_for(visitor.http, "/login/sso", subject))
        return visitor.response.url.path == "/"

    async def log_in_with_token():
        await with_token.get("/login")
        await with_token.post("/login", token=TOKEN)
        return with_token.response.url.path == "/"

    assert not await sign_on("s2") and "no access here" in visitor.text
    provider.forge = lambda claims: provider.signed(claims | {"aud": "a-tenants-client"})
    assert not await sign_on("s1") and '"aud"' in visitor.text
    provider.forge = None
    assert await sign_on("s1") and await log_in_with_token()
    await visitor.post("/tenants", name="made-by-ops")
    log = await items(admin, "/audit")
    actors = {one["action"]: one["actor"] for one in log}
    assert actors["tenant.add"] == actors["dashboard.login"] == "ops on dashboard from 127.0.0.1"
    assert client["client_secret"] not in f"{log}{shown}"

    await command("dashboard-sso change --no-token-login", **operator)
    for one in (visitor, with_token):
        await one.get("/")
        assert one.response.url.path == "/login" and "Admin token" not in one.text
    assert not await log_in_with_token() and await sign_on("s1")
    provider.down = True
    await command("dashboard-sso change --token-login", **operator)
    assert await log_in_with_token()
    await command("dashboard-sso disallow groups=platform", **operator)
    await command("dashboard-sso remove", **operator)
    await visitor.get("/login/sso")
    assert visitor.response.url.path == "/login" and "single sign-on" not in visitor.text
    for one in (visitor, with_token):
        await one.http.aclose()


async def test_a_tenant_sets_it_up_from_the_command_line(town, provider):
    keys = {"MARINA_URL": town.fleet.url, "MARINA_API_KEY": town.added.api_key}
    await command("sso remove", **keys)
    assert town.redirect_uri in await command("sso show", **keys)
    change = f"sso change --issuer {provider.url} --client-id {town.client['client_id']}"
    await command(f"{change} --client-secret --link email", town.client["client_secret"], **keys)
    await command("sso allow groups=others", **keys)
    await command("sso allow groups=clerks --role Old", **keys)
    await command("sso allow groups=clerks --role Clerk --launches", **keys)
    shown = await command("sso disallow groups=others", **keys)
    assert shown.endswith("ADMINISTRATOR groups clerks Clerk yes no")
    await town.sign_on("jo")
    assert (await town.people())["jo"]["roles"] == ["Clerk"]
