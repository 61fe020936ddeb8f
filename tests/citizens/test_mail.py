"""Mail and letters from cases, and mail to staff, through a real SMTP server."""

import re
import ssl

import pypdfium2
import pytest
from aiosmtpd.smtp import AuthResult

from marina.core.documents import escape
from marina.node.certificate import self_signed
from marina.store.public_forms import HOUR_MS
from marina.store.tenants import Quotas
from marina_router.services import people
from marina_router.services.mail import sending, work_notices
from marina_router.services.mail.message import Mail
from marina_router.services.resourcing.edits import PersonEntry
from testbed.fleet import eventually
from testbed.town import PASSWORD
from tests.management.admin import row_counts
from tests.smtp import MailServer, configure, text_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

GREETING = b"""
model: greeting
input: {email: text, name: text}
variables: {card: file}
tasks:
  Write:
    letter: "# Welcome\\nDear {name},"
    file_name: For {name}
    writes: [card]
  Post:
    mail: "{email}"
    subject: Hello {name}
    text: Dear {name}, this is case {case.number}.
    attach: [card]
    retries: 1
    with: {backoff: "0.01"}
"""
CHORE = b"""
model: chore
input: {secret: text}
tasks:
  Sweep: {role: Cleaner, reads: [secret], due: 2020-01-01}
"""


async def greet(town, name="Zoë", email="zoe@example.org"):
    data = f"<greeting><email>{email}</email><name>{escape(name)}</name></greeting>"
    await town.upload(GREETING)
    return await town.launch(data)


async def incident_of(town):
    async def raised():
        return (await town.api("GET", "/incidents")).json()["items"]

    return (await eventually(raised))[0]


async def with_address(town, login, *roles):
    visitor = await town.hire(login, *roles)
    entry = PersonEntry(login=login, email=f"{login}@example.org")
    await people.put_people(await town.tenant(), [entry], [])
    return visitor


async def test_what_a_citizen_types_stays_text_in_headers_and_letters(town):
    name = "Zoë =?utf-8?q?x?= {email} #panic() *a*\nBcc: eve@example.org"
    async with MailServer(town.fleet) as server:
        await greet(town, name)
        mail = await server.next()
    assert mail.recipients == ["zoe@example.org"] and mail["Bcc"] is None
    assert mail["Subject"] == "Hello " + name.replace("\n", " ")
    assert mail["From"].addresses[0].display_name == town.added.name.capitalize()
    assert text_of(mail) == f"Dear {name}, this is case 1."
    (letter,) = mail.iter_attachments()
    assert letter.get_content_type() == "application/pdf"
    assert letter.get_filename().startswith("For Zoë")
    printed = pypdfium2.PdfDocument(letter.get_content())[0].get_textpage().get_text_range()
    assert f"Welcome Dear {' '.join(name.split())}," in " ".join(printed.split())


@pytest.mark.parametrize("email", ["a@example.org, b@example.org", "a@example.org\nBcc: b@x.org"])
async def test_a_typed_address_cannot_add_a_recipient(town, email):
    async with MailServer(town.fleet) as server:
        await greet(town, email=email)
        assert "is not one mail address" in (await incident_of(town))["message"]
    assert not server.received


async def test_a_server_that_is_down_is_an_incident_which_a_retry_mends(town):
    async with MailServer(town.fleet) as server:
        server.stop()
        await greet(town)
        incident = await incident_of(town)
        assert "cannot be reached" in incident["message"] and "127." not in incident["message"]
        await server.start()
        assert (await town.api("POST", f"/incidents/{incident['id']}/retry")).is_success
        assert (await server.next())["Subject"] == "Hello Zoë"


@pytest.mark.parametrize("answer", ["451 Try later", "554 No thanks"])
async def test_a_refusal_by_the_server_is_an_incident(town, answer):
    async with MailServer(town.fleet) as server:
        server.answer = answer
        await greet(town)
        assert answer[4:] in (await incident_of(town))["message"]


async def test_mail_goes_by_starttls_with_a_login_and_never_in_the_clear(
    town, tmp_path, monkeypatch
):
    async with MailServer(town.fleet, "smtp") as plain:
        await greet(town)
        incident = await incident_of(town)
    assert not plain.received
    (pem := tmp_path / "server.pem").write_text(self_signed("127.0.0.1"))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    options = {
        "tls_context": tls,
        "auth_required": True,
        "authenticator": lambda *given: AuthResult(success=given[-1] == (b"jo", b"p@ss")),
    }
    async with MailServer(town.fleet, "smtp", "jo:p%40ss@", **options) as server:
        await town.api("POST", f"/incidents/{incident['id']}/retry")
        assert (await server.next()).recipients == ["zoe@example.org"]


