"""What YAWL 6.1 was asked is asked again, and the replies and announcements must be the same."""

import difflib
import json
import re
from time import monotonic

import pytest

from marina.core.reader import read_specifications
from marina.store.secrets import yawl_digest
from marina_router.services.cases import next_number
from testbed.corpus import needs_shared
from testbed.fleet import eventually
from tests.yawl.calling import Caller, Service, failed, in_short, new_http
from tests.yawl.recordings import (
    lines_of,
    normal,
    normal_announcement,
    parsed,
    specification_text,
    with_settled_items,
)

pytestmark = needs_shared

UNKNOWN_ACTION = "<response><failure><reason>There is no action</reason></failure></response>"
# Those of the recordings are publicly known, and so do not log in.
PASSWORDS = {"YAWL": "our admin", "resource": "our worklist"}


@pytest.fixture(autouse=True)
def no_unasked_greetings(monkeypatch):
    monkeypatch.setattr("marina_router.delivery.startup_announcements.LOOK_SECONDS", 3600)


class Replay:
    def __init__(self, caller, services):
        """`services` are by the origin that they have in the recording."""
        self.caller, self.services = caller, services
        self.names = {}  # recorded handles and log keys -> ours
        self.matched = set()
        self.launched_at = 0
        self.differences = []

    def localised(self, line):
        text = json.dumps(line)
        for stock, own in PASSWORDS.items():
            text = text.replace(yawl_digest(stock), yawl_digest(own))
            text = text.replace(f'"password": "{stock}"', f'"password": "{own}"')
        for origin, service in self.services.items():
            text = text.replace(origin, service.url.removesuffix("/ib"))
        return json.loads(text)

    async def ask(self, number, line):
        interface = line["path"].removeprefix("/yawl/")
        if line.get("method") == "HEAD":
            assert await self.caller.head(interface) == 200
            return
        form = dict(line["form"])
        for name in form.keys() & {"sessionHandle", "key"}:
            form[name] = self.names.get(form[name], self.caller.handle)
        if source := re.fullmatch(r"\(the text of specs/(.*)\)", form.get("specXML", "")):
            form["specXML"] = specification_text(source[1])
        asked_at = monotonic()
        reply = await self.caller.post(interface, form)
        if form["action"] == "launchCase":
            self.launched_at = asked_at
        elif form["action"] == "getWorkItemExpiryTime" and failed(reply):
            assert monotonic() - self.launched_at > 1, "its timer of a second cannot have expired"
            return
        self.learn(form["action"], line["reply"], reply)
        if "<specificationSet" in reply:
            self.compare(number, line, in_essence(line["reply"]), in_essence(reply))
        else:
            self.compare(number, line, normal(line["reply"]), normal(reply))

    def learn(self, action, recorded, reply):
        if action == "connect":
            self.names["".join(parsed(recorded).itertext())] = "".join(parsed(reply).itertext())
        elif action == "getCompleteCaseLog":
            keys = (parsed(text).xpath("//@key") for text in (recorded, reply))
            self.names |= dict(zip(*keys, strict=True))

    def compare(self, number, line, expected, got):
        if expected != got:
            lines = difflib.unified_diff(expected, got, lineterm="", n=1)
            self.differences += [f"line {number}: {line['form']['action']}", *lines]

    def unmatched(self):
        forms = (form for service in self.services.values() for form in service.forms)
        return [form for form in forms if id(form) not in self.matched]

    async def expect(self, number, line):
        wanted, expected = in_short(line["form"]), normal_announcement(line["form"])
        try:
            like = await eventually(lambda: [f for f in self.unmatched() if in_short(f) == wanted])
        except AssertionError:
            self.differences.append(f"line {number}: {wanted} was not announced")
            return
        self.matched.add(id(like[0]))
        got = normal_announcement(like[0])
        self.compare(
            number,
            line,
            *(json.dumps(one, indent=0, sort_keys=True).split("\n") for one in (expected, got)),
        )

    def conclude(self):
        self.differences += [f"{in_short(form)} is not recorded" for form in self.unmatched()]
        if self.differences:
            pytest.fail("\n".join(self.differences), pytrace=False)


