"""Whom the claims let in, what they get, and what becomes of passwords."""

import asyncio
from dataclasses import replace

import pytest

from marina.core.sso import Rule, is_secure
from testbed.fleet import Fleet, eventually
from testbed.town import PASSWORD, PERMIT
from tests.management.admin import marina
from tests.smtp import MailServer
from tests.sso.towns import RULES, SsoTenant, is_in

in_module_loop = pytest.mark.asyncio(loop_scope="module")
ADMIN = {"realm": {"roles": ["admin"]}}


@pytest.mark.parametrize(
    ("claim", "value", "claims", "fits"),
    [
        ("groups", "a", {"groups": "a"}, True),
        ("groups", "a", {"groups": ["ab", {"a": "a"}, None]}, False),
        ("https://example.org/level", "3", {"https://example.org/level": 3}, True),
        ("staff.active", "true", {"staff": {"active": True}}, True),
        ("staff.active", "*", {"staff": "active"}, False),
        ("sub", "*", {"sub": "1"}, True),
        ("email", "*@example.org", {"email": "Jo@Example.org", "email_verified": True}, True),
        ("email", "*@example.org", {"email": "jo@example.org.test", "email_verified": True}, False),
        ("email", "*", {"email": "jo@example.org", "email_verified": "false"}, False),
        ("email", "jo@example.org", {"email": "jo@example.org"}, False),
    ],
)
def test_a_rule_fits_whole_values_and_only_verified_mail(claim, value, claims, fits):
    assert Rule(claim, value).fits(claims) is fits


def test_plain_http_is_only_for_this_machine():
    assert all(map(is_secure, ["https://example.org/a", "http://localhost:1", "http://[::1]"]))
    others = ["http://example.org", "http://127.0.0.1.example.org", "https://", "javascript:a"]
    assert not any(map(is_secure, others))


@in_module_loop
async def test_a_first_login_makes_the_person_and_later_ones_follow_the_claims(town):
    await town.upload(PERMIT)
    named = {"preferred_username": "jo", "name": "Jo <b>", "email": "jo@example.org"}
    jo = await town.sign_on("s1", **named, groups=["clerks", "leads"], **ADMIN)
    person = (await town.people())["jo"]
    assert (person["name"], person["email"], person["subject"]) == ("Jo <b>", named["email"], "s1")
    assert person["roles"] == ["Clerk", "Lead"] and person["launches"] and person["administrator"]
    assert not person["has_password"] and await jo.get("/people") == 200

    await town.api("PUT", "/rights", json={"role": "Lead", "lead": "*"})
    await town.put_person(login="jo", roles=["Clerk", "Lead", "By hand"])
    await town.sign_on("s1", preferred_username="renamed", groups=["leads"])
    assert (await jo.get("/people"), await jo.get("/reports")) == (403, 200)
    assert (await town.people())["jo"]["roles"] == ["By hand", "Lead"]

    await town.change(rules=[{"claim": "sub", "value": "*"}])  # what a removed rule gave goes too
    jo = await town.sign_on("s1")
    (person,) = (await town.people()).values()
    assert (person["roles"], person["launches"]) == (["By hand"], False)

    revision = (await town.tenant()).record.revision
    await town.sign_on("s1")
    assert (await town.tenant()).record.revision == revision


@in_module_loop
async def test_whom_no_rule_fits_stays_out(town, provider):
    visitor = await town.sign_on("s1", groups=["visitors"])
    assert "no access here" in visitor.text and await town.people() == {}
    await town.begin("s1", visitor)
    assert provider.asked["prompt"] == "login"

    clerk, lead = await town.sign_on("s1"), await town.sign_on("s2", groups=["leads"])
    leaver = await town.sign_on("s3")
    assert not await is_in(await town.sign_on("s3", groups=[])) and not await is_in(leaver)
    assert (await town.people())["s3"]["roles"] == []
    await town.change(rules=[*RULES, {"claim": "groups", "value": "more"}])
    assert await is_in(lead)
    await town.change(rules=RULES[:1])
    assert not await is_in(lead) and await is_in(clerk)


@in_module_loop
async def test_nobody_is_taken_over_without_the_administrators_say(town):
    mail = {"email": "boss@example.org"}
    await town.put_person(login="boss", administrator=True, **mail)
    for claims in ({"preferred_username": "BOSS"}, mail | {"email_verified": True}):
        visitor = await town.sign_on("s1", **claims)
        assert 'the subject "s1"' in visitor.text and not await is_in(visitor)

    await town.change(link="email")
    await town.sign_on("s2", preferred_username="unverified", **mail)
    assert not (await town.people())["unverified"]["administrator"]
    await town.api("DELETE", "/people/unverified")
    await town.sign_on("s1", email_verified=True, **mail)
    assert (await town.people())["boss"]["subject"] == "s1"

    await town.change(link="login")
    await town.put_person(login="clerk")
    for login, expected in (("boss", False), ("admin", False), ("Clerk", True)):
        assert await is_in(await town.sign_on("s3", preferred_username=login)) is expected
    assert {login: one["subject"] for login, one in (await town.people()).items()} == {
        "boss": "s1",
        "clerk": "s3",
    }


