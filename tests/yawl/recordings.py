"""Reads what was recorded from YAWL, and blanks what may differ between two right engines."""

import json
import re

from lxml import etree

from testbed.corpus import YAWL

_DECLARATION = re.compile(r"<\?xml[^>]*\?>")
_HANDLE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"(?i).*time(ms|stamp)?|enablement|firing|start|timerexpiry")
_KEY = re.compile(r"(?i).*key|specID")
_ESCAPED_DOCUMENTS = ("caseparams", "originalValue", "value")
_FIELDS_WITH_XML = ("workItem", "casedata", "data")
# Each cause of a recorded failure, in YAWL's words and in Marina's.
_CAUSES = {
    "wrong login": ("Incorrect Password|Unknown service or client: ", "or incorrect password"),
    "no session": ("Invalid or expired session", "Invalid or expired session"),
    "no such action": ("Invalid action or exception", "There is no action"),
    "already loaded": ("with an identical id", "is already loaded"),
    "invalid data": ("Schema validation failed", r"Cannot launch \w+: "),
    "no such specification": ("No specification found", "No specification .* is loaded"),
    "no such item": (
        r"No work item found|WorkItem with ID .* not found|No records for|No rows returned",
        "no such work item|There is no work item",
    ),
    "started already": ("does not permit starting", 'its status is "Is parent"'),
    "has open cases": ("cases are currently active", r"it has \d+ open cases"),
    "no such case": (
        r"Case \[\d+\] not found|There is no active case",
        "There is no case|The case has been (cancelled|completed)",
    ),
}


def lines_of(name):
    return [json.loads(line) for line in (YAWL / "wire" / name).read_text().splitlines()]


def specification_text(path):
    return (YAWL / "specs" / path).read_text(encoding="utf-8-sig")


def parsed(reply):
    parser = etree.XMLParser(remove_comments=True)
    return etree.fromstring(f"<reply>{_DECLARATION.sub('', reply)}</reply>", parser)


def normal(reply):
    """Indented lines, so that a difference is easy to see."""
    if re.match("(<response>)?<failure>", reply):
        return [_cause(reply), *re.findall("^<response>|<verificationMessages>", reply)]
    return _lines(parsed(reply))


def _cause(failure):
    """One that is not in the table stays as it is, and so equals no other."""
    causes = [name for name, words in _CAUSES.items() if re.search("|".join(words), failure)]
    return f"a failure: {', '.join(causes) or failure}"


def _blanked(name, text):
    if (_TIME.fullmatch(name) and text not in ("0", "N/A")) or re.fullmatch("[0-9]{13}", text):
        return "a time"
    if _KEY.fullmatch(name) and text.isdigit():
        return "a key"
    if name in ("uniqueid", "deferredChoiceGroupID", "deferredgroupid") and text:
        return "an id"
    if name in _ESCAPED_DOCUMENTS and text.startswith("<"):
        return "".join(normal(text))
    if re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+01:00)", text):
        return "a time"
    return _HANDLE.sub("a handle", re.sub(r"![0-9A-Za-z]{25}$", "!an id", text))


def _lines(element):
    attributes = {name: _blanked(name, value) for name, value in sorted(element.items())}
    text = _blanked(element.tag, (element.text or "").strip())
    if element.getparent() is not None and element.getparent().tag == "buildproperties":
        text = ""
    children = [_lines(child) for child in element]
    # Fields of a record and logged events have an order. YAWL keeps all else in hash tables.
    if element.tag not in ("workItem", "item", "events", "trace", "taskinstance", "event"):
        children.sort()
    return [f"{element.tag} {attributes} {text}", *(f" {one}" for c in children for one in c)]


def normal_announcement(form):
    form = {name: value for name, value in form.items() if name != "sequence"}
    return {name: normal(v) if name in _FIELDS_WITH_XML else v for name, v in form.items()}


def with_settled_items(lines):
    """The recording, with each status announcement showing its item as it is after the change.

    YAWL writes the item on another thread, before, during or after the change. Where it was too
    early, the item is taken from the reply to the call or from the next line that has it.
    """
    for position, line in enumerate(lines):
        form = line.get("form", {})
        if form.get("action") != "announceItemStatus":
            continue
        item, status = parsed(form["workItem"])[0], form["newStatus"]
        assert item.findtext("status") in (form["oldStatus"], status)
        if status in ("Fired", "Executing") and not _has_settled(item, status):
            call = max(n for n in range(position) if lines[n]["to"] == "engine")
            later = _appearances(lines[call:], item)
            item = next(one for one in later if _has_settled(one, status))
        item.find("status").text = status
        form["workItem"] = etree.tostring(item, encoding="unicode", with_tail=False)
    return lines


def _has_settled(item, status):
    started = item.find("startTime") is not None and item.find("data") is not None
    return started == (status == "Executing")


def _appearances(lines, item):
    for line in lines:
        for text in (line.get("reply", ""), line.get("form", {}).get("workItem", "")):
            for found in re.findall("(?s)<workItem[ >].*?</workItem>", text):
                other = parsed(found)[0]
                if all(
                    other.findtext(name) == item.findtext(name) for name in ("caseid", "taskid")
                ):
                    yield other
