"""What the provider sends, and where Marina may call it."""

import base64
import json
import ssl
import time
from pathlib import Path

import httpx
import pytest
from joserfc.jwk import OctKey, RSAKey

from marina.core.refusals import Refusal
from marina.node.certificate import self_signed
from marina.schemas.secrets import SecretRequest
from marina_router.services.secrets import stored
from marina_router.services.secrets.calls import usable_secret
from tests.sso.towns import SsoTenant, is_in

pytestmark = pytest.mark.asyncio(loop_scope="module")


def unsigned(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


async def test_only_a_genuine_token_for_this_login_lets_anyone_in(town, provider):
    provider.forge = provider.signed  # so each refusal below is for its one difference
    assert await is_in(await town.sign_on("first"))
    earlier, stranger = provider.last_token, RSAKey.generate_key(2048)
    public = OctKey.import_key(provider.key.as_dict(private=False)["n"])
    own = town.client["client_id"]

    def changed(**changes):
        return lambda claims: provider.signed(
            {name: value for name, value in (claims | changes).items() if value is not None}
        )

    for forge, reason in [
        (changed(exp=int(time.time()) - 120), "has expired"),
        (changed(exp=None), '"exp"'),
        (changed(nbf=int(time.time()) + 3600), '"nbf"'),
        (lambda _: earlier, '"nonce"'),
        (changed(nonce=None), '"nonce"'),
        (unsigned, "not signed"),
        (lambda claims: provider.signed(claims, stranger), "not signed"),
        (lambda claims: provider.signed(claims, public, "HS256"), "not signed"),
        (lambda _: "no token", "not signed"),
        (changed(aud="another-client"), '"aud"'),
        (changed(aud=[own, "another-client"], azp="another-client"), '"azp"'),
        (changed(iss=f"{provider.url}/other"), '"iss"'),
        (changed(sub=""), '"sub"'),
        (changed(sub="a\0b"), '"sub"'),
        (changed(at_hash="AAAA"), '"at_hash"'),
    ]:
        provider.forge = forge
        visitor = await town.sign_on("second")
        assert visitor.path == "/login" and reason in visitor.text, visitor.text
        assert not await is_in(visitor)
    assert list(await town.people()) == ["first"]


async def test_a_callback_works_once_and_only_in_the_browser_that_began_it(town, provider):
    provider.put_user("jo", groups=["clerks"])
    visitor, callback = await town.begin("jo", start="/login/sso?next=/account")
    other, _ = await town.begin("jo")
    for stranger in (town.stranger(), other):
        await stranger.get(callback)
        assert "out of date" in stranger.text and not await is_in(stranger)

    authorize = f"{provider.url}/oauth2/authorize"
    visitor, callback = await town.begin("jo", visitor, "/login/sso?next=/account")
    before = httpx.Cookies(visitor.http.cookies)
    second = await visitor.http.post(authorize, params=provider.asked, data={"sub": "jo"})
    await visitor.get(callback)
    assert visitor.path == "/account"
    for replayed, reason in ((callback, "invalid_grant"), (second.headers["location"], "of date")):
        copy = town.stranger()
        copy.http.cookies = before
        await copy.get(replayed)
        assert reason in copy.text and not await is_in(copy)


async def test_a_code_from_another_login_fails_pkce(town, provider):
    provider.put_user("jo", groups=["clerks"])
    (_, theirs), (visitor, own) = await town.begin("jo"), await town.begin("jo")
    await visitor.get(httpx.URL(own).copy_set_param("code", httpx.URL(theirs).params["code"]))
    assert "invalid_grant" in visitor.text and not await is_in(visitor)


async def test_a_login_ends_in_its_time_and_leads_only_to_own_pages(town, provider, monkeypatch):
    provider.put_user("jo", groups=["clerks"])
    visitor, callback = await town.begin("jo", start=f"/login/sso?next={provider.url}/")
    await visitor.get(callback)
    assert visitor.path == "/work"

    late, callback = await town.begin("jo")
    now = int(time.time() * 1000)
    monkeypatch.setattr("marina.web.sso.login.now_ms", lambda: now + 16 * 60_000)
    await late.get(callback)
    assert "out of date" in late.text
    for hours, expected in ((11, True), (13, False)):  # using it does not extend it
        later = now + hours * 3_600_000
        monkeypatch.setattr("marina_router.services.portal_logins.now_ms", lambda at=later: at)
        assert await is_in(visitor) is expected


async def test_nothing_that_is_meant_for_one_tenant_works_at_another(town, provider):
    other = await SsoTenant.found(town.fleet)
    shared = provider.register(town.redirect_uri, f"{other.url}/login/sso/callback")
    await town.connect(provider, shared)
    await other.connect(provider, shared)
    inside = await town.sign_on("jo")
    token = provider.last_token

    visitor, callback = await town.begin("jo")
    for source, path in ((visitor, callback.removeprefix(town.url)), (inside, "/work")):
        copy = other.stranger()
        copy.http.cookies = {cookie.name: cookie.value for cookie in source.http.cookies.jar}
        await copy.get(path)
        assert copy.path == "/login"
    provider.forge = lambda _: token
    assert '"nonce"' in (await other.sign_on("jo")).text
    await other.connect(provider)
    assert '"aud"' in (await other.sign_on("jo")).text
    assert await other.people() == {}
    await other.close()


async def test_the_providers_refusals_are_explained(town, provider):
    provider.put_user("jo", groups=["clerks"])
    visitor, callback = await town.begin("jo", action="deny")
    await visitor.get(httpx.URL(callback).copy_set_param("state", provider.asked["state"]))
    assert "did not log you in: access_denied" in visitor.text
    visitor, callback = await town.begin("jo")
    await visitor.get(httpx.URL(callback).copy_set_param("iss", f"{provider.url}/other"))
    assert "another provider" in visitor.text
    await town.change(client_secret="a wrong one")
    assert "invalid_client" in (await town.sign_on("jo")).text


async def test_claims_may_come_from_the_user_info_of_the_same_subject(town, provider):
    provider.user_info = {"realm": {"roles": ["admin"]}}
    await town.sign_on("jo")
    assert (await town.people())["jo"]["administrator"]
    await town.change(rules=[{"claim": "email", "value": "*@example.org"}])
    for email, expected in (("jo@example.org", True), ("another@example.org", False)):
        provider.user_info = {"email": email, "email_verified": True}
        assert await is_in(await town.sign_on("jo", email="jo@example.org")) is expected
    provider.user_info |= {"sub": "someone else"}
    assert "about someone else" in (await town.sign_on("jo")).text


async def test_every_call_keeps_to_the_callback_rules(town, provider):
    with provider.serving("127.0.0.2") as barred:
        asked = {"issuer": barred, "client_secret": "any"}
        assert "private network" in (await town.api("PATCH", "/sso", json=asked)).text
        for name, path in {
            "token_endpoint": "/oauth2/token",
            "jwks_uri": "/jwks",
            "userinfo_endpoint": "/userinfo",
        }.items():
            provider.announce = {name: barred + path}
            await town.change(client_secret=town.client["client_secret"])
            assert "private network" in (await town.sign_on("jo")).text
    assert [url for url in provider.calls if url.startswith(barred)] == []


async def test_the_client_secret_goes_only_where_it_was_meant_to(town, provider):
    secret = town.client["client_secret"]
    with provider.serving() as elsewhere:
        refused = await town.api("PATCH", "/sso", json={"issuer": elsewhere})
        assert "needs the client secret anew" in refused.text
        provider.announce = {"token_endpoint": f"{elsewhere}/oauth2/token"}
        assert "may not be sent to" in (await town.sign_on("jo")).text
    assert f"{elsewhere}/oauth2/token" not in provider.calls

    with pytest.raises(Refusal, match="only for single sign-on"):  # not for models or webhooks
        await usable_secret(await town.tenant(), "sso-client", provider.url)

    admin = await town.admin()
    await admin.get("/settings/sso")
    assert secret not in admin.response.text + (await town.api("GET", "/sso")).text
    database = Path(town.fleet.database_url.removeprefix("sqlite:///"))
    stored = b"".join(file.read_bytes() for file in database.parent.glob("marina.db*"))
    assert town.client["client_id"].encode() in stored and secret.encode() not in stored


async def test_a_provider_may_have_a_certificate_of_the_tenants_own_ca(town, provider, tmp_path):
    (pem := tmp_path / "provider.pem").write_text(self_signed("127.0.0.1"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    with provider.serving(tls=tls) as issuer:
        changes = town.client | {"issuer": issuer}
        assert "certificate" in (await town.api("PATCH", "/sso", json=changes)).text
        tenant, ca = await town.tenant(), SecretRequest("ca", hosts=[issuer], ca=pem.read_text())
        await stored.put(tenant, ca, tenant.change)
        await town.change(**changes)
        assert await is_in(await town.sign_on("jo"))


async def test_settings_that_cannot_work_are_refused(town, provider):
    before = (await town.api("GET", "/sso")).json()
    for changes, reason in [
        ({"issuer": f"{provider.url}/"}, "says that its issuer is"),
        ({"issuer": f"{provider.url}/nowhere"}, "answered 404"),
        ({"issuer": provider.url.replace("http", "ftp")}, "https://"),
        ({"issuer": "http://127.0.0.1:99999"}, "https://"),
        ({"rules": [], "passwords": False}, "nobody can log in"),
        ({"rules": [{"claim": "groups", "value": ""}]}, "value"),
    ]:
        refused = await town.api("PATCH", "/sso", json=changes)
        assert refused.status_code == 422 and reason in refused.text, refused.text
    assert (await town.api("GET", "/sso")).json() == before
