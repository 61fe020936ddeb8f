"""What is written for a case apart from its steps, against its erasure and the quotas."""

import asyncio

import pytest

from marina.core.refusals import Refusal
from marina.store.people import Person
from marina.store.tables import attachments
from marina_router.services import drafts
from marina_router.services.codelets import mail as codelets
from marina_router.services.mail.message import Mail
from marina_router.services.mail.sending import send_mail
from marina_router.services.offline import returns
from testbed.models import model, net, task, var
from tests.citizens.test_public_forms import citizen_of
from tests.crossing.permit import call, complete, give_back, launch, permit, take_to_phone
from tests.traces import traces

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def erase(town, case):
    await call(town, "POST", f"/cases/{case}/cancel")
    await call(town, "DELETE", f"/cases/{case}")


async def test_a_letter_that_is_ready_after_the_erasure_is_not_stored(town, monkeypatch):
    typeset, erased, tried = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def attach_late(*arguments, attach=codelets.attach):
        typeset.set()
        await erased.wait()
        try:
            return await attach(*arguments)
        finally:
            tried.set()

    monkeypatch.setattr(codelets, "attach", attach_late)
    monkeypatch.setattr("marina.store.erased_cases.still_delivering", lambda *_: set())
    settings = {"template": "Dear you", "fileName": "{name}"}
    write = task("Write", codelet="Letter", attributes=settings, reads="name", writes="letter")
    variables = {"inputs": {"name": "string"}, "locals": {"letter": "YDocumentType"}}
    await town.upload(model(net("Net", "start > Write > end", write, **variables)))
    case = await town.launch("<Net><name>zqletter</name></Net>")
    await typeset.wait()
    await erase(town, case)
    erased.set()
    await tried.wait()
    assert await traces(town.fleet, town.added.id, "zqletter") == set()


async def test_a_late_draft_or_kept_mail_is_not_stored(town, monkeypatch):
    await town.upload(model("start > A > end"))
    await erase(town, case := await town.launch())
    tenant = await town.tenant()
    monkeypatch.setattr("marina_router.services.mail.sending.can_send", lambda _: True)
    typed = drafts.Content({"data/note": "zqlate"})
    for late in (
        drafts.keep(tenant, Person(id="1", login="ann"), case, 1, "A", typed),
        send_mail(tenant, Mail(id="1", to=["a@b.nl"], subject="zqlate", text="", number=case)),
    ):
        with pytest.raises(Refusal, match="no case"):
            await late
    assert await traces(town.fleet, town.added.id, "zqlate") == set()


async def test_the_files_of_a_refused_launch_expire_like_those_of_an_unsent_form(town):
    fails = {"A": "xs:integer(/Net/name) > 0"}
    inputs = {"name": "string", "plan": var("YDocumentType")}
    first = task("First", empty=True, when=fails)
    await town.upload(model(net("Net", "start > First > A, B > end", first, inputs=inputs)))
    await call(town, "PUT", "/specifications/Net/public-form", {})
    citizen, admin = citizen_of(town), await town.admin()
    for visitor, path, button in (
        (citizen, "/forms/net", "Send"),
        (admin, f"/launch/{town.model.id}", "Launch"),
    ):
        await visitor.get(path)
        files = {"data/plan": ("plan.pdf", b"%PDF")}
        assert await visitor.press(button, {"data/name": "no number"}, files) >= 400

    query = attachments.select().filter_by(tenant_id=town.added.id)
    assert await town.fleet.database.read(lambda c: [r.number for r in c.execute(query)]) == [0, 0]


async def test_a_return_that_is_under_way_during_the_erasure_is_not_kept(town, monkeypatch):
    await town.upload(permit())
    ann, case = await town.hire("ann", "Clerk"), await launch(town)
    await complete(town, case, "Check", "ann")
    checkout, _, _ = await take_to_phone(town, ann, "ann", case, "Visit")

    async def apply_and_erase(*arguments, apply=returns.apply_work):
        await apply(*arguments)
        await erase(town, case)

    monkeypatch.setattr(returns, "apply_work", apply_and_erase)
    assert (await give_back(ann, checkout, "Visit", {"data/seen": "zqphone"})).status_code == 404
    assert await traces(town.fleet, town.added.id, "zqphone") == set()
