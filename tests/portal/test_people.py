import httpx
import pytest

from marina.store.people import Kind
from marina.store.secrets import yawl_digest
from marina_router.services.people import organisation_of
from marina_router.services.resourcing.imports import read_people
from testbed.models import model, net, offer, task
from testbed.town import PASSWORD

pytestmark = pytest.mark.asyncio(loop_scope="module")

EXPORT = f"""<orgdata>
<participants><participant id="PA-1">
  <userid>clerk1</userid><password>{yawl_digest("pear")}</password>
  <firstname>Clerk</firstname><lastname>One</lastname><isAdministrator>false</isAdministrator>
  <roles><role>RO-2</role></roles><positions><position>PO-1</position></positions>
  <capabilities><capability>CA-1</capability></capabilities><privileges>00000010</privileges>
</participant></participants>
<roles><role id="RO-2"><name>Junior</name><belongsToID>RO-1</belongsToID></role>
  <role id="RO-1"><name>Clerk</name></role></roles>
<positions><position id="PO-1"><title>Desk</title><orggroupid>OG-2</orggroupid></position>
</positions>
<capabilities><capability id="CA-1"><name>Law &amp; order</name></capability></capabilities>
<orggroups><orggroup id="OG-1"><groupName>Town hall</groupName></orggroup>
  <orggroup id="OG-2"><groupName>Permits</groupName><belongsToID>OG-1</belongsToID></orggroup>
</orggroups></orgdata>"""


async def preview_as(admin, content):
    await admin.get("/people")
    return await admin.press("Import", files={"file": ("people", content)})


async def import_as(admin, content):
    status = await preview_as(admin, content)
    return await admin.press("Confirm") if status == 200 else status


def changes_shown(admin):
    rows = admin.page.xpath("//*[@aria-label='Changes']//tbody/tr")
    return [[cell.text_content() for cell in row] for row in rows]


async def organisation(town):
    return await organisation_of(await town.tenant())


async def test_an_export_brings_passwords_hierarchies_and_the_ids_that_models_use(any_town):
    town, admin = any_town, await any_town.admin()
    await import_as(admin, EXPORT.encode("utf-16"))
    assert "1 person added" in admin.text
    rule = offer("RO-1", filters={"OrgFilter": {"OrgGroup": "Town hall", "Position": "Desk"}})
    await town.upload(model(net("Net", "start > A > end", task("A", resourcing=rule))))
    await town.launch()
    clerk = await town.log_in("Clerk1", "pear")
    assert len(await clerk.offered()) == 1
    assert await clerk.get("/launch") == 200
    await import_as(admin, EXPORT)
    assert "0 people added, 1 updated" in admin.text
    assert (await organisation(town)).person("PA-1").password.startswith("$argon2id$")


async def test_a_stock_password_opens_no_account_even_if_it_was_imported_before(town, monkeypatch):
    admin, stock = await town.admin(), EXPORT.replace(yawl_digest("pear"), yawl_digest("apple"))
    await import_as(admin, stock)
    assert not (await organisation(town)).person("PA-1").password
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("marina_router.services.people.is_public", lambda digest: False)
        await import_as(admin, stock)
    assert (await organisation(town)).person("PA-1").password
    assert (await town.log_in("clerk1", "apple")).response.status_code == 401


