"""Reads what was recorded from YAWL, and blanks what may differ between two right engines."""

import json
import re

from lxml import etree

from tests.corpus import YAWL

_DECLARATION = re.compile(r"<\?xml[^>]*\?>")
_HANDLE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME = re.compile(r"(?i).*time(ms|stamp)?|enablement|firing|start|timerexpiry")
_KEY = re.compile(r"(?i).*key|specID")
_ESCAPED_DOCUMENTS = ("caseparams", "originalValue", "value")
_FIELDS_WITH_XML = ("workItem", "casedata", "data")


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
        return ["a failure", *re.findall("^<response>|<verificationMessages>", reply)]
    return _lines(parsed(reply))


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
    if form["action"] == "announceItemStatus":
        # YAWL writes the item on another thread, before or after the change: both are recorded.
        changing = "status|data|startTime|startTimeMs|startedBy|timertrigger|timerexpiry"
        form["workItem"] = re.sub(rf"(?s)<({changing})>.*?</\1>", "", form["workItem"])
    return {name: normal(v) if name in _FIELDS_WITH_XML else v for name, v in form.items()}
