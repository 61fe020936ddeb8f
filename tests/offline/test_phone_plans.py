"""Plans for a phone: which partitions get one, and whether the real page follows them rightly."""

import random
from functools import partial

import msgspec
import pytest
import pytest_asyncio

from marina.core import commands
from marina.core.documents import parse
from marina.core.items import Status
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from marina.core.views import NetView
from marina.offline.bundle import CheckedOutPartition, Step, Work
from marina.offline.excerpt import excerpt
from marina.offline.phone.plan import plan_for
from marina.offline.replica import Replica, replay
from marina.offline.running_partitions import (
    as_a_case,
    partitions_with,
    running_partitions_with,
    state_of,
)
from marina.web.forms import Submission
from testbed import random_nets
from testbed.models import instances, list_type, load, model, net, task, var
from testbed.town import PortalTenant
from tests.analysis.test_partitions import DEVICE, copy_of
from tests.browser import PHONE, browsing, needs_chromium
from tests.kernel.driver import DAY, MONDAY, Driver
from tests.offline.phones import log_in, sees

in_module_loop = pytest.mark.asyncio(loop_scope="module")
_OPEN = (Status.ENABLED, Status.FIRED, Status.EXECUTING)


def restricted(name, base, **facets):
    pairs = [(f, v) for f, all_ in facets.items() for v in (all_ if type(all_) is list else [all_])]
    inside = "".join(f'<xs:{facet} value="{value}"/>' for facet, value in pairs)
    return (
        f'<xs:simpleType name="{name}"><xs:restriction base="xs:{base}">{inside}'
        "</xs:restriction></xs:simpleType>"
    )


def whole(*tasks, flows="start > A > B > end", schema="", **variables):
    """A whole model, as a partition that has been checked out."""
    document = model(net("N", flows, *tasks, locals=variables), schema=schema + list_type())
    nets = [NetView("", "N", {"start": 1}, {}, "<N/>")]
    return CheckedOutPartition(1, "ede", 1, "", "", MONDAY, MONDAY + DAY, document, nets, [], {})


def branching(kind, predicate):
    chooses = task("A", writes="x", when={"B": predicate})
    return whole(chooses, flows="start > A > B, C > end", x=kind)


def showing(query):
    shows = task("B", inputs={"y": "string"}, starting={"y": f"<y>{{{query}}}</y>"})
    return whole(task("A", writes="x"), shows, x="long=1")


TREE = (
    '<xs:complexType name="Tree"><xs:sequence><xs:element name="branch" type="Tree"'
    ' minOccurs="0" maxOccurs="unbounded"/></xs:sequence></xs:complexType>'
)
MANY = task("B", instances=instances("x"))


@pytest.mark.parametrize(
    ("package", "reason"),
    [
        (branching("boolean", "/N/x = 'true'"), ""),
        (branching("long", "/N/x > 3"), 'What follows "A" depends on X.'),
        (showing("/N/x/text()"), ""),
        (showing("/N/x * 2"), '"B" shows Y, which the server has to work out'),
        (showing("current-date()"), '"B" shows Y, which the server has to work out'),
        (whole(task("A", writes="x"), MANY, x="List"), 'What follows "A" depends on X.'),
        (whole(MANY, x="List=" + "<item>1</item>" * 3), ""),
        (whole(MANY, x="List=" + "<item>1</item>" * 14), "It can be done in too many ways"),
        (whole(task("A", writes="x"), x="Tree", schema=TREE), 'The form of "A" has lists within'),
        (
            whole(
                task("A", writes="x"),
                task("B", reads="x", outputs={"y": var(attributes={"hideIf": "/B/x = 'no'"})}),
                x="string",
            ),
            'What follows "A" depends on X.',
        ),
    ],
)
def test_a_phone_gets_only_what_it_can_follow_and_is_told_why(package, reason, monkeypatch):
    monkeypatch.setattr("marina.offline.phone.plan.MOST_MOVES", 100)
    if reason:
        with pytest.raises(Refusal, match=reason):
            plan_for(package)
    else:
        assert [] in plan_for(package).states


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page(shared_fleet):
    """The page for offline work, with somebody logged in."""
    town = await PortalTenant.found(shared_fleet)
    await town.enrol("doctor1")
    async with browsing() as browser:
        opened = await browser.visitor(viewport=PHONE)
        await log_in(opened, town.url, "doctor1")
        await opened.goto(f"{town.url}/phone")
        await sees(opened, "No work on this device")
        await opened.evaluate("void (phoneSync.sendAll = async () => 'sent')")  # no such case
        yield opened


# Does a plan in the page as a person would, and reports all that it was offered and shown.
_WALK = """async ([json, dice]) => {
  const until = async (found) => { while (!found()) await new Promise(wake => setTimeout(wake)); };
  const all = (selector) => [...document.querySelectorAll(selector)];
  const roll = (sides) => dice.pop() % sides;
  await phoneStore.add(person, "1", JSON.parse(json));
  await go("");
  const turns = [];
  for (;;) {
    const offered = all(".todo a");
    const turn = { offered: offered.map(one => one.textContent.split(" ")[1]), given: {} };
    if (turns.push(turn) > 12 || !offered.length) break;
    offered[roll(offered.length)].click();
    await until(() => all("form.generated").length);
    for (const row of all(".values > div")) {
      turn.given[row.children[0].textContent] = row.children[1].textContent.trim().replace("—", "");
    }
    for (const field of all(".field > :is(input, select)")) {
      turn.given[field.labels[0].textContent] = field.value;
      if (field.options) field.selectedIndex = 1 + roll(field.length - 1);
      else field.value = roll(8) ? `text ${roll(1000)}` : "";
    }
    all("[value=submit]")[0].click();
    await until(() => !all("form.generated").length);
  }
  const { steps } = await phoneStore.read(person, "1", "work");
  await phoneStore.remove(person, "1");
  return [turns, steps];
}"""


def model_for_phones(seed, monkeypatch):
    """A random model that chooses by a list, and passes the free texts `a` and `b` around."""
    chance = random.Random(seed)

    def with_texts(name, flows, *tasks, inputs, locals):
        for one in tasks:
            if one.subnet:
                one.reads, one.writes = "a", "b"
            elif one.writes:
                one.reads += chance.choice([" a", " b", " a b"])
                one.writes += chance.choice(["", " a", " b"])
        own = locals | {"pick": f"Pick={chance.randrange(3)}"}
        inputs = inputs | {"a": "Text"} if name != "Root" else {}
        own |= {} if inputs else {"a": "Text=known"}
        return net(name, flows, *tasks, inputs=inputs, outputs={"b": "Text"}, locals=own)

    monkeypatch.setattr(random_nets, "net", with_texts)
    picks = restricted("Pick", "long", enumeration=[0, 1, 2])
    texts = restricted("Text", "string", maxLength=10)  # which no marker fits
    monkeypatch.setattr(random_nets, "list_type", lambda: list_type() + picks + texts)
    return random_nets.random_model(seed, size=9)


def checked_out(document, server, item, running):
    own = state_of(server.spec, server.view(), running)[0][0]
    server.do(commands.Reserve(running.partition.tasks, MONDAY + DAY, running.path), DEVICE)
    if not own.tokens and not own.busy:
        server.do(commands.StartItem(item.id), DEVICE)
    nets, items = as_a_case(*state_of(server.spec, server.view(), running))
    part = excerpt(document, server.spec, running.partition)
    return CheckedOutPartition(1, "ede", 1, "", "", MONDAY, MONDAY + DAY, part, nets, items, {})


@needs_chromium
@in_module_loop
async def test_on_random_partitions_phone_and_kernel_offer_and_show_the_same(page, monkeypatch):
    chance, walked, compared, places = random.Random(1), 0, 0, ""
    for seed in range(16):
        document = model_for_phones(seed, monkeypatch)
        case = Driver(load(document)).launch()
        items = [one for one in case.view().items if one.status in _OPEN]
        found = [
            (i, one)
            for i in items[:1]
            for one in running_partitions_with(case.view(), i, partial(partitions_with, case.spec))
        ]
        for item, running in found[:1]:
            server = copy_of(case)
            package = checked_out(document, server, item, running)
            plan = msgspec.json.encode(plan_for(package)).decode()
            turns, steps = await page.evaluate(_WALK, [plan, chance.choices(range(9999), k=200)])
            work = Work([Step(one["item"], MONDAY, one["fields"]) for one in steps])
            entered = replay(package, work).entered
            for turn, form in zip(turns, [*entered, None], strict=True):
                held = [one for one in server.view().items if one.holder and one.status in _OPEN]
                assert sorted(turn["offered"]) == sorted(one.task for one in held), seed
                if form:
                    given = parse(server.do(commands.ReadInput(form.name), DEVICE).text)
                    shown = {label.lower(): text for label, text in turn["given"].items() if text}
                    assert shown == {one.tag: one.text for one in given if one.text}, seed
                    server.do(commands.CompleteItem(form.name, form.document, start=True), DEVICE)
                    compared += any(text.startswith("text") for text in shown.values())
            walked += 1
            places += "".join(step.item for step in work.steps)
    assert walked >= 12 and compared > 25 and "#" in places


_FROM_A_LATER_VERSION = """async () => {
  const done = (request) => new Promise(wake => (request.onsuccess = () => wake(request.result)));
  const database = await done(indexedDB.open(phoneStore.name));
  const records = () => database.transaction("records", "readwrite").objectStore("records");
  const key = [person.id, "2", "work"];
  await phoneStore.write(person, "2", "work", { returned: "Done" });
  const stored = await done(records().get(key));
  await done(records().put({ ...stored, version: 2 }, key));
  await go("");
  const { version } = await done(records().get(key));
  const found = [document.querySelector("main").textContent, version];
  await phoneStore.remove(person, "2");
  return found;
}"""


@needs_chromium
@in_module_loop
async def test_a_record_of_another_version_is_named_and_left_alone(page):
    text, version = await page.evaluate(_FROM_A_LATER_VERSION)
    assert "Check-out 2 was stored by another version" in text and version == 2


KINDS = {
    "long": ["7", " -7 ", "1.5", "1.000", "x", "", "9223372036854775808", "9223372036854775807"],
    "decimal": ["61,5", ".5", "1.250", "1,250", "0.250", "1.2500", "1e3", "1,2,3", ""],
    "double": ["1e3", "INF", "1,5", "e"],
    "positiveInteger": ["0", "1"],
    "date": ["2030-01-31", "31-01-2030", ""],
    "duration": ["P1D", "PT", "1 day"],
    "Dose": ["0", "0,5", "10", "10.01", "1.25", "0.125", "0.1200"],
    "Code": ["AB12", "ab12", "AB12 ", ""],
    "Short": ["", "ab", "abcd", "\U0001f600" * 3, "abc "],
    "Soon": ["2030-01-01", "2029-12-31"],
}
TYPES = (
    restricted("Dose", "decimal", minExclusive=0, maxInclusive=10, fractionDigits=2)
    + restricted("Code", "string", pattern=r"[A-Z]{2}\d+")
    + restricted("Short", "string", minLength=1, maxLength=3)
    + restricted("Soon", "date", minInclusive="2030-01-01")
)
_ACCEPTED = """([html, texts]) => texts.map(text => {
  const form = element("form", { innerHTML: html });
  phoneForm.fill(form, { "data/x": text });
  return phoneForm.check(form).length === 0;
})"""


@needs_chromium
@in_module_loop
async def test_the_phone_refuses_the_same_answers_as_the_server(page):
    context = StepContext(MONDAY)
    for kind, texts in KINDS.items():
        package = whole(task("A", writes="x"), x=kind, schema=TYPES)
        replica = Replica(package, [], context)
        sent = (Submission({"data/x": text}, "submit") for text in texts)
        wanted = [replica.form(replica.item("/A"), one, context).is_valid for one in sent]
        accepted = await page.evaluate(_ACCEPTED, [plan_for(package).forms[0].html, texts])
        assert dict(zip(texts, accepted, strict=True)) == dict(zip(texts, wanted, strict=True))