async def test_without_a_server_mail_is_an_incident_but_the_demo_keeps_it(any_town):
    town = any_town
    await greet(town)
    incident, admin = await incident_of(town), await town.admin()
    assert "has not set an SMTP server" in incident["message"]
    configure(town.fleet, None, keeps_mail=True)
    await town.api("POST", f"/incidents/{incident['id']}/retry")

    async def completed():
        return (await town.case(1)).ended_at

    await eventually(completed)
    configure(town.fleet, None)
    await admin.get("/settings/mail")
    (link,) = admin.page.xpath("//td/a/@href")
    await admin.get(town.fleet.url + link)
    assert "Dear Zoë" in admin.text and "For Zoë.pdf" in admin.text
    assert (await admin.http.get(f"{admin.path}/0")).content.startswith(b"%PDF")
    assert await (await town.hire("clerk1")).get(admin.path) == 403
    await town.api("DELETE", "/cases/1")
    assert "kept_mail" not in await row_counts(town.fleet, town.added.id)


async def test_staff_are_told_once_of_their_own_work_and_failures_are_shown(any_town, monkeypatch):
    town = any_town
    monkeypatch.setattr(work_notices, "PAUSE_MS", 50)
    monkeypatch.setattr(work_notices, "_POLL_SECONDS", 0.05)
    admin = await town.admin()
    await town.upload(CHORE)
    async with MailServer(town.fleet) as server:
        server.answer = "451 Try later"
        await town.enrol("silent", "Cleaner")
        staff = [await with_address(town, "jo", "Cleaner"), await with_address(town, "al", "Cook")]
        await town.launch("<chore><secret>Jansen</secret></chore>")
        for visitor in staff:
            await visitor.get("/account/mail")
            await visitor.press("Save choices", {"new": "on", "overdue": "on"})
        town.fleet.router.background.start(work_notices.mail_work_forever(town.fleet.router))

        async def failure_shown():
            return await admin.get("/settings/mail") and "Try later" in admin.text

        await eventually(failure_shown)
        server.answer = "250 OK"
        mail = await server.next()
        assert mail.recipients == ["jo@example.org"]
        assert mail["Subject"] == "Your work: 1 overdue, 1 new" and "Jansen" not in text_of(mail)
        assert await staff[0].get(re.search(r"http\S+", text_of(mail))[0]) == 200
        await town.launch("<chore><secret>Smit</secret></chore>")
        text = text_of(await server.next())
        assert "Sweep, case 2" in text and "case 1" not in text
        for visitor in staff:
            await visitor.post("/account/mail")


async def test_a_forgotten_password_is_reset_by_a_link_that_works_once(any_town):
    town = any_town
    session, visitor = await with_address(town, "jo"), town.stranger()
    async with MailServer(town.fleet) as server:
        told = set()
        for name in ("nobody", "JO@example.org", "jo"):
            await visitor.get("/reset")
            await visitor.press("Mail me a link", {"login": name})
            told.add(visitor.text)
        link = re.search(r"http\S+", text_of(await server.next()))[0]
        await visitor.get(link)
        await visitor.press("Change password", {"new": "short", "again": "short"})
        assert visitor.response.status_code == 422
        await visitor.press("Change password", {"new": "a new password", "again": "a new password"})
    assert len(told) == 1 and not server.received
    await visitor.get(link)
    assert "has been used" in visitor.text
    await session.get("/work")
    assert session.path == (await town.log_in("jo", PASSWORD)).path == "/login"
    assert (await town.log_in("jo", "a new password")).path == "/work"


async def test_mail_over_the_hours_quota_waits_and_does_not_stop_mail_to_staff(
    any_town, monkeypatch
):
    town, clock = any_town, [10 * HOUR_MS - 1]  # so the next hour is a millisecond away
    monkeypatch.setattr(sending, "now_ms", lambda: clock[0])
    await town.fleet.change_settings(town.added.id, quotas=Quotas(mails_per_hour=1))
    async with MailServer(town.fleet) as server:
        await greet(town)
        await server.next()
        await town.launch("<greeting><email>bo@example.org</email><name>Bo</name></greeting>")
        incident = await incident_of(town)
        assert "quota of 1 mails an hour" in incident["message"]
        to_staff = Mail(id="1", to=["ann@example.org"], subject="Reset", text="")
        await sending.send_mail(await town.tenant(), to_staff)
        assert (await server.next())["Subject"] == "Reset"

        clock[0] += 1
        await town.api("POST", f"/incidents/{incident['id']}/retry")
        assert (await server.next())["Subject"] == "Hello Bo"
        await sending.send_mail(await town.tenant(), to_staff)
        with pytest.raises(sending.NotSent) as refused:
            await sending.send_mail(await town.tenant(), to_staff)
        assert refused.value.retry_after == 3600
