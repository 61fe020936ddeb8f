"""Messages between callers and cases, on two engines and both databases."""

import asyncio

import httpx
import pytest
from msgspec.structs import replace
from starlette.responses import PlainTextResponse

from marina.core import commands
from marina.core.automation.messages import new_message
from marina.core.refusals import Cause, Refusal
from marina.protocol.messages import MoveCases
from marina.runtime.background import now_ms
from marina.runtime.memory import Hold
from marina.schemas.errors import BusinessError
from marina.store import message_table
from marina.store import messages as stored
from marina.store.destinations import DEFAULT_WORKLIST, Destination, Kind, put_destination
from marina.store.message_table import MessageRow, State
from marina.store.storage import add_bytes, measure
from marina.store.tenants import Quotas
from marina_router.services import cases, messages, specifications
from marina_router.services.idempotency import Claim
from marina_router.services.messages import delivery
from testbed.fleet import eventually, serving
from testbed.models import model, net, task
from tests.automation.test_cooperation import deliver_everything_twice, related
from tests.browser import assert_usable, browsing, needs_chromium
from tests.kernel.driver import ADMIN
from tests.management.admin import administered
from tests.management.test_transfer import exported

pytestmark = pytest.mark.asyncio(loop_scope="module")


def order(flows="start > Pay > end", amount="long", **options):
    pay = task("Pay", codelet="Receive", reads="key", writes="amount")
    pay.attributes = {"message": "paid"}
    root = net("Net", flows, pay, inputs={"key": "string"}, locals={"amount": amount})
    return model(root, **options)


def with_attributes(document, **attributes):
    text = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return document.replace('isRootNet="true"', f'isRootNet="true" {text}')


def application(*tasks, flows="start > Work > end", **attributes):
    root = net("Application", flows, *tasks, inputs={"amount": "long"})
    return with_attributes(model(root), startMessage="applied", **attributes)


def sender(message="paid", **attributes):
    tell = task("Tell", codelet="Send", reads="key amount")
    tell.attributes = {"message": message, **attributes}
    inputs = {"key": "string", "amount": "long"}
    return model(net("Sender", "start > Tell > end", tell, inputs=inputs))


async def tenant_of(driver):
    return await driver.fleet.router.tenant(driver.name)


async def send(
    driver, name="paid", key="k", id="", keep=60, broadcast=False, any_case=False, **data
):
    message = new_message(name, key, data, broadcast, keep, any_case)
    return await messages.send(await tenant_of(driver), ADMIN, message, id)


async def refused(call):
    with pytest.raises(Refusal) as caught:
        await call
    return caught.value


async def listed(driver, state):
    return await (await tenant_of(driver)).read(stored.list_messages, state, "", "", None, 100)


@pytest.mark.parametrize("id", ["", "once"])
async def test_a_message_goes_to_the_case_that_waits_for_its_key(any_office, id):
    driver = any_office
    await driver.upload(order())
    other, number = await driver.launch(key="other"), await driver.launch(key="k")
    sent = await send(driver, id=id, amount=5)
    assert (sent.state, sent.cases) == (State.DELIVERED, [number])
    assert (await driver.result(number))["amount"] == "5"
    assert (await driver.view(other)).state == "running"


async def test_a_message_commits_its_idempotency_key_with_its_step(any_office, monkeypatch):
    driver = any_office
    await driver.upload(order())
    first, second = sorted([await driver.launch(key="k") for _ in range(2)])
    headers = {"Authorization": f"Bearer {driver.tenant.api_key}", "Idempotency-Key": "once"}
    url, body = f"{driver.fleet.url}/api/v1/messages", {"name": "paid", "key": "k"}
    async with httpx.AsyncClient(headers=headers, trust_env=False) as http:
        with monkeypatch.context() as patched:
            patched.delattr(Claim, "make")
            sent = await http.post(url, json=body | {"data": {"amount": 5}})
        assert sent.json()["cases"] == [str(first)]
        for _ in range(2):
            assert (await http.post(url, json=body | {"data": {"amount": 5}})).text == sent.text
    assert (await driver.view(second)).state == "running"


