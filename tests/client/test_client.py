import math
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from marina import Client
from marina import client as sdk
from marina.client import NewCase, NewPerson
from marina.offline.bundle import Bundle, Step, Work, read_bundle, write_bundle
from marina.schemas.sso import Rule
from marina.store.tenants import Quotas
from marina_router.rest import ROUTES
from testbed.corpus import ROOT
from testbed.databases import free_port
from testbed.models import instances, list_type, model, net, task, var
from tests.client.background import REQUEST
from tests.management.admin import administered
from tests.sso.provider import Provider

LIST = model(
    net(
        "List",
        "start > Each > end",
        task("Each", instances=instances("entries", dynamic=True)),
        inputs={"entries": "List"},
    ),
    uri="shop/list",
    identifier="UID_list",
    schema=list_type(),
).encode()


def use_specifications(client):
    specifications = client.specifications
    assert specifications.upload(LIST)[0].tasks[0].multiple_instance
    assert [one.uri for one in specifications.list()] == ["hello", "shop/list"]
    assert specifications.get("shop/list").nets == ["List"]
    assert [one.version for one in specifications.versions("hello")] == ["1.0"]
    assert b"shop/list" in specifications.download("shop/list")
    assert b"shop/list" in specifications.source("shop/list")
    form = specifications.open_form("hello", per_hour=5)
    assert form.url.endswith("/forms/hello") and specifications.public_forms() == [form]
    specifications.close_form("hello")
    assert specifications.draw("hello").startswith("<svg")
    assert specifications.schema("hello").input["required"] == ["applicant", "cost"]
    assert specifications.schema("hello", task="Check").output["required"] == ["complete"]


def use_cases(client):
    cases = client.cases
    case = cases.launch("hello", REQUEST, reference="first").id
    assert [one.ok for one in cases.check("hello", [NewCase(REQUEST), NewCase()])] == [True, False]
    assert cases.suspend(case).state == "suspended"
    assert cases.resume(case).state == "running"
    assert cases.correct(case, {"cost": 5})["cost"] == cases.data(case)["cost"] == 5
    assert cases.repair(case, ["Check"], ["Approve"], "On paper").enabled == [f"{case}:Approve"]
    assert cases.migrate(case, dry_run=True).id == case
    assert [one.ok for one in cases.migrate_many(["999"])] == [False]
    assert cases.cancel(case).state == cases.wait(case).state == "cancelled"
    assert next(cases.history(case)).type == "case.started"
    assert b"<trace" in b"".join(cases.xes(case))
    assert b"<trace" in b"".join(client.specifications.xes("hello"))
    assert cases.related(case) == []
    others = [one.id for one in cases.launch_many("hello", [NewCase(REQUEST)] * 2)]
    for steer in (cases.suspend_many, cases.resume_many, cases.cancel_many):
        assert [one.ok for one in steer([*others, "999"])] == [True, True, False]
    since = datetime.now(UTC) - timedelta(hours=1)
    assert [one.id for one in cases.search(reference="first", started_from=since)] == [case]
    assert [cases.erase(case)] == list(cases.erasures(case)) == list(cases.erasures())
    search = {"state": ["cancelled"], "started_from": since}
    job = client.bulk.confirm(client.bulk.create("erase", search).id)
    assert client.bulk.wait(job.id).done == len(list(client.bulk.results(job.id, "done"))) >= 2
    assert client.bulk.cancel(client.bulk.create("cancel", {}).id).ended_at
    assert len(list(client.bulk.list())) == 2


