import asyncio
from time import monotonic

import pytest
from sqlalchemy import update

from marina.core.refusals import Refusal
from marina.store.secrets import is_public, yawl_digest
from marina.store.tables import handles
from marina.store.tenants import Quotas
from marina.web import login_throttle
from marina.web.login_throttle import LoginThrottle
from marina_router.services.yawl_clients import sessions
from tests.yawl.calling import Caller, failed, shares_a_fleet, tree

pytestmark = shares_a_fleet


async def works(caller, handle):
    return await caller.call("ib", "checkConnection", sessionHandle=handle) == "<success/>"


async def test_no_password_but_the_tenants_own_logs_in(caller):
    assert failed(await caller.connect("admin", "YAWL"))
    assert failed(await caller.call("ib", "connect", userid="admin", password=""))
    assert await caller.connect("nobody", "x") == await caller.connect("admin", "x")
    plain = {"password": caller.tenant.yawl_password, "encrypt": "true"}
    assert await works(caller, await caller.do("connect", userid="admin", **plain))


@pytest.mark.parametrize("stock", ["resource", "yWorklet", "yMail", "yDocStore", "yYUI", "YAWL"])
async def test_a_stock_password_logs_nobody_in_until_it_is_changed(caller, service, stock):
    await caller.register(service.url, "stock", stock)
    await caller.do("createAccount", "ia", userID="editor", password=yawl_digest(stock))
    for name in ("stock", "editor"):
        assert "comes with YAWL" in await caller.connect(name, stock)
        await caller.do("updateAccount", "ia", userID=name, password=yawl_digest("our own"))
        assert await works(caller, await caller.connect(name, "our own"))
    assert failed(await caller.call("ia", "newPassword", password=yawl_digest(stock)))
    assert await works(caller, await caller.connect("admin", caller.tenant.yawl_password))


async def test_services_get_no_guessable_digest_to_check_their_own_logins_against(caller, service):
    await caller.register(service.url, "stock", "resource")
    await caller.register(f"{service.url}/mute", "mute")
    for name, password in (("editor", "yEditor"), ("clerk", "her own")):
        await caller.do("createAccount", "ia", userID=name, password=yawl_digest(password))

    listed = tree(await caller.do("getAccounts", "ia") + await caller.do("getYAWLServices", "ia"))
    shown = {
        one.findtext("username") or one.findtext("servicename"): one.findtext("password")
        or one.findtext("servicepassword")
        for one in listed
    }
    assert shown["clerk"] == yawl_digest("her own")
    assert len(set(shown.values())) == 5
    for name in ("stock", "mute", "editor"):
        assert shown[name] and not is_public(shown[name])
        assert failed(await caller.call("ib", "connect", userid=name, password=shown[name]))
    for action in ("getPassword", "getClientAccount"):
        assert shown["editor"] in await caller.do(action, "ia", userID="editor")


async def test_a_handle_that_a_stock_password_once_got_ends(caller, service, monkeypatch):
    await caller.register(service.url, "stock", "resource")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(sessions, "is_public", lambda digest: False)
        handle = await caller.connect("stock", "resource")
    assert not failed(handle)
    assert not await works(caller, handle)


async def test_a_service_without_a_password_cannot_log_in(caller, service):
    await caller.register(service.url, "mute")
    assert failed(await caller.call("ib", "connect", userid="mute", password=""))


async def test_a_handle_works_and_ends_on_every_router(caller, shared_fleet):
    second = await shared_fleet.start_router()
    handle = await caller.connect("admin", caller.tenant.yawl_password)
    caller.router = 1
    assert await works(caller, handle)
    caller.router = 0
    await caller.do("disconnect", sessionHandle=handle)
    caller.router = 1
    assert not await works(caller, handle)
    assert await works(caller, caller.handle)
    await shared_fleet.stop_router(second)


async def test_a_handle_is_worth_nothing_to_another_tenant(caller, shared_fleet, http):
    assert not await works(await Caller.of_new_tenant(shared_fleet, http), caller.handle)