async def test_early_messages_are_kept_in_order_and_taken_once(any_office):
    driver = any_office
    all_repeated = deliver_everything_twice(driver)
    await driver.upload(order())
    for amount in (1, 2, 2):
        assert (
            await send(driver, id=f"m{amount}", any_case=True, amount=amount)
        ).state is State.KEPT
    for amount in "12":
        assert (await driver.result(await driver.launch(key="k")))["amount"] == amount
    third = await driver.launch(key="k")
    assert (await send(driver, id="m2", amount=2)).state is State.DELIVERED
    await eventually(all_repeated)
    assert (await driver.view(third)).state == "running"


def two_payments():
    """It takes `first` and then `second`. Doing Skip withdraws the wait of Early."""

    def pay(name, variable):
        completed = {variable: f"<{variable}>{{/{name}/amount/text()}}</{variable}>"}
        options = {"attributes": {"message": "paid"}, "outputs": {"amount": "long"}}
        return task(name, codelet="Receive", reads="key", completed=completed, **options)

    pays = (pay("Early", "first"), pay("Late", "first"), pay("More", "second"))
    flows = "start > Early, Skip; Skip > Late; Early, Late > More > end"
    variables = {"inputs": {"key": "string"}, "locals": {"first": "long", "second": "long"}}
    return model(net("Net", flows, *pays, **variables))


@pytest.mark.parametrize("id", ["", "once"])
@pytest.mark.parametrize("withdrawn", [False, True])
async def test_no_message_passes_an_older_one_that_is_on_its_way(any_office, id, withdrawn):
    driver = any_office
    await driver.upload(two_payments())
    number, tenant = await driver.launch(key="k"), await tenant_of(driver)
    older = MessageRow(
        id="a", name="paid", key="k", data='{"amount":1}', sent_at=now_ms(), expires_at=2**50
    )
    older = await driver.fleet.router.database.write(stored.add_message, tenant.id, older)
    assert older.state is State.CLAIMED  # as a router leaves it that freezes now
    if withdrawn:
        await driver.complete(number, "Skip")
    await send(driver, id=id, amount=2)
    await delivery.go_on(tenant, older)
    assert await driver.result(number) == {"key": "k", "first": "1", "second": "2"}


async def test_kept_messages_keep_their_order_when_routers_clocks_differ(any_office):
    driver = any_office
    await driver.upload(two_payments())
    tenant, ahead = await tenant_of(driver), now_ms() + 60_000
    older = MessageRow(
        id="a", name="paid", key="k", data='{"amount":1}', sent_at=ahead, expires_at=2**50
    )
    await driver.fleet.router.database.write(stored.add_message, tenant.id, older)
    await send(driver, amount=2)
    result = await driver.result(await driver.launch(key="k"))
    assert (result["first"], result["second"]) == ("1", "2")


async def test_messages_and_cases_that_come_together_pair_off(any_office):
    driver = any_office
    await driver.upload(order())
    launches = [driver.launch(key=f"k{n % 3}") for n in range(30)]
    sends = [
        send(driver, key=f"k{n % 3}", id="i" * (n % 2) * n, any_case=True, amount=n)
        for n in range(30)
    ]
    done = await asyncio.gather(
        *(one for pair in zip(launches, sends, strict=True) for one in pair)
    )
    results = [await driver.result(number) for number in done[::2]]
    assert sorted(int(one["amount"]) for one in results) == list(range(30))
    assert all(one["key"] == f"k{int(one['amount']) % 3}" for one in results)