def use_items(client):
    items = client.items
    client.people.put([NewPerson("stand-in")])
    check = client.cases.launch("hello", REQUEST).items[0]
    assert (
        items.claim(check.id, "admin").holder
        != items.delegate(check.id, "admin", "stand-in").holder
    )
    assert [one.id for one in items.of_person("stand-in")] == [check.id]
    assert items.complete(check.id, {"complete": True}, "stand-in").started_by == "stand-in"
    client.cases.cancel(check.case)
    client.people.remove("stand-in")
    case = client.cases.launch("shop/list", {"entries": {"item": ["a"]}}).id
    started = items.start(next(items.search(case=case, status="enabled")).id).id
    assert items.get(started).data == {"item": "a"}
    added = items.add_instance(started, "b").id
    assert items.suspend(started).status == "suspended"
    assert items.resume(started).status == "executing"
    assert items.release(started).status == "fired"
    items.skip(added)
    assert items.complete(started).status == "complete"
    assert client.cases.get(case).state == "completed"
    client.specifications.unload("shop/list")


def use_leases(client):
    leases = client.leases
    client.cases.launch_many("hello", [NewCase(REQUEST)] * 6)
    a, b, c, d, e, f = (lease.id for lease in leases.take("Check", limit=10))
    assert leases.extend(a, 3600).expires_at > datetime.now(UTC) + timedelta(minutes=30)
    assert leases.complete(a, {"complete": True}).status == "complete"
    assert leases.fail(b, "broken", retries=0).failures == 1
    assert leases.release(c).holder is None
    results = leases.extend_many([d]) + leases.complete_many({d: {"complete": True}})
    results += leases.fail_many({e: "later"}) + leases.release_many([f])
    assert all(result.ok for result in results)
    [incident] = client.incidents.list()
    client.incidents.retry(incident.id)
    assert not list(client.incidents.list())
    note = client.notes.add(incident.case, "Tried again.")
    assert list(client.notes.list(incident.case)) == [note]


def use_messages(client):
    pay = task("Pay", codelet="Receive", writes="amount", attributes={"message": "paid"})
    charge = task("Charge", attributes={"catches": "Declined", "errorVariable": "error"})
    variables = {"amount": "long", "error": "string"}
    root = net("Order", "start > Charge > Pay > end", pay, charge, locals=variables)
    client.specifications.upload(model(root).encode())
    sent = [client.messages.send("paid", "Z", {"amount": n}) for n in range(3)]
    assert {one.state for one in sent} == {"kept"}
    client.messages.discard(sent[0].id)
    assert {one.id for one in client.messages.list("paid")} == {one.id for one in sent[1:]}
    cases = [client.cases.launch("Order") for _ in range(3)]
    assert client.items.throw(f"{cases[0].id}:Charge", "Declined").status == "failed"
    a, b = (lease.id for lease in client.leases.take("Charge", limit=2))
    assert client.leases.throw(a, "Declined", "No funds.").status == "failed"
    assert client.leases.throw_many([{"id": b, "error": "Declined"}])[0].ok
    assert {client.cases.get(one.id).data["error"] for one in cases} == {"Declined"}


def use_access(client):
    key = client.keys.rotate(client.keys.create("reports", read_only=True).id)
    assert key.read_only and key.id in [one.id for one in client.keys.list()]
    client.keys.revoke(key.id)
    assert client.me().key.id != key.id
    (revoked,) = client.audit.list(action="key.revoke", subject=f"key/{key.id}")
    assert f'"id":"{revoked.id}"'.encode() in b"".join(client.audit.export("change"))
    hook = client.webhooks.create(f"http://127.0.0.1:{free_port()}/", ["case.deadlocked"])
    client.webhooks.change(hook.id, hook.url, hook.events, "alarm")
    assert client.webhooks.get(hook.id).description == "alarm"
    client.webhooks.delete(hook.id)
    assert not client.webhooks.list()
    stored = client.secrets.put("register", value="a-long-token", hosts=["example.org"])
    assert client.secrets.list() == [client.secrets.get("register")] == [stored]
    client.secrets.delete("register")
    assert client.people.put([NewPerson("clerk1", roles=["Clerk"])]).added == 1
    assert client.people.import_file(b"login,name\nclerk2,Clerk 2\n").added == 1
    client.people.set_rights("Clerk", lead="*")
    assert [(one.role, one.right) for one in client.people.rights()] == [("Clerk", "lead")]
    client.people.remove("clerk1")
    assert "clerk1" not in [person.login for person in client.people.list()]


