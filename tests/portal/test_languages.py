"""The catalogues, and the pages of a tenant that has chosen Dutch."""

import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po

from marina.web.languages import ENGLISH, LANGUAGES, Verbatim, translated, use_language
from marina_router.services import tenant_settings
from marina_router.services.people import put_people
from marina_router.services.resourcing.edits import PersonEntry
from testbed.town import Visitor
from tests.offline.clinic import CLINIC, api_of, check_out, laptop_with, schedule_visit
from tests.smtp import MailServer

ROOT = Path(__file__).parents[2]
PLACEHOLDER = re.compile(r"%\(\w+\)s|%[ds]|\{\w*\}|</?\w+>")
in_module_loop = pytest.mark.asyncio(loop_scope="module")

PERMIT = """
model: permit
input:
  name: text
  cost: decimal
  day: date
  floors: integer
tasks:
  Settings: {role: Clerk, reads: [name, cost, day], writes: [floors]}
"""


def marked():
    """The context and text of everything that is marked for translation."""
    sources = [path for top in ("marina", "router") for path in (ROOT / top).rglob("*.*")]
    for path in sources:
        text = path.read_text() if path.suffix in (".html", ".js", ".py") else ""
        if path.suffix == ".js":
            yield from (("script", one) for one in re.findall(r'gettext\("(.*?)"\)', text))
        elif path.suffix == ".html" or "marina.web.languages import" in text:
            method = "jinja2.ext:babel_extract" if path.suffix == ".html" else "python"
            for _, message, _, context in extract_from_file(method, path, options={"silent": "no"}):
                yield context, message
            for one, many in re.findall(r'counted\("([^"]+)"(?:, "([^"]+)")?\)', text):
                yield from (("count", one), ("count", many or f"{one}s"))


@pytest.mark.parametrize("code", LANGUAGES.keys() - {ENGLISH})
def test_every_marked_text_has_a_translation_with_the_same_placeholders(code):
    with (ROOT / "marina/web/languages" / f"{code}.po").open("rb") as file:
        entries = {(one.context, one.id): one.string for one in read_po(file) if one.id}
    found = set(marked())
    assert len(found) > 800
    assert not {one for one in found if not entries.get(one)}
    for (context, english), translation in entries.items():
        assert sorted(PLACEHOLDER.findall(english)) == sorted(PLACEHOLDER.findall(translation))
        # `{% trans %}` is not escaped, and may stand in an attribute.
        assert context or translation.count('"') <= english.count('"')


@in_module_loop
async def test_a_message_is_translated_but_not_its_values():
    use_language("nl")
    assert translated("Settings of case 7 is complete. Cost was read as 1250.5. Who knows.") == (
        "Settings van zaak 7 is afgerond. Cost is gelezen als 1250,5. Who knows."
    )
    assert translated("The moon must be full.") == "The moon must be full."
    assert translated(Verbatim("Fill this in.")) == "Fill this in."
    use_language(ENGLISH)


@in_module_loop
async def test_a_tenant_that_chooses_dutch_works_in_dutch(town):
    model = await town.upload(PERMIT.encode())
    admin, clerk = await town.admin(), await town.hire("clerk1", "Clerk")
    await admin.get("/settings")
    assert admin.page.get("lang") == "en"
    assert await admin.press("Save settings", {"language": "fy"}) == 422
    await admin.press("Save settings", {"language": "nl"})
    assert "De instellingen zijn opgeslagen." in admin.text and "taalmodel" in admin.text

    data = "<name>&lt;b&gt;Yes</name><cost>1250.5</cost><day>2031-06-21</day><floors>1</floors>"
    number = await town.launch(f"<permit>{data}</permit>")
    await clerk.get("/work")
    (item,) = clerk.listed("Aan u aangeboden")
    await clerk.post(f"{item}/start")
    assert clerk.page.findtext(".//h1") == "Settings"
    assert all(one in clerk.text for one in ("<b>Yes", "1250,5", "21-06-2031"))
    await clerk.press("Afronden", {"data/floors": "<i>veel"})
    assert "Verbeter 1 veld." in clerk.text
    assert "Floors moet een heel getal zijn, maar is \u2018<i>veel\u2019." in clerk.text
    await clerk.press("Afronden", {"data/floors": "2"})
    assert f"Settings van zaak {number} is afgerond." in clerk.text
    assert await clerk.get("/people") == 403
    assert "Deze pagina is voor beheerders." in clerk.text

    await admin.get("/work")
    assert admin.page.xpath("//select[@name='task']/option/text()")[0] == "Alle"
    case, of_model = f"/cases/{number}", f"/models/{model.id}"
    for path, words in {
        "/work/all": "Geen openstaand werk",
        "/launch": "Start een zaak",
        "/offline": "Werk inleveren",
        "/account": "Uw account",
        "/cases": "Afgerond",
        case: "Tijdlijn",
        f"{case}/timeline": "Settings is afgerond",
        "/reports": "Doorlooptijd",
        "/models": "Model schrijven",
        of_model: "Rapportage bekijken",
        f"{of_model}/people": "De rol met die naam",
        "/people": "Medewerker toevoegen",
        "/people/units/role": "Rollen",
        "/settings/calendar": "Ma Di Wo",
    }.items():
        assert await admin.get(path) == 200, path
        assert admin.page.get("lang") == "nl" and words in admin.text, path

    await town.api("PUT", "/specifications/permit/public-form", json={})
    citizen = Visitor(town.url.replace("/portal/", "/public/"))
    town.visitors.append(citizen)
    await citizen.get("/forms/permit")
    answers = {"data/cost": "1.250,50", "data/day": "2031-06-21", "data/floors": "1"}
    await citizen.press("Verzenden", {"data/name": "Jansen", **answers})
    assert "Wij hebben uw formulier ontvangen. Cost is gelezen als 1250,5." in citizen.text
    assert "Uw ontvangstbevestiging" in citizen.text


@in_module_loop
async def test_mail_to_staff_and_offline_pages_follow_the_tenant(town, tmp_path):
    await town.upload(CLINIC)
    await town.enrol("jo")
    await put_people(await town.tenant(), [PersonEntry(login="jo", email="jo@example.org")], [])
    await tenant_settings.change(await town.tenant(), {"language": "nl"})
    async with MailServer(town.fleet) as server:
        visitor = town.stranger()
        await visitor.get("/reset")
        await visitor.press("Mail mij een link", {"login": "jo"})
        assert (await server.next())["Subject"] == "Stel uw wachtwoord opnieuw in"

    file = tmp_path / "visit.offline"
    await check_out(api_of(town), f"{await schedule_visit(town)}:Look_up_client", file)
    async with laptop_with(file, town) as laptop:
        await laptop.open("Look up the client")
        await laptop.press("Afronden", {"data/identified": "true"})
        assert laptop.page.get("lang") == "nl"
        assert "Look up the client is afgerond en in het bestand opgeslagen." in laptop.text