async def test_a_message_that_fits_nothing_is_refused_and_leaves_no_trace(driver):
    await driver.upload(order())
    assert "paid" in (await refused(send(driver, "payd", amount=1))).message
    assert "did you mean amount" in (await refused(send(driver, amout=1))).message
    assert "<amount> is missing" in (await refused(send(driver))).message
    assert (await refused(send(driver, amount=1, keep=0))).cause is Cause.NOT_FOUND
    number = await driver.launch(key="k")
    for id in ("", "once"):
        assert "does not fit Pay" in (await refused(send(driver, id=id, amount="much"))).message
    assert [row for state in State for row in await listed(driver, state)] == []
    assert (await driver.view(number)).incidents == []


async def test_a_kept_message_that_its_case_refuses_is_an_incident_there(driver):
    await driver.upload(order(version="0.1", amount="string"), order(version="0.2"))
    await send(driver, amount="much")
    incident = await driver.incident(await driver.launch(key="k"))
    assert 'The message "paid" does not fit Pay' in incident.message
    (row,) = await eventually(lambda: listed(driver, State.REFUSED))
    assert "amount" in row.cause


async def test_a_kept_message_expires_and_frees_its_storage(any_office):
    driver = any_office
    await driver.upload(order())
    tenant = await tenant_of(driver)
    await send(driver, amount=1, keep=1)
    await eventually(lambda: listed(driver, State.EXPIRED))
    number = await driver.launch(key="k")
    assert (await send(driver, amount=2)).cases == [number]
    await driver.fleet.router.database.write(stored.take_due, now_ms() + 8 * 86_400_000, 1000)
    mine = message_table.messages.c.tenant_id == tenant.id
    assert await tenant.read(lambda c, _: measure(c, message_table.messages, mine)) == 0


async def test_a_delivery_that_a_router_left_half_done_is_finished(any_office):
    driver = any_office
    await driver.upload(order(), application())
    number, tenant = await driver.launch(key="k"), await tenant_of(driver)
    row = MessageRow(id="a", name="paid", key="k", data='{"amount":3}', sent_at=1, expires_at=2**50)
    launch = replace(row, id="b", name="applied")
    launch.specification_id = specifications.loaded(tenant, "Application").id
    for one in (row, launch):
        await driver.fleet.router.database.write(stored.add_message, tenant.id, one)
    assert (await driver.result(number))["amount"] == "3"
    await eventually(lambda: listed(driver, State.LAUNCHED))
    assert len(await driver.cases_of("Application")) == 1


async def test_a_broadcast_reaches_all_who_wait_once(any_office, monkeypatch):
    driver = any_office
    monkeypatch.setattr(messages.delivery, "_PAGE", 2)
    monkeypatch.setattr(messages.delivery, "_PAGES_AWAITED", 2)
    await driver.upload(order())
    numbers = [await driver.launch(key=key) for key in "aabbbcccd"]
    assert (await send(driver, key="a", broadcast=True, amount=1)).cases == numbers[:2]
    assert (await send(driver, key="", broadcast=True, amount=2)).state is State.BROADCASTING
    assert [(await driver.result(one))["amount"] for one in numbers] == [*"112222222"]
    assert await listed(driver, State.KEPT) == []


async def test_a_message_launches_one_case_with_its_key_as_reference(any_office):
    driver = any_office
    await driver.upload(application())
    first, again = [await send(driver, "applied", "Z-1", id="once", amount=4) for _ in range(2)]
    assert (first, first.state) == (again, State.LAUNCHED)
    assert await driver.cases_of("Application") == first.cases
    view = await driver.view(first.cases[0])
    assert (view.reference, "<amount>4</amount>" in view.data) == ("Z-1", True)


async def test_references_are_unique_among_open_cases(any_office):
    driver = any_office
    await driver.upload(application(uniqueReference="true"))
    tenant = await tenant_of(driver)
    spec = specifications.loaded(tenant, "Application").id
    launches = (cases.launch(tenant, spec, ADMIN, commands.Launch(None, "Z")) for _ in range(8))
    answers = await asyncio.gather(*launches, return_exceptions=True)
    (number,) = (one for one in answers if isinstance(one, int))
    expected = f'The open case {number} already has the reference "Z"'
    assert sum(expected in str(one) for one in answers) == 7
    assert expected in (await refused(send(driver, "applied", "Z", amount=1))).message
    await driver.complete(number, "Work")
    assert (await send(driver, "applied", "Z", amount=1)).state is State.LAUNCHED


