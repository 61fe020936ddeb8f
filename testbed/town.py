"""A tenant with staff, and visitors who use its portal over plain HTTP as a browser would."""

import itertools

import httpx
import lxml.html

from marina.core.commands import Launch, ReadCase
from marina.core.items import SERVICE, Actor
from marina.core.views import CaseView, Reply
from marina.store.people import Kind
from marina.store.secrets import yawl_digest
from marina.store.steps import destinations_with_undelivered
from marina_router.services import cases, people
from marina_router.services.resourcing.edits import PersonEntry
from testbed.corpus import ROOT
from testbed.fleet import eventually

PASSWORD = "a long password"
PERMIT = (ROOT / "examples" / "permit.yawl").read_bytes()
APPLICATION = (
    "<Permit><applicant><name>Applicant 1</name><born>1980-05-17</born></applicant>"
    "<site><street>Quay</street><number>12</number><town>Ede</town></site>"
    "<kind>extension</kind><cost>48000</cost><summary>A garden room</summary></Permit>"
)
API = Actor("test", SERVICE, overrides=True)
_names = (f"town{n}" for n in itertools.count(1))


class Visitor:
    """`page` is the last page that it was sent to."""

    def __init__(self, url):
        self.http = httpx.AsyncClient(base_url=url, timeout=60, verify=False)
        self.url = url

    async def get(self, path):
        return self._arrive(await self.http.get(path, follow_redirects=True))

    async def post(self, path, /, files=None, **fields):
        fields["csrf_token"] = self.page.xpath("string(//*[@name='csrf_token']/@value)")
        sent = await self.http.post(path, data=fields, files=files, follow_redirects=True)
        return self._arrive(sent)

    async def press(self, label, fields=None, files=None):
        """Send the form of the first button that begins with this text."""
        buttons = self.page.xpath("//form//button[not(@type='button')]")
        fitting = [one for one in buttons if one.text_content().strip("+ ").startswith(label)]
        assert fitting, f'there is no button "{label}" in: {self.text}'
        form = next(fitting[0].iterancestors("form"))
        own = {fitting[0].get("name"): fitting[0].get("value")} if fitting[0].get("name") else {}
        path = form.action.removeprefix(httpx.URL(self.url).path)
        return await self.post(path, files=files, **values_of(form) | own | (fields or {}))

    def _arrive(self, response):
        assert response.status_code != 500
        self.response, self.page = response, lxml.html.fromstring(response.text)
        self.text = " ".join(self.page.xpath("string(//main)").split())
        self.path = response.url.path.removeprefix(httpx.URL(self.url).path)
        return response.status_code

    def listed(self, label):
        """The path of each work item in a table."""
        links = self.page.xpath("//*[@aria-label=$label]//td[1]/a/@href", label=label)
        return [link[link.index("/work/") :] for link in links]

    async def offered(self):
        await self.get("/work")
        return self.listed("Offered to you")

    async def held(self):
        await self.get("/work")
        return self.listed("In your hands")

    async def unassigned(self):
        await self.get("/work/unassigned")
        return self.listed("Unassigned work")

    async def do(self, path, fields=None):
        await self.post(f"{path}/start")
        asked = self.page.xpath("//label[@class='required']/../input[@type='file']/@name")
        await self.press("Complete", fields, dict.fromkeys(asked, ("a.pdf", b"%PDF")) or None)
        assert "is complete" in self.text


def values_of(form):
    values = dict(form.form_values())
    areas = {area.name: (area.text or "").removeprefix("\n") for area in form.iter("textarea")}
    return values | areas


class PortalTenant:
    def __init__(self, fleet, added):
        self.fleet, self.added = fleet, added
        self.url = f"{fleet.url}/portal/{added.name}"
        self.visitors = []

    @classmethod
    async def found(cls, fleet, **settings):
        return cls(fleet, await fleet.add_tenant(next(_names), **settings))

    async def close(self):
        for visitor in self.visitors:
            await visitor.http.aclose()

    async def tenant(self):
        return await self.fleet.router.tenant(self.added.name)

    def stranger(self):
        self.visitors.append(Visitor(self.url))
        return self.visitors[-1]

    async def log_in(self, login, password=PASSWORD):
        visitor = self.stranger()
        await visitor.get("/login")
        await visitor.post("/login", login=login, password=password)
        return visitor

    async def admin(self):
        return await self.log_in("admin", self.added.yawl_password)

    async def enrol(self, login, *roles, launches=None, name=None, **units):
        units = {Kind.ROLE: list(roles)} | {Kind(kind): names for kind, names in units.items()}
        entry = PersonEntry(
            login=login, name=name, password=PASSWORD, units=units, launches=launches
        )
        await people.put_people(await self.tenant(), [entry], [])

    async def hire(self, login, *roles, **more):
        await self.enrol(login, *roles, **more)
        return await self.log_in(login)

    async def upload(self, document):
        self.model = await self.fleet.upload(self.added.name, document)
        return self.model

    async def launch(self, data=None, reference=""):
        tenant, command = await self.tenant(), Launch(data, reference)
        number = await cases.launch(tenant, self.model.id, API, command)
        await self.settled()
        return number

    async def settled(self):
        """Until the worklist has dealt with every new item."""

        async def nothing_owed():
            owed = await self.fleet.database.read(destinations_with_undelivered)
            return (self.added.id, -1) not in owed

        await eventually(nothing_owed)

    async def run(self, number, command, expected=Reply):
        tenant = await self.tenant()
        return (await cases.run(tenant, number, API, command, expected)).reply

    async def api(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.added.api_key}"}
        url = f"{self.fleet.url}/api/v1{path}"
        return await self.stranger().http.request(method, url, headers=headers, **options)

    async def yawl(self, interface, action, **fields):
        http, url = self.stranger().http, f"{self.fleet.url}/yawl-{self.added.name}"
        login = {"userid": "admin", "password": yawl_digest(self.added.yawl_password)}
        connected = await http.post(f"{url}/ib", data={"action": "connect", **login})
        handle = connected.text.removeprefix("<response>").removesuffix("</response>")
        form = {"action": action, "sessionHandle": handle, **fields}
        return (await http.post(f"{url}/{interface}", data=form)).text

    async def case(self, number):
        return await self.run(number, ReadCase(), CaseView)
