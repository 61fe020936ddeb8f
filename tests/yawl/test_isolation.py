"""Generated from the table of actions, so that a new action is covered without a new test."""

import re

import pytest
import pytest_asyncio
from sqlalchemy import select

from marina.store.migrate import all_tables
from marina_router.yawl import ACTIONS
from marina_router.yawl.log_markup import service_key
from tests.yawl.calling import Caller, Service, failed, new_http, shares_a_fleet, tree
from tests.yawl.examples import VOTERS, VOTES

pytestmark = shares_a_fleet

EVERY_ACTION = [(interface, name) for interface in ACTIONS for name in ACTIONS[interface]]


def every_field(interface, case, uri, name, url, keys):
    """Each way to name something, for any action to pick from."""
    item = f"{case}.1:Vote"
    fields = {
        **dict.fromkeys(("caseID", "caseid", "id"), case),
        **dict.fromkeys(("workItemID", "workitemID", "itemid"), item),
        **dict.fromkeys(("specidentifier", "identifier"), f"UID_{uri}"),
        **dict.fromkeys(("specuri", "uri"), uri),
        **dict.fromkeys(("specversion", "version"), "0.1"),
        **dict.fromkeys(("userID", "userid", "name"), name),
        **dict.fromkeys(("serviceURI", "serviceuri", "listenerURI"), url),
        **dict.fromkeys(("taskID", "taskname"), "Vote"),
        **dict.fromkeys(("data", "caseParams"), "<Vote><item>x</item></Vote>"),
        "service": f'<yawlService id="{url}"><servicename>{name}</servicename></yawlService>',
        "idType": "case",
        "event": "CaseStart",
        "paramValueForMICreation": "<item>x</item>",
        "password": "theirs",
    }
    if interface == "logGateway":
        return [fields, *(fields | {"key": key} for key in keys)]
    return [fields, fields | {"id": item, "workItemID": f"{case}:Vote"}]


class Neighbours:
    """An owner with one of everything, and what two empty tenants say of its ids and of none."""

    async def set_up(self, fleet, http, service):
        self.fleet, self.http, self.url = fleet, http, service.url
        self.owner = owner = await Caller.of_new_tenant(fleet, http)
        await owner.register(service.url, "mailer")
        await owner.do("createAccount", "ia", userID="clerk1", password="theirs")
        await owner.do("addInterfaceXListener", "ix", listenerURI=service.url)
        specification = await owner.upload(VOTES)
        await owner.launch(specification, f"<Votes>{VOTERS}</Votes>", caseid="4711")
        await owner.check_out("4711:Vote")
        log = tree(await owner.do("getCompleteCaseLog", "logGateway", caseid="4711"))
        self.keys = {kind: log.xpath(f"//{kind}/@key")[-1] for kind in KINDS_OF_KEY}
        self.keys["service"] = service_key("mailer")
        self.strangers = {}
        self.rows = await self.owners_rows()

    def new_stranger(self):
        return Caller.of_new_tenant(self.fleet, self.http)

    async def owners_rows(self):
        await self.fleet.router.audit.flush()

        def read(connection):
            return {
                table.name: sorted(map(repr, connection.execute(select(table).where(mine))))
                for table in all_tables().tables.values()
                # These follow the owner's own commands with a delay.
                if "tenant_id" in table.c and table.name not in ("outbox", "storage")
                if not table.name.startswith(("search_", "report_"))
                for mine in [table.c.tenant_id == self.owner.tenant.id]
            }

        return await self.fleet.database.read(read)


KINDS_OF_KEY = ("specification", "netinstance", "task", "event[dataitem]", "datatype")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def neighbours(shared_fleet):
    async with new_http() as http, Service.running() as service:
        await (neighbours := Neighbours()).set_up(shared_fleet, http, service)
        yield neighbours


@pytest.mark.parametrize(("interface", "action"), EVERY_ACTION)
async def test_another_tenants_ids_are_as_good_as_none(neighbours, interface, action):
    async def answers(case, uri, name, url, keys):
        stranger = neighbours.strangers.pop(case, None) or await neighbours.new_stranger()
        found = []
        for fields in every_field(interface, case, uri, name, url, keys):
            reply = await stranger.call(interface, action, **fields)
            for text in (case, uri, name, url):
                reply = reply.replace(text, "…") if failed(reply) else reply
            found.append(re.sub('<password>.*?<|startuptime="[0-9]+"', "", reply))
        if action.startswith("get") or all(map(failed, found)):  # so it is still empty
            neighbours.strangers[case] = stranger
        return found

    keys = list(neighbours.keys.values())
    foreign = await answers("4711", "Votes", "clerk1", neighbours.url, keys)
    unknown = await answers(
        "4712", "Other", "clerk2", f"{neighbours.url}2", [f"9{k}" for k in keys]
    )
    assert foreign == unknown
    assert not re.search("4711|Votes|clerk1|mailer", "".join(foreign))
    assert await neighbours.owners_rows() == neighbours.rows


@pytest.mark.parametrize("interface", ACTIONS)
async def test_no_action_serves_a_caller_with_another_tenants_handle(neighbours, interface):
    stranger = await neighbours.new_stranger()
    fields = every_field(interface, "4711", "Votes", "nobody", neighbours.url, [])[0]
    for action in ACTIONS[interface]:
        reply = await neighbours.owner.call(
            interface, action, sessionHandle=stranger.handle, **fields
        )
        assert ("incorrect password" if action == "connect" else "expired session") in reply
    # These calls came to the owner's address, so its audit log tells of the failed login.
    rows = await neighbours.owners_rows()
    neighbours.rows["tenant_audit"] = rows["tenant_audit"]
    assert rows == neighbours.rows


async def test_the_owner_is_served_with_the_same_fields(neighbours):
    """Otherwise the tests above would pass with fields that name nothing."""
    owner = neighbours.owner
    for interface, action in EVERY_ACTION:
        if action.startswith("get") and action != "getHibernateStatistics":
            name = "admin" if action.endswith("ByService") else "clerk1"
            keys = neighbours.keys.values()
            ways = every_field(interface, "4711", "Votes", name, neighbours.url, keys)
            replies = [await owner.call(interface, action, **fields) for fields in ways]
            served = not all(map(failed, replies))
            assert served or action == "getAllCasesCancelledByService", (action, replies)