async def test_a_start_message_goes_to_the_open_case_that_waits_for_more(driver):
    more = task("More", codelet="Receive", writes="amount", attributes={"message": "applied"})
    flows = "start > Work > More > end"
    await driver.upload(application(more, flows=flows, uniqueReference="true"))
    (number,) = (await send(driver, "applied", "Z", amount=1)).cases
    assert (await send(driver, "applied", "Z", amount=2)).state is State.KEPT
    await driver.complete(number, "Work")
    assert (await driver.result(number))["amount"] == "2"


async def test_a_task_sends_a_message_once(any_office):
    driver = any_office
    all_repeated = deliver_everything_twice(driver)
    await driver.upload(order(), sender())
    first, second = await driver.launch(key="k"), await driver.launch(key="k")
    await driver.result(await driver.launch("Sender", key="k", amount=9))
    assert (await driver.result(first))["amount"] == "9"
    await eventually(all_repeated)
    assert (await driver.view(second)).state == "running"


async def test_a_full_tenants_task_still_sends_its_message(driver):
    await driver.upload(order(), sender())
    database, full = driver.fleet.router.database, Quotas().storage_bytes
    await database.write(add_bytes, {driver.tenant.id: full})
    early = MessageRow(id="m", name="paid", key="k", sent_at=now_ms(), expires_at=now_ms() + 10**6)
    with pytest.raises(Refusal, match="storage quota"):
        await database.write(stored.add_message, driver.tenant.id, early)
    await database.write(stored.add_message, driver.tenant.id, replace(early, sender="1:Send"))
    assert [one.id for one in await listed(driver, State.KEPT)] == ["m"]


async def test_a_send_task_launches_a_related_case_or_says_why_not(driver):
    await driver.upload(sender("applied"))
    number = await driver.launch("Sender", key="Z", amount=9)
    incident = await driver.incident(number)
    assert 'No loaded specification takes the message "applied"' in incident.message
    await driver.upload(application())
    await driver.do(number, commands.RetryIncident(incident.serial))
    await driver.state(number, "completed")
    assert await related(driver, number) == [("chained", *await driver.cases_of("Application"))]


async def test_a_codelet_ends_its_task_with_a_business_error(driver, workers):
    def decline(call):
        raise BusinessError("Declined", "No funds.")

    workers.codelets["Own"] = decline
    attributes = {"catches": "Declined", "errorVariable": "error", "errorMessageVariable": "why"}
    charge = task("Charge", codelet="Own", attributes=attributes)
    variables = {"error": "string", "why": "string"}
    await driver.upload(model(net("Net", "start > Charge > end", charge, locals=variables)))
    assert await driver.result(await driver.launch()) == {"error": "Declined", "why": "No funds."}


async def test_large_kept_messages_wait_for_room_in_the_tenants_share(driver):
    await driver.upload(order(amount="string"))
    text, share = "x" * 500_000, (await tenant_of(driver)).traffic.shares.bodies
    await send(driver, amount=text)
    (hold := Hold(share)).add(2 * share.limit)
    (overdrawing := Hold(share)).try_take(share.limit)
    number = await driver.launch(key="k")
    await eventually(lambda: listed(driver, State.CLAIMED))
    await asyncio.sleep(0.1)
    assert (await driver.view(number)).state == "running"
    hold.close()
    overdrawing.close()
    assert (await driver.result(number))["amount"] == text