async def test_a_handle_ends_after_an_idle_hour_and_use_puts_that_off(caller, monkeypatch):
    monkeypatch.setattr(sessions, "RENEWAL_SECONDS", 0)

    async def pass_minutes(minutes):
        older = update(handles).values(expires_at=handles.c.expires_at - minutes * 60_000)
        mine = older.where(handles.c.tenant_id == caller.tenant.id)
        await caller.fleet.database.write(lambda connection: connection.execute(mine))

    handle = await caller.connect("admin", caller.tenant.yawl_password)
    for _ in range(2):
        await pass_minutes(50)
        assert await works(caller, handle)
    await pass_minutes(61)
    assert not await works(caller, handle)


async def test_a_new_password_or_a_removal_ends_an_accounts_handles(caller):
    def account(password, doco=""):
        return {"userID": "clerk1", "password": yawl_digest(password), "doco": doco}

    await caller.do("createAccount", "ia", **account("one"))
    assert failed(await caller.call("ia", "createAccount", **account("two")))
    handle = await caller.connect("clerk1", "one")
    await caller.do("updateAccount", "ia", **account("one", "only the text changes"))
    assert await works(caller, handle)
    await caller.do("updateAccount", "ia", **account("two"))
    assert not await works(caller, handle)
    assert failed(await caller.connect("clerk1", "one"))

    own, other = [await caller.connect("clerk1", "two") for _ in range(2)]
    await caller.do("newPassword", "ia", sessionHandle=own, password=yawl_digest("three"))
    assert (await works(caller, own), await works(caller, other)) == (True, False)
    await caller.do("deleteAccount", "ia", userID="clerk1")
    assert not await works(caller, own)
    assert failed(await caller.call("ia", "deleteAccount", userID="admin"))


async def test_removing_a_service_ends_its_handles(caller, service):
    await caller.register(service.url, "mailer", "secret")
    handle = await caller.connect("mailer", "secret")
    assert await works(caller, handle)
    await caller.do("removeYAWLService", "ia", serviceURI=service.url)
    assert not await works(caller, handle)


async def test_a_service_and_an_account_cannot_share_a_name(caller, service):
    assert "account named admin" in await caller.register(service.url, "admin", "mine now")


async def test_wrong_passwords_are_slowed_down_even_if_sent_at_once(caller):
    began = monotonic()
    replies = await asyncio.gather(*(caller.connect("admin", str(n)) for n in range(7)))
    assert all(map(failed, replies))
    assert monotonic() - began >= 0.1 + 0.2 + 0.4
    assert await works(caller, await caller.connect("admin", caller.tenant.yawl_password))


async def test_a_guesser_is_refused_while_the_rightful_caller_elsewhere_gets_in(monkeypatch):
    monkeypatch.setattr(login_throttle, "_LONGEST_PAUSE_SECONDS", 0)
    pacing, stuck = LoginThrottle(), asyncio.Event()

    async def wrong():
        return False

    async def right():
        return True

    for _ in range(login_throttle.FREE_MISTAKES + 1):
        await pacing.attempt("admin", "stranger", wrong)
    queue = [
        asyncio.create_task(pacing.attempt("admin", "stranger", stuck.wait)) for _ in range(20)
    ]
    await asyncio.sleep(0)
    with pytest.raises(Refusal, match="Too many wrong passwords"):
        await pacing.attempt("admin", "stranger", right)
    assert await pacing.attempt("admin", "office", right)
    stuck.set()
    await asyncio.gather(*queue)


async def test_strangers_do_not_use_up_a_tenants_rate(shared_fleet, http):
    caller = await Caller.of_new_tenant(shared_fleet, http, quotas=Quotas(requests_per_second=3))
    for _ in range(10):
        assert not await works(caller, "made up")
    assert await works(caller, caller.handle)
    await shared_fleet.change_settings(caller.tenant.id, quotas=Quotas(requests_per_second=0))
    assert "Slow down" in await caller.call("ib", "checkConnection")
