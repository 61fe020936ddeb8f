import csv
import io
import random

import pytest
from starlette.routing import compile_path

from marina.web.pages.middleware import REQUEST_BYTES
from marina.web.pages.theme import contrast, stylesheet
from marina_router import portal
from marina_router.services import attachments
from testbed.models import model, net, offer, task, var
from testbed.town import APPLICATION, PASSWORD, PERMIT, PortalTenant

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "=<script>x</script><img src=x onerror=x>\"'&"
OPEN_TO_CLERKS = (
    "/work/seen",
    "/work/next",
    "/work/selected",
    "/piles/",
    "/login",
    "/logout",
    "/reset",
    "/account",
    "/work/{number",
    "/offline",
    "/phone",
)
FOR_ANY_BROWSER = ("/manifest.json", "/service-worker.js", "/phone")


def every_route(**values):
    for module in portal._MODULES:
        for route in module.routes.routes:
            path = compile_path(route.path)[1].format_map(_Defaulting(values))
            yield from ((method, route.path, path) for method in route.methods)


class _Defaulting(dict):
    def __missing__(self, name):
        return {"kind": "role", "act": "suspend"}.get(name, "1")


async def test_every_page_needs_a_login_and_most_an_administrator(town):
    record = await town.upload(PERMIT)
    await town.launch(APPLICATION)
    stranger, clerk = town.stranger(), await town.hire("clerk1")
    await stranger.get("/login")
    routes = list(every_route(model=record.id))
    assert len(routes) > 35
    for method, pattern, path in routes:
        if pattern in FOR_ANY_BROWSER:
            assert (await clerk.http.get(path)).text == (await stranger.http.get(path)).text
            continue
        if pattern == "/phone/session":
            assert (await stranger.http.get(path)).json()["login"] is None
        elif pattern == "/phone/checkouts/{checkout_id}/return":
            assert await stranger.post(path) == 401
            await stranger.get("/login")
        elif pattern not in ("/login", "/reset", "/reset/{token}"):
            await (stranger.get if method == "GET" else stranger.post)(path)
            assert stranger.path == "/login", path
        if not pattern.startswith(OPEN_TO_CLERKS) and pattern not in ("/", "/work"):
            assert await (clerk.get if method == "GET" else clerk.post)(path) == 403, path


async def test_a_clerk_cannot_open_or_act_on_anothers_item(town):
    await town.upload(PERMIT)
    holder, colleague = [await town.hire(f"clerk{n}", "Front office") for n in (1, 2)]
    outsider = await town.hire("inspector1", "Inspector")
    number = await town.launch(APPLICATION)
    (offered,) = await holder.offered()
    assert (await colleague.get(offered), await outsider.get(offered)) == (200, 404)
    await outsider.post(f"{offered}/start")
    await holder.post(f"{offered}/start")
    before = await town.case(number)
    assert await colleague.get(holder.path) == 404
    assert await colleague.post(holder.path, do="submit") == 404
    for act in ("claim", "start", "release", "delegate", "suspend", "skip"):
        await colleague.post(f"{holder.path}/{act}", to="admin")
    assert await town.case(number) == before
    assert before.items[-1].started_by == "clerk1"


async def test_a_login_and_ids_are_worth_nothing_at_another_tenant(town):
    other = await PortalTenant.found(town.fleet)
    record = await town.upload(PERMIT)
    await town.launch(APPLICATION)
    admin, theirs = await town.admin(), await other.admin()
    for path in ("/cases/1", f"/models/{record.id}", f"/launch/{record.id}"):
        assert (await admin.get(path), await theirs.get(path)) == (200, 404)
    cookie = f"marina_portal_session={admin.http.cookies['marina_portal_session']}"
    carried = await other.stranger().http.get("/cases", headers={"Cookie": cookie})
    assert "/login" in carried.headers["location"]
    assert (await other.log_in("admin", town.added.yawl_password)).path == "/login"
    await other.close()