@in_module_loop
async def test_an_administrator_links_a_person_by_subject(town):
    await town.put_person(login="jo")
    await town.put_person(login="other")
    admin = await town.admin()
    await admin.get("/people")
    await admin.get(admin.page.xpath("//a[text()='jo']/@href")[0].split(town.added.name)[1])
    await admin.press("Save", {"subject": "s1"})
    jo = await town.sign_on("s1", preferred_username="j.jansen")
    await jo.get("/account")
    assert "User namejo" in jo.text and "Current password" not in jo.text
    assert (await town.put_person(login="other", subject="s1")).status_code == 409
    await town.put_person(login="jo", subject="")
    assert not await is_in(jo)


@in_module_loop
async def test_rules_are_taken_as_people_type_them(town):
    admin = await town.admin()
    await admin.get("/settings/sso")
    assert await admin.press("Save settings", {"claim-4": "groups"}) == 422
    assert "both a claim and a value" in admin.text
    typed = {"value-4": " all ", "roles-1": " Clerk,  Desk, ", "claim-2": "", "value-2": ""}
    await admin.press("Save settings", typed)
    rules = (await town.api("GET", "/sso")).json()["rules"]
    assert {one["value"]: one.get("roles") for one in rules} == {
        "clerks": ["Clerk", "Desk"],
        "admin": None,
        "all": None,
    }


@in_module_loop
async def test_passwords_go_off_and_come_back_without_the_provider(town, provider):
    await town.put_person(login="local", email="local@example.org", password=PASSWORD)
    local, admin, asking = await town.log_in("local"), await town.admin(), town.stranger()
    async with MailServer(town.fleet) as server:
        await asking.get("/reset")
        await asking.press("Mail me a link", {"login": "local"})
        text = (await server.next()).get_body(("plain",)).get_content()
        link = next(word for word in text.split() if "/reset/" in word)

        await admin.get("/settings/sso")
        form = admin.page.xpath("//input[@name='passwords']")[0]
        form.checked = False
        assert await admin.press("Save settings") == 422
        chief = await town.sign_on("chief", **ADMIN)
        await chief.get("/settings/sso")
        chief.page.xpath("//input[@name='passwords']")[0].checked = False
        await chief.press("Save settings")
        assert "are saved" in chief.text
        assert await chief.press("Save settings", {"client_id": "a mistake"}) == 422

        for visitor in (local, admin, await town.log_in("local"), await town.admin()):
            assert not await is_in(visitor)
        assert not local.page.xpath("//input[@type='password']")
        assert await asking.post("/reset", login="local") == 403
        assert (await asking.get("/reset"), await asking.get(link)) == (403, 403)

    provider.down = True
    keys = {"MARINA_URL": town.fleet.url, "MARINA_API_KEY": town.added.api_key}
    assert (await marina("sso", "change", "--passwords", **keys))[0] == 0
    assert await is_in(await town.admin()) and await is_in(chief)
    await town.api("DELETE", "/sso")
    assert not await is_in(chief)
    await chief.get("/login/sso")
    assert chief.path == "/login"
    assert not (await town.api("GET", "/sso")).json()["has_client_secret"]


@in_module_loop
async def test_the_audit_log_has_logins_refusals_and_people_made(town):
    await town.sign_on("s1", preferred_username="jo")
    await town.sign_on("s2", preferred_username="visitor", groups=[])

    async def entries():
        found = (await town.api("GET", "/audit")).json()["items"]
        return found if sum("login" in one["action"] for one in found) == 2 else None

    found = {one["action"]: one for one in await eventually(entries)}
    added, refused = found["person.add"], found["login.fail"]
    assert (added["actor"], added["subject"]) == ("(single sign-on)", "person/jo")
    assert added["details"]["joined"] == ["role/Clerk"] and found["login.sso"]["actor"] == "jo"
    assert (refused["actor"], refused["details"]["subject"]) == ("visitor", "s2")
    assert found["sso.change"]["details"]["client_secret"] == "changed"


async def test_first_logins_at_once_on_two_routers_make_one_person(database_url, provider):
    async with Fleet(database_url, engines=1, routers=2) as fleet:
        town = await SsoTenant.found(fleet)
        for router in fleet.routers:  # as behind one balancer
            router.settings = replace(router.settings, public_url=fleet.url)
        await town.connect(provider)
        provider.put_user("jo", groups=["clerks"])
        begun = [await town.begin("jo") for _ in fleet.urls]
        await asyncio.gather(
            *(
                visitor.get(callback.replace(fleet.url, url))
                for (visitor, callback), url in zip(begun, fleet.urls, strict=True)
            )
        )
        assert [await is_in(visitor) for visitor, _ in begun] == [True, True]
        assert list(await town.people()) == ["jo"]
        await town.close()