def use_analyses(client):
    analyses = client.analyses
    assert analyses.soundness("hello").verdict == "sound"
    assert [one.tasks for one in analyses.partitions("hello")] == [["Check", "Approve"]]
    assert analyses.judge("hello", ["Check", "Approve"]).partition
    assert analyses.plan("hello", 2)["critical_path"] == ["Check", "Approve"]
    assert analyses.plan("hello", 2, costs=b"task,cost\nCheck,2\nApprove,3\n")["makespan"] == 5
    assert analyses.draw_plan("hello", 2).startswith("<svg")
    with pytest.raises(sdk.NotFound, match="0 findings"):
        analyses.draw_finding("hello")
    with pytest.raises(sdk.NotFound):
        client.attachment(1)


def use_references(client):
    references, choices = client.references, {"Heritage": {"join": {"Check": "blocked"}}}
    assert [one.name for one in references.list()] == ["permit"]
    assert b"Heritage" in references.download("permit")
    assert references.preview("permit", choices).soundness.verdict == "sound"
    assert references.configure("permit", choices).uri == "permit"
    assert references.get("permit").choices
    client.reports.share("permit")
    assert [one.own for one in client.reports.compare("permit").tenants] == [True]
    client.reports.stop_sharing("permit")
    assert client.reports.get("permit").cases.completed.share_on_time is None
    assert list(client.reports.cases("launched", specification="permit")) == []


def use_calendar(client):
    assert client.calendar.get().zone == "UTC"
    with pytest.raises(sdk.Invalid, match="no time zone"):
        client.calendar.change(zone="Mars")
    client.calendar.change(holidays="NL")
    assert client.calendar.change(zone="europe/amsterdam").holidays == "NL"


def use_sso(client):
    provider = Provider()
    with provider.serving() as provider.url:
        assert client.sso.change(**provider.register(client.sso.get().redirect_uri)).issuer
    assert client.sso.change(rules=[Rule("sub", "*")]).has_client_secret
    client.sso.remove()
    assert client.sso.get().rules == []


def use_checkouts(client):
    client.specifications.upload(model(net("Trip", "start > A > B > end")).encode())
    item, checkouts = client.cases.launch("Trip").items[0].id, client.checkouts
    assert [one.tasks for one in checkouts.options(item)] == [["A", "B"]]
    taken = checkouts.take(item)
    with pytest.raises(sdk.Invalid, match="No work"):
        checkouts.give_back(checkouts.download(taken.id))
    assert checkouts.revoke(taken.id).state == checkouts.get(taken.id).state == "revoked"
    assert [one.id for one in checkouts.search()] == [taken.id]
    bundle = read_bundle(checkouts.download(taken.id))
    for at in (1, 2):
        work = Work([Step(bundle.checkout.items[-1].id, at, {})])
        with pytest.raises(sdk.Conflict, match="revoked"):
            checkouts.give_back(write_bundle(Bundle(bundle.checkout, work)))
    first, second = checkouts.get(taken.id).returns
    checkouts.discard(taken.id, first.id)
    assert checkouts.apply(taken.id, second.id).checkout.state == "returned"


async def publish_permit(fleet):
    async with administered(fleet) as admin:
        permit = (ROOT / "examples" / "permit.yawl").read_bytes()
        assert (await admin.put("/references/permit", content=permit)).is_success


def test_every_route_has_a_method_that_takes_effect_once_although_replies_are_lost(
    remote, network, background
):
    background.do(publish_permit(background.fleet))
    network.loss = 0.25
    uses = (use_sso, use_specifications, use_cases, use_items, use_leases, use_access)
    for use in (*uses, use_messages, use_analyses, use_references, use_checkouts, use_calendar):
        use(remote)

    called = {ROUTES.find(method, path)[0].handler for method, path, _ in network.requests}
    assert {route.handler for route in ROUTES.routes} - called == set()
    assert all(b"Idempotency-Key" in sent for how, _, sent in network.requests if how != "GET")
    assert network.lost > 10