async def test_a_login_leads_back_only_to_a_page_of_the_portal(town):
    visitor = town.stranger()
    start = await visitor.http.get(town.url)
    assert start.headers["location"].endswith(f"{town.added.name}/login")
    await visitor.get("/cases?state=running")
    assert await visitor.press("Log in", {"login": "admin", "password": "wrong"}) == 401
    await visitor.press("Log in", {"password": town.added.yawl_password})
    assert str(visitor.response.url) == f"{town.url}/cases?state=running"
    for elsewhere in ("//127.0.0.1:1/", "/../../docs", "/a/../../../docs", "/a/%2e%2e/%2e%2e"):
        await visitor.post(
            f"/login?next={elsewhere}", login="admin", password=town.added.yawl_password
        )
        assert visitor.path == "/work"


async def test_logging_out_or_a_new_password_ends_a_login(town):
    first, second = await town.hire("clerk1"), await town.log_in("clerk1")
    await first.post("/account", old=PASSWORD, new="another one", again="another one")
    await second.get("/work")
    assert (first.path, second.path) == ("/account", "/login")
    cookie = f"marina_portal_session={first.http.cookies['marina_portal_session']}"
    await first.press("Log out")
    assert (await town.stranger().http.get("/work", headers={"Cookie": cookie})).status_code == 303


async def test_a_post_needs_the_token_of_its_own_login(town):
    admin, other = await town.admin(), await town.admin()
    own, foreign = (
        one.page.xpath("string(//*[@name='csrf_token']/@value)") for one in (admin, other)
    )
    form = {"title": "Changed", "colour": "#000000"}
    for token, site in (("", "same-origin"), (foreign, "same-origin"), (own, "cross-site")):
        sent = {"data": form | {"csrf_token": token}, "headers": {"Sec-Fetch-Site": site}}
        assert (await admin.http.post("/settings", **sent)).status_code == 403
    assert (await town.tenant()).record.settings.title == ""
    await admin.post("/settings", **form, days="30", confirmed="30")
    settings = (await town.tenant()).record.settings
    assert (settings.title, settings.keep_finished_days) == ("Changed", 30)


async def test_pages_carry_a_strict_policy_and_cookies_are_safe(town):
    page = await town.stranger().http.get("/login", headers={"X-Forwarded-Proto": "https"})
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    wanted = {"HttpOnly", "Secure", "SameSite=lax", f"Path=/portal/{town.added.name}"}
    assert wanted <= set(page.headers["set-cookie"].split("; "))


async def test_markup_and_formulas_in_any_name_or_value_stay_text(town):
    labelled = var(attributes={"label": MARKUP, "tooltip": MARKUP, "text-above": MARKUP})
    described = {"name": MARKUP, "documentation": MARKUP, "resourcing": offer(MARKUP)}
    tasks = [task(id, reads="v file", writes="v file", **described) for id in "AB"]
    root = net(
        "Net", "start > A > B > end", *tasks, inputs={"v": labelled, "file": "YDocumentType"}
    )
    record = await town.upload(model(root))
    clerk, admin = await town.hire(MARKUP, MARKUP, name=MARKUP), await town.admin()
    await admin.post("/settings", title=MARKUP, colour="#ffffff")
    await admin.get(f"/launch/{record.id}")
    upload = {"data/file": (MARKUP.replace("/", ""), b"x")}
    await admin.press("Launch", {"data/v": MARKUP, "reference": MARKUP}, upload)
    await town.settled()
    await clerk.do((await clerk.offered())[0])
    await town.settled()
    await clerk.post(f"{(await clerk.offered())[0]}/start")
    person = (await town.case(1)).items[-1].holder.removeprefix("person:")
    values = {"model": record.id, "serial": clerk.path.rpartition("/")[2], "person_id": person}
    pages = [path for method, _, path in every_route(**values) if method == "GET"]
    for visitor, path in [(clerk, clerk.path), *((admin, f"{path}?variable=v") for path in pages)]:
        answer = await visitor.http.get(path, follow_redirects=True)
        if answer.headers["content-type"].startswith("text/html"):
            assert "&lt;script" in answer.text, path
            assert "<script>" not in answer.text and "<img" not in answer.text, path
    for path in ("/cases/export", "/people/export"):
        rows = csv.reader(io.StringIO((await admin.http.get(path)).text))
        cells = [cell for row in rows for cell in row]
        assert f"'{MARKUP}" in cells and MARKUP not in cells