def in_essence(reply):
    """YAWL writes a specification anew, and Marina returns the file. Both must read alike."""
    document = reply.removeprefix("<response>").removesuffix("</response>")
    (model,) = read_specifications(document)
    return [
        f"{model.identifier} {model.version} {sorted(model.gateways)}",
        *(f"{variable.name} {variable.type}" for variable in model.root.inputs.values()),
        *sorted(
            f"{task.id} {task.join} {task.split} {sorted(flow.target for flow in task.flows)}"
            for net in model.nets.values()
            for task in net.tasks.values()
        ),
    ]


async def as_recorded(fleet, http):
    caller = await Caller.of_new_tenant(fleet, http)
    password = yawl_digest(PASSWORDS["YAWL"])
    await caller.do(
        "updateAccount", "ia", userID="admin", password=password, doco="generic admin user"
    )
    return caller


def on_purpose(lines):
    """The recording, changed where the documentation says that Marina differs."""

    def the(action, **fields):
        wanted = {"action": action, **fields}.items()
        return next(line for line in reversed(lines) if wanted <= line["form"].items())

    def after(line, *added):
        at = next(n for n, one in enumerate(lines) if one is line) + 1
        lines[at:at] = [{"to": "default worklist", "form": form} for form in added]

    the("noSuchAction")["reply"] = UNKNOWN_ACTION
    # Of an item in a case that does not exist, Marina says that the case is missing.
    the("checkout", workItemID="999:Nothing")["reply"] = the("cancelCase", caseID="2")["reply"]
    # A deadlocked case is not announced as completed, and stays until it is cancelled.
    lines.remove(the("announceCaseCompleted", caseID="5"))
    the("cancelCase", caseID="5")["reply"] = "<response><success/></response>"
    after(the("cancelCase", caseID="5"), {"action": "announceCaseCancelled", "caseID": "5"})
    # Both of these work.
    the("updateWorkItemData")["reply"] = "<response>true</response>"
    restart, started = the("restartWorkItem"), the("startWorkItem")
    restart["reply"] = started["reply"]
    item = re.search("(?s)<workItem>.*</workItem>", started["reply"])[0]
    listing = lines[lines.index(restart) + 1]
    listing["reply"] = re.sub(
        r"(?s)<workItem>(?=[^/]*/taskid><caseid>7\.1).*?</workItem>", item, listing["reply"]
    )
    fired = item.replace("<status>Executing<", "<status>Fired<")
    change = {"action": "announceItemStatus", "workItem": item}
    after(
        restart,
        change | {"oldStatus": "Executing", "newStatus": "Fired", "workItem": fired},
        change | {"oldStatus": "Fired", "newStatus": "Executing"},
    )
    # YAWL sends the very same announcement twice here, which says no more than once.
    lines.remove(the("announceItemCancelled"))
    return lines


async def test_every_recorded_action_and_announcement_is_the_same(any_fleet):
    lines = on_purpose(with_settled_items(lines_of("actions.jsonl")))
    async with new_http() as http, Service.running() as worklist, Service.running() as listener:
        caller = await as_recorded(any_fleet, http)
        origins = {"http://127.0.0.1:9191": worklist, "http://127.0.0.1:9192": listener}
        replay = Replay(caller, origins)
        url = worklist.url.replace("/ib", "/resourceService/ib")
        await caller.register(url, password=PASSWORDS["resource"])
        await caller.do("announceEngineInitialised", "ia", serviceURI=url)
        # YAWL spent the first number on a launch that it refused.
        await next_number(await any_fleet.router.tenant(caller.tenant.name))
        for number, line in enumerate(map(replay.localised, lines)):
            await (replay.ask if line["to"] == "engine" else replay.expect)(number, line)
        replay.conclude()


async def test_the_resource_service_gets_what_it_got_from_yawl(fleet):
    lines = with_settled_items(lines_of("resource-service.jsonl"))
    async with new_http() as http, Service.running() as worklist:
        caller = await as_recorded(fleet, http)
        replay = Replay(caller, {"http://127.0.0.1:8081": worklist})
        await caller.register(
            worklist.url.replace("/ib", "/resourceService/ib"), password=PASSWORDS["resource"]
        )
        lines = [replay.localised(line) for line in lines]
        for number, line in enumerate(lines):
            if line["to"] == "engine":
                await replay.ask(number, line)
        # These are recorded before the reply to the call that caused them.
        for number, line in enumerate(lines):
            if line["to"] != "engine" and "form" in line:
                await replay.expect(number, line)
        replay.conclude()