async def test_a_login_from_when_stock_passwords_worked_has_ended(town, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("marina_router.services.portal_logins._STAMP_VERSION", "")
        clerk = await town.hire("clerk1", "Clerk")
        await clerk.get("/work")
        assert clerk.path == "/work"
    await clerk.get("/work")
    assert clerk.path == "/login"


async def test_importing_again_keeps_chosen_passwords_and_what_is_left_empty(town):
    head, admin = "login,email,password,roles,administrator\n", await town.admin()
    await import_as(admin, head + "clerk1,c@ede.test,the first one,Clerk,yes")
    await town.enrol("clerk1", "Clerk")  # which sets PASSWORD
    before = (await organisation(town)).staff
    await preview_as(admin, head + "clerk1,,the first one,,")
    assert "Nothing would change" in admin.text and "not used for 1 person" in admin.text
    assert "the first one" not in admin.response.text
    await admin.press("Confirm")
    assert (await organisation(town)).staff == before
    await import_as(admin, head + "clerk1,-,,-,no")
    (clerk,) = (await organisation(town)).staff
    assert (clerk.email, clerk.units, clerk.administrator) == ("", (), False)
    assert (await town.log_in("clerk1")).path == "/work"


async def test_an_import_makes_only_the_changes_that_it_has_shown(town):
    await town.enrol("clerk1", "Clerk")
    admin, before = await town.admin(), (await organisation(town)).staff
    await preview_as(admin, "login,roles\nclerk1,Inspector")
    assert changes_shown(admin) == [["clerk1", "Roles", "Clerk", "Inspector"]]
    assert (await organisation(town)).staff == before
    await town.enrol("clerk1", "Clerk", "Manager")
    assert await admin.press("Confirm") == 409
    assert changes_shown(admin) == [["clerk1", "Roles", "Clerk; Manager", "Inspector"]]
    await admin.press("Confirm")
    assert len((await organisation(town)).members(Kind.ROLE, "Inspector")) == 1
    assert await admin.post("/people/import/confirm", sealed="é") == 422


async def test_an_export_imported_again_keeps_what_was_added_or_renamed_here(town):
    admin = await town.admin()
    export = EXPORT.replace("<positions><position>PO-1</position></positions>", "<positions/>")
    await import_as(admin, export)
    await town.enrol("clerk1", "Junior", position=["Desk"])
    ids = {unit.name: unit.id for unit in (await organisation(town)).units.values()}
    await admin.post("/people/units/role", id=ids["Junior"], name="Trainee", parent=ids["Clerk"])
    await admin.post("/people/units/role", name="Staff")
    staff = (await organisation(town)).unit(Kind.ROLE, "Staff").id
    await admin.post("/people/units/role", id=ids["Clerk"], name="Clerk", parent=staff)
    await preview_as(admin, export)
    assert "Nothing would change" in admin.text


@pytest.mark.parametrize(
    ("content", "known", "roles"),
    [
        ("login;roles\na;Permits, Supervision and Law", [], ["Permits, Supervision and Law"]),
        ("login;roles\na;Cafe\u0301s", [], ["Cafés"]),
        ("login\troles\na\tPermits, north", [], ["Permits, north"]),
        ("login;roles\na;Permits, north|Clerk", [], ["Permits, north", "Clerk"]),
        ("login;roles\na;Clerk,Head\nb;Clerk", ["head"], ["Clerk", "Head"]),
        ('login,roles\na,"Clerk,Head"', [], ["Clerk", "Head"]),
        ('login,roles\na,"Permits, north"', ["permits,north"], ["Permits, north"]),
    ],
)
async def test_a_comma_may_be_part_of_a_name(content, known, roles):
    listing = read_people(content.encode(), {(Kind.ROLE, name) for name in known})
    assert listing.people[0].units == {Kind.ROLE: roles}


async def test_a_csv_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one():
    clean = b"login,name,roles,administrator\nclerk1,Clerk One,A|B,yes\n"
    saved = "\ufeffStaff;;;;\r\n\r\nUser name;First Name;Last name;ROLE;Admin\r\n"
    saved += 'clerk1 ;Clerk;One;"A;B";TRUE\r\n;;;;\r\n'
    (one,), (other,) = (read_people(data)[0] for data in (clean, saved.encode()))
    other.line = one.line
    assert one == other and one.units == {Kind.ROLE: ["A", "B"]} and one.administrator


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("login\nclerk1\n```", "Line 3: Each person needs a user name"),
        ("name\nClerk", 'no column "login"'),
        ("login\nclerk1\nCLERK1", 'Line 3: "CLERK1" is listed twice'),
        ("login,password\nclerk1,long enough\nclerk2,short", "Line 3: A password needs"),
        ("login,administrator\nclerk1,perhaps", "must be yes or no"),
        ("login\nclerk1\nAdmin", "reserved"),
        ("login\nclerk\0", "Line"),
        ("<specificationSet/>", "begins with <orgdata>"),
    ],
)
async def test_a_faulty_file_is_refused_whole_with_its_cause(town, content, cause):
    admin = await town.admin()
    assert await import_as(admin, content) == 422
    assert cause in admin.text
    assert (await organisation(town)).staff == []