async def test_a_case_waits_on_after_a_move_and_beside_an_outside_worklist(driver):
    async def accept(scope, receive, send):
        await PlainTextResponse("<success/>")(scope, receive, send)

    async with serving(accept, lifespan="off") as url:
        router, worklist = driver.fleet.router, Destination(Kind.SERVICE, DEFAULT_WORKLIST, url)
        await (await tenant_of(driver)).change(put_destination, worklist)
        await driver.upload(order(), sender())
        number = await driver.launch(key="k")
        source = router.places[driver.tenant.id, number].engine_id
        (target,) = driver.fleet.engines.keys() - {source}
        move = MoveCases(target, 10, driver.tenant.id)

        async def moved():
            return (await router.engines.call(source, move)).count

        await eventually(moved)
        await driver.launch("Sender", key="k", amount=9)
        assert (await driver.result(number))["amount"] == "9"


async def test_waits_kept_messages_and_references_go_along_in_an_export(driver):
    await driver.upload(order(), application(uniqueReference="true"))
    number = await driver.launch(key="waits")
    await send(driver, key="early", amount=1)
    await send(driver, "applied", "Z", amount=1)
    async with administered(driver.fleet) as admin:
        content = await exported(admin, driver.name)
        driver.name += "-copy"
        assert (
            await admin.post(
                "/imports", params={"name": driver.name, "live": True}, content=content
            )
        ).is_success
    assert (await send(driver, key="waits", amount=2)).cases == [number]
    assert (await driver.result(await driver.launch(key="early")))["amount"] == "1"
    assert (await refused(send(driver, "applied", "Z", amount=1))).cause is Cause.CONFLICT


@needs_chromium
async def test_an_administrator_sends_a_message_and_throws_an_error_in_the_portal(driver):
    attributes = {"catches": "Lost, Broken", "errorVariable": "error"}
    pay = task("Pay", codelet="Receive", reads="key", writes="amount")
    pay.attributes = {"message": "paid"}
    variables = {"inputs": {"key": "string"}, "locals": {"amount": "long", "error": "string"}}
    flows = "start > Pay > Ship > end"
    await driver.upload(
        model(net("Net", flows, pay, task("Ship", attributes=attributes), **variables))
    )
    number, portal = await driver.launch(key="k&amp;1"), f"{driver.fleet.url}/portal/{driver.name}"
    await send(driver, key="<b>early</b>", amount=1)
    async with browsing() as browser:
        page = await browser.visitor()
        await page.goto(f"{portal}/cases/messages")
        await page.get_by_label("User name").fill("admin")
        await page.get_by_label("Password").fill(driver.tenant.yawl_password)
        await page.get_by_role("button", name="Log in").click()
        await page.get_by_role("cell", name="<b>early</b>").wait_for()
        await assert_usable(page)
        await page.get_by_role("button", name="Send a message").click()
        await page.get_by_label("Key", exact=True).fill("other")
        await page.get_by_role("button", name="Next").click()
        await page.get_by_label("Amount").fill("3")
        await page.get_by_role("button", name="Send").click()
        await page.get_by_text("so it is kept").wait_for()
        await page.goto(f"{portal}/cases/{number}")
        await page.locator("#open-work").get_by_role("link", name="Pay").click()
        await page.get_by_text("With the key").wait_for()
        await page.get_by_role("link", name="Send the message").click()
        await page.get_by_label("Amount").fill("12")
        await assert_usable(page)
        await page.get_by_role("button", name="Send").click()
        await page.locator("#open-work").get_by_role("link", name="Ship").click()
        await page.get_by_role("button", name="End with an error").click()
        await page.get_by_label("Error", exact=True).select_option("Lost")
        await page.get_by_role("dialog").get_by_role("button", name="End with an error").click()
        await page.get_by_text("The task has ended with that error.").wait_for()
        await page.goto(f"{portal}/cases/{number}/timeline")
        await page.get_by_text('Pay received the message "paid" with the key "k&1"').wait_for()
    assert await driver.result(number) == {"key": "k&1", "amount": "12", "error": "Lost"}
