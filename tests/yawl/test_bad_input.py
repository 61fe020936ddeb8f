import logging
import random
import re
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given, settings, strategies
from lxml import etree

from marina.core.limits import CASE_DATA_BYTES
from marina.core.refusals import Refusal
from marina_router.delivery import announcements
from marina_router.yawl import ACTIONS, forms
from marina_router.yawl.engine import REFUSED_BY_DESIGN
from testbed.corpus import ROOT
from tests.yawl.calling import Caller, failed, new_http, shares_a_fleet, tree
from tests.yawl.examples import CHECKED, ORDER, ORDER_DATA, REVIEWS, VOTERS

TEXT = strategies.text(strategies.characters(exclude_categories=["Cs"], exclude_characters="\0"))


@settings(derandomize=True, deadline=None)
@given(TEXT | strategies.text("%&+=; \r\n<é20"))
def test_forms_keep_text_exactly_both_ways(text):
    assert forms.decode(urlencode({"a": text, "b": "1"}).encode()) == {"a": text, "b": "1"}
    encoded = f"a={announcements.encode(text)}&b=1"
    assert encoded.isascii()
    assert parse_qsl(encoded, keep_blank_values=True) == [("a", text), ("b", "1")]


@pytest.mark.parametrize("value", [b"%E9", b"\xe9", b"%C3", b"%C3x", b"%ED%A0%80", b"%EF%BF%BD%FF"])
def test_a_form_that_is_not_utf_8_is_refused(value):
    with pytest.raises(Refusal, match="UTF-8"):
        forms.decode(b"a=" + value)


def test_a_form_may_hold_a_replacement_character_or_a_stray_percent_sign():
    assert forms.decode(b"a=%EF%BF%BD&b=100%&c") == {"a": "\ufffd", "b": "100%", "c": ""}


def test_the_manual_names_every_action():
    page = (ROOT / "docs" / "yawl-interfaces.md").read_text()
    names = {name for table in ACTIONS.values() for name in table if name}
    assert {name for name in names if f"`{name}`" not in page} == set()


@shares_a_fleet
async def test_a_failure_names_its_cause(caller):
    assert 'no action "<dance>"' in tree(await caller.call("ib", "<dance>")).findtext(".//reason")
    assert "workItemID is missing" in await caller.call("ib", "checkout")
    assert "action is missing" in await caller.post("ia", {})
    assert "expired session" in await caller.post("logGateway", {"action": "getAllSpecifications"})
    assert "line 1" in await caller.call("ia", "upload", specXML="<specificationSet")
    for action, reason in REFUSED_BY_DESIGN.items():
        assert reason in await caller.call("ib" if action in ACTIONS["ib"] else "ia", action)


@shares_a_fleet
async def test_a_refused_check_in_can_be_corrected(caller):
    await caller.start(ORDER, ORDER_DATA)
    item = await caller.check_out("1:Check")
    assert "note" in await caller.call("ib", "checkin", workItemID=item, data="<Check/>")
    await caller.do("checkin", workItemID=item, data=CHECKED)
    assert await caller.items("1") == {"1:Ship": "Enabled"}


@shares_a_fleet
async def test_a_part_of_a_case_is_not_taken_for_the_whole(caller):
    await caller.start(REVIEWS, f"<Reviews>{VOTERS}</Reviews>")
    assert failed(await caller.call("ib", "cancelCase", caseID="1.1"))
    assert await caller.items("1.1") == {"1.1:Read": "Enabled"}


@shares_a_fleet
async def test_get_and_head_work_and_an_unknown_place_is_404(caller, http):
    query = urlencode({"action": "checkConnection", "sessionHandle": caller.handle})
    assert b"<success/>" in (await http.request("GET", f"{caller.url}/ib?{query}")).body
    assert await caller.head("ib") == 200
    for url in (f"{caller.url}/iz", caller.url, f"{caller.url}x/ib", f"{caller.url}%00/ib"):
        response = await http.request("POST", url, query.encode())
        assert response.status == 404
        assert etree.fromstring(response.body).findtext("failure/reason")