async def test_exported_people_can_be_imported_again_unchanged(town):
    await town.enrol("clerk1", "Permits, north", name="=Clerk", group=["A", "B"], launches=True)
    admin, before = await town.admin(), (await organisation(town)).staff
    await import_as(admin, (await admin.http.get("/people/export")).content)
    assert (await organisation(town)).staff == before


async def test_people_and_roles_are_typed_in(town):
    admin = await town.admin()
    await admin.get("/people/new")
    typed = {"login": "clerk1", "name": "Clerk One", "new_roles": "Junior, Clerk"}
    assert await admin.press("Save", typed | {"password": "short"}) == 422
    await admin.press("Save", {"password": PASSWORD})
    ids = {unit.name: unit.id for unit in (await organisation(town)).units.values()}
    await admin.post("/people/units/role", id=ids["Junior"], name="Trainee", parent=ids["Clerk"])
    await admin.post("/people/units/role", id=ids["Clerk"], name="Clerk", parent=ids["Junior"])
    assert "cannot be part of itself" in admin.text
    assert len((await organisation(town)).members(Kind.ROLE, "Junior")) == 1
    await admin.post(f"/people/units/role/{ids['Clerk']}/remove")
    clerk = await town.log_in("clerk1")
    await clerk.get("/account")
    assert "Clerk One" in clerk.text and "RoleTrainee" in clerk.text
    assert await admin.post("/people/new", login="CLERK1") == 409


async def test_a_position_reports_to_another_until_that_is_removed(town):
    async def positions():
        return {unit.name: unit for unit in (await organisation(town)).of_kind(Kind.POSITION)}

    admin = await town.admin()
    await admin.get("/people/units/position")
    await admin.press("Add", {"name": "Head"})
    head = (await positions())["Head"].id
    assert admin.page.xpath("//select[@name='reports_to']/option/@value") == ["", head]
    await admin.press("Add", {"name": "Desk", "reports_to": head})
    assert (await positions())["Desk"].reports_to == head
    await admin.post(f"/people/units/position/{head}/remove")
    assert (await positions())["Desk"].reports_to == ""


async def test_scripts_keep_people_through_the_json_api(any_town):
    town = any_town
    headers = {"Authorization": f"Bearer {town.added.api_key}"}
    async with httpx.AsyncClient(
        base_url=f"{town.fleet.url}/api/v1", headers=headers, timeout=60
    ) as api:
        clerk = {"login": "clerk1", "password": PASSWORD, "roles": ["Clerk"]}
        added = await api.post("/people", json={"items": [clerk]})
        assert added.json() == {
            "added": 1,
            "updated": 0,
            "without_password": 0,
            "ignored_columns": [],
        }
        file, dry = "login,roles\nclerk1,Head", {"dry_run": True}
        shown = (await api.post("/people/import", content=file, params=dry)).json()["changes"]
        assert shown == [
            {"subject": "clerk1", "field": "roles", "before": "Clerk", "after": "Head"}
        ]
        imported = await api.post(
            "/people/import", content="login;groups;Room\nclerk1;North;2\nclerk2;;"
        )
        assert imported.json()["ignored_columns"] == ["Room"]
        assert (await api.delete("/people/clerk2")).status_code == 204
        (listed,) = (await api.get("/people")).json()["items"]
    assert (listed["roles"], listed["groups"]) == (["Clerk"], ["North"])
    assert "argon2" not in str(listed)
    assert (await town.log_in("clerk1")).path == "/work"