async def test_an_attachment_is_only_ever_downloaded_and_only_by_those_who_see_it(any_town):
    town = any_town
    await town.upload(PERMIT)
    owner, colleague = [await town.hire(f"clerk{n}", "Front office") for n in (1, 2)]
    await town.launch(APPLICATION)
    await owner.post(f"{(await owner.offered())[0]}/start")
    content = b"<html><script>x</script>\0\xff"
    file = {"data/drawings": ("plän.html", content, "text/html")}
    assert await owner.press("Complete", {"data/cost": "much"}, file) == 422
    file_id = owner.page.xpath("string(//*[@name='data/drawings/id']/@value)")
    await owner.press("Complete", {"data/cost": "1"})
    await town.launch(APPLICATION)
    check, invoice, other_case = await colleague.offered()
    fetched = await colleague.http.get(f"{check}/files/{file_id}")
    assert fetched.content == content
    assert fetched.headers["content-type"] == "application/octet-stream"
    assert fetched.headers["content-disposition"] == "attachment; filename*=UTF-8''pl%C3%A4n.html"
    assert "sandbox" in fetched.headers["content-security-policy"]
    key = {"Authorization": f"Bearer {town.added.api_key}"}
    by_script = await owner.http.get(f"{town.fleet.url}/api/v1/attachments/{file_id}", headers=key)
    assert by_script.content == content
    assert await colleague.get(f"{invoice}/files/{file_id}") == 404
    await colleague.post(f"{other_case}/start")
    await colleague.press("Save draft", {"data/drawings/id": file_id})
    assert await colleague.get(f"{colleague.path}/files/{file_id}") == 404


async def test_a_file_that_is_too_large_is_refused_beside_its_field(town):
    await town.upload(PERMIT)
    clerk = await town.hire("clerk1", "Front office")
    await town.launch(APPLICATION)
    await clerk.post(f"{(await clerk.offered())[0]}/start")
    large = {"data/drawings": ("large.pdf", bytes(attachments.FILE_BYTES + 1))}
    assert await clerk.press("Complete", {"data/summary": "kept"}, large) == 422
    assert "10 MB at most" in clerk.page.get_element_by_id("data/drawings-note").text_content()
    assert "kept" in clerk.text


async def test_odd_addresses_and_fields_never_give_a_server_error(any_town):
    town = any_town
    record = await town.upload(PERMIT)
    await town.launch(APPLICATION)
    admin, huge = await town.admin(), "9" * 30
    names = ["q", "model", "state", "from", "until", "after", "mine", "who", "net", "edit"]
    names += ["variable", "path", "to", "id", "name"]
    for odd in (huge, "%00", "-1%ff"):
        query = "&".join(f"{name}={odd}" for name in names)
        in_path = dict.fromkeys(("number", "serial", "model", "file_id", "person_id"), odd)
        for method, pattern, path in [*every_route(model=record.id), *every_route(**in_path)]:
            if method == "GET":
                assert (await admin.http.get(f"{path}?{query}")).status_code < 500, path
            elif pattern not in ("/login", "/logout") and odd == huge:
                await admin.get("/account")
                await admin.post(path, **dict.fromkeys(names, odd))


async def test_a_broken_or_oversized_form_is_refused(town):
    http = (await town.admin()).http
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    assert (await http.post("/settings", content=b"nonsense", headers=kind)).status_code in (
        400,
        422,
    )
    large = await http.post("/models", files={"file": ("a", bytes(REQUEST_BYTES))})
    assert large.status_code == 413


async def test_text_can_be_read_on_any_colour():
    chance = random.Random(1)
    for colour in [
        "#ffffff",
        "#000000",
        "#777777",
        *(f"#{chance.randbytes(3).hex()}" for _ in range(200)),
    ]:
        pairs = (rule.split(":#") for rule in stylesheet(colour)[6:-2].split(";"))
        palette = {name[2:]: tuple(bytes.fromhex(value)) for name, value in pairs}
        assert contrast(palette["brand"], palette["on-brand"]) >= 4.5
        assert contrast(palette["accent"], palette["tint"]) >= 4.5