def test_lists_and_batches_go_on_past_one_request(client):
    results = client.cases.check("hello", (NewCase(REQUEST if n else {}) for n in range(1001)))
    assert [one.ok for one in results] == [False] + [True] * 1000
    launched = client.cases.launch_many("hello", [NewCase(REQUEST)] * 130)
    assert sorted(one.id for one in client.cases.search()) == sorted(one.id for one in launched)


def test_a_version_that_is_a_float_is_refused_since_it_has_lost_its_zeros(client):
    with pytest.raises(TypeError, match="as text"):
        client.specifications.unload("hello", 1.0)
    with pytest.raises(TypeError, match="as text"):
        client.cases.launch("hello", REQUEST, version=1.0)
    assert client.specifications.get("hello", "1").version == "1.0"


def test_values_keep_their_digits_and_types(client):
    @dataclass
    class Reading:
        price: Decimal
        day: date
        ratio: float

    ratio = var("double", attributes={"optional": "true"})
    inputs = {"price": "decimal", "day": "date", "ratio": ratio}
    client.specifications.upload(
        model(net("R", "start > A > end", inputs=inputs), uri="r").encode()
    )
    price = Decimal("12345678901234567890.10")

    data = client.cases.launch("r", Reading(price, date(2030, 1, 31), -math.inf)).data

    assert (str(data["price"]), data["day"], data["ratio"]) == (str(price), "2030-01-31", "-INF")


def test_an_error_has_its_type_and_its_fields(client, background):
    with pytest.raises(sdk.Invalid) as invalid:
        client.cases.launch("hello", REQUEST | {"cost": "much"})
    [fault] = invalid.value.errors
    assert (invalid.value.status, fault.field, fault.pointer) == (422, "cost", "#/data/cost")
    assert invalid.value.request_id
    case = client.cases.launch("hello", REQUEST).id
    with pytest.raises(sdk.Conflict):
        client.specifications.unload("hello")
    with pytest.raises(TimeoutError):
        client.cases.wait(case, 0.05)
    for name in ("", "..", f"{case}/data", f"{case}?x"):
        with pytest.raises(sdk.NotFound):
            client.cases.get(name)
    url = background.fleet.url
    with pytest.raises(sdk.Forbidden):
        Client(url, client.keys.create("reader", read_only=True).key).cases.cancel(case)
    with pytest.raises(sdk.Unauthenticated):
        Client(url, "wrong").me()
    with pytest.raises(sdk.Unavailable, match="No answer"):
        Client(f"http://127.0.0.1:{free_port()}", "key", retry_seconds=0.1).me()
    with pytest.raises(sdk.Invalid, match="must look like"):
        Client("localhost", "key")


def test_a_launch_under_the_callers_own_key_can_be_repeated(client):
    launches = [client.cases.launch("hello", REQUEST, idempotency_key="Zoë 1") for _ in range(2)]
    assert [case.id for case in client.cases.search()] == [launches[0].id] == [launches[1].id]


def test_a_rate_limit_is_waited_out(client, background, tenant):
    background.do(background.fleet.change_settings(tenant.id, quotas=Quotas(requests_per_second=2)))
    impatient = Client(background.fleet.url, tenant.api_key, retry_seconds=0)
    with pytest.raises(sdk.RateLimited):
        for _ in range(500):
            impatient.me()
    assert client.me().tenant == tenant.name


def test_importing_the_client_loads_nothing_of_the_server():
    code = "import sys; from marina import Client, Worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"marina.core", "marina_router", "marina.store", "lxml", "ray", "typer"} & set(
        loaded
    )


def test_a_record_in_place_of_its_id_is_named_as_the_mistake(client):
    case = client.cases.launch("hello", REQUEST)
    with pytest.raises(TypeError, match="the id of the Case"):
        client.cases.get(case)
