"""The runs recorded from YAWL, step by step, with the case reloaded before each."""

import json
import xml.etree.ElementTree as ET
from collections import Counter
from functools import partial

import pytest

from marina.core import commands, events
from marina.core.items import Status
from marina.core.reader import read_specifications
from marina.core.views import ENDED
from testbed.corpus import YAWL, needs_shared
from tests.kernel.driver import Driver

pytestmark = needs_shared
TRACES = sorted((YAWL / "traces").glob("*/*.json"))
ITEM_COMMANDS = {
    "checkout": commands.StartItem,
    "checkin": partial(commands.CompleteItem, strip=True),
    "suspend": commands.SuspendItem,
    "unsuspend": commands.ResumeItem,
    "createInstance": commands.AddInstance,
}
CASE_EVENTS = {
    events.CaseStarted: "announceCaseStarted",
    events.CaseCancelled: "announceCaseCancelled",
    events.CaseDeadlocked: "announceCaseDeadlocked",
}


def canonical(xml):
    root = ET.fromstring(xml)
    root[:] = sorted(root, key=lambda variable: variable.tag)
    return ET.canonicalize(ET.tostring(root, encoding="unicode"), strip_text=True)


def observe(driver):
    view = driver.view()
    rows = sorted(
        (
            [i.task, i.status.value, i.path.count("."), canonical(i.data) if i.data else ""],
            [int(number) for number in i.path.split(".")[1:]],
            i.id,
        )
        for i in view.items
    )
    data = None if view.state in ENDED else canonical(view.data)
    return {"items": [row[0] for row in rows], "data": data}, [row[2] for row in rows]


def announcement(event):
    match event:
        case events.ItemEnabled(item):
            return f"announceItemEnabled {item.task}"
        case events.ItemCancelled(item) if item.status is not Status.CANCELLED_BY_CASE:
            return f"announceItemCancelled {item.task}"
        case events.ItemChanged(item) if item.status in (Status.EXECUTING, Status.COMPLETE):
            return f"announceItemStatus {item.task} {item.status}"
        case events.CaseCompleted(output):
            return f"announceCaseCompleted {canonical(output)}"
    return CASE_EVENTS.get(type(event))


def command_for(step, item_ids):
    fields = step.get("fields", {})
    if step["action"] == "launchCase":
        return commands.Launch(fields.get("caseParams"))
    if step["action"] == "cancelCase":
        return commands.CancelCase()
    return ITEM_COMMANDS[step["action"]](item_ids[step["item"]], *fields.values())


def play(driver, steps, item_ids=()):
    for number, step in enumerate(steps):
        command = command_for(step, item_ids)
        (driver.refused if "refused" in step else driver.do)(command)
        state, item_ids = observe(driver)
        assert state == step.get("after", state), f"step {number}: {command}"


def read_trace(path):
    trace = json.loads(path.read_text(encoding="utf-8"))
    return read_specifications((YAWL / "specs" / trace["spec"]).read_bytes())[0], trace["runs"]


@pytest.mark.parametrize("path", TRACES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_kernel_does_what_yawl_did(path):
    spec, runs = read_trace(path)
    for run in runs:
        driver = Driver(spec)
        play(driver, run["steps"])
        if "announced" in run:
            assert_announced(spec, run["announced"], driver.events)


def assert_announced(spec, recorded, happened):
    """Exactly as often as recorded, and no item is announced as enabled or cancelled twice."""
    for kind in (events.ItemEnabled, events.ItemCancelled):
        serials = [event.item.serial for event in happened if type(event) is kind]
        assert len(serials) == len(set(serials))
    heard = Counter(filter(None, map(announcement, happened)))
    for name in heard:
        if name.startswith("announceItemCancelled"):  # the recordings list these once per task
            heard[name] = 1
    # YAWL leaves these in worklists, and Marina announces them on purpose.
    unrecorded = set(kept_quiet_by_yawl(spec, happened)) - recorded.keys()
    assert heard == Counter(recorded) + Counter(unrecorded)


def kept_quiet_by_yawl(spec, happened):
    """Withdrawals at the end of a net, and those of items whose own service is not registered."""
    net_is_ending = False
    for event in reversed(happened):
        if type(event) is not events.ItemCancelled:
            net_is_ending = type(event) in (events.NetEnded, events.CaseCompleted)
        elif event.item.status is Status.WITHDRAWN:
            task = spec.task(event.item.net, event.item.task)
            if net_is_ending or spec.gateways[task.decomposition].service:
                yield announcement(event)