@shares_a_fleet
async def test_text_that_is_not_utf_8_is_refused_and_not_dropped(caller):
    form = urlencode({"action": "launchCase", "sessionHandle": caller.handle, "specuri": "Order"})
    await caller.upload(ORDER)
    for data in (b"%3COrder%3E%E9", b"<Order>\xe9"):
        assert "encoded as UTF-8" in await caller.post("ib", form.encode() + b"&caseParams=" + data)
    assert "<caseID>" not in await caller.do("getAllRunningCases")


@shares_a_fleet
async def test_large_data_is_served_up_to_the_limit_and_refused_beyond(caller):
    specification = await caller.upload(ORDER)
    large = ORDER_DATA.replace("rush", "x" * 1_000_000)
    case = await caller.launch(specification, large)
    assert await caller.do("getCaseData", caseID=case) == large
    assert "too large" in await caller.post("ib", b"x" * 4 * CASE_DATA_BYTES)
    await caller.do("checkConnection")


FIELDS = """caseID caseid workItemID workitemID itemid id idType specidentifier specuri specversion
identifier uri version userID userid name password doco serviceURI serviceuri listenerURI service
taskID taskname data caseParams specXML xml paramValueForMICreation logPredicate fail enabled key
event from to withdata mSec start wait completionObserverURI encrypt"""
ODD = [
    "",
    " ",
    "0",
    "-1",
    "1.",
    "1..2",
    "1:",
    ":",
    "9" * 19,
    "9" * 5000,
    "\u0661",
    "1e9",
    "NaN",
    "sNaN",
]
ODD += ["<", "&", "]]>", "\x01", "\0", "\uffff", "é🙂", "'; --", "%", "P9999999Y", "-P1D", "true"]
ODD += ["<a/>", "<a><a/></a>", "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>", "<a>" * 300, "http://["]


def damaged(chance, document):
    root = etree.fromstring(document.encode())
    victim = chance.choice(list(root.iter())[1:])
    if chance.random() < 0.4:
        victim.getparent().remove(victim)
    elif victim.get("id"):
        victim.set("id", chance.choice(["", "x", "77.9", "77.1.1.1", "77", "78.1"]))
    else:
        victim.text = chance.choice(["", "x", "-1", "Read", "Review", "Is parent", "9" * 30])
    return etree.tostring(root, encoding="unicode")


async def test_no_input_gets_an_error_status_broken_xml_or_a_traceback(any_fleet, caplog):
    chance = random.Random(3)
    async with new_http() as http:
        caller = await Caller.of_new_tenant(any_fleet, http)
        specification = await caller.upload(REVIEWS)
        await caller.launch(specification, f"<Reviews>{VOTERS}</Reviews>", caseid="77")
        await caller.check_out("77.1:Read")
        exported = await caller.do("exportCaseState", caseID="77")
        fitting = specification | {
            **dict.fromkeys(("caseID", "caseid", "id"), "77"),
            **dict.fromkeys(("workItemID", "itemid"), "77.1.1:Read"),
            "idType": "case",
            "taskID": "Review",
            "uri": "Reviews",
            "userID": "clerk1",
        }
        # These would leave nothing for the others to work on.
        last = ("cancelCase", "unload", "disconnect")
        actions = [(one, name) for one in ACTIONS for name in ACTIONS[one]]
        for interface, action in sorted(actions, key=lambda pair: pair[1] in last):
            for share in (0.5,) if action == "connect" else (0.1, 0.2, 0.3, 0.5, 1):
                odd = {
                    name: chance.choice(ODD) for name in FIELDS.split() if chance.random() < share
                }
                await caller.call(interface, action, **fitting | odd)
            if action == "importCases":
                for number in range(100, 160):
                    xml = re.sub(r'(?<=[">])77\b', str(number), damaged(chance, exported))
                    await caller.call(interface, action, xml=xml)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []
