"""History as an XES event log (IEEE 1849), for process mining tools."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from marina.core.documents import Element, local_name, quote
from marina.core.items import SKIPPED, Status
from marina.core.times import LATEST, as_datetime
from marina.store.attached_cases import count_unreported
from marina.store.process_logs import CaseSelection
from marina_router.routing.router import Tenant
from marina_router.services.case_logs import case_logs, entries_with_data
from marina_router.services.process_log import (
    CORRECTION,
    MIGRATION,
    PREVIOUS,
    REPAIR,
    CaseLog,
    Datum,
    Entry,
)

_OF_CASE = (CORRECTION, MIGRATION, REPAIR)  # events that are named for what they are
_CHUNK_CHARACTERS = 1 << 16
_EXTENSIONS = {
    "Lifecycle": "lifecycle",
    "Time": "time",
    "Concept": "concept",
    "Semantic": "semantic",
    "Organizational": "org",
}
_CLASSIFIERS = {
    "Event Name": "concept:name",
    "Lifecycle transition": "lifecycle:transition",
    "Resource": "org:resource",
}
_WHOLE = "long|int|integer|short|byte|unsigned.*|.*(?:Posi|posi|Nega|nega)tiveInteger"
# The types of XSD that XES also has, and what a value must look like for XES to read it.
_KINDS = (
    ("int", re.compile(_WHOLE), re.compile(r"[+-]?[0-9]{1,18}")),
    ("float", re.compile("double|float|decimal"), re.compile(r"[+-]?[0-9.]+([eE][+-]?[0-9]+)?")),
    ("boolean", re.compile("boolean"), re.compile("true|false")),
)
_MOMENT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(T[0-9:.]+)?(Z|[+-][0-9:]{5})?")
_SHARED: dict[str, str] = {
    Status.ENABLED: "schedule",
    Status.EXECUTING: "start",
    Status.SUSPENDED: "suspend",
    Status.COMPLETE: "complete",
    Status.FORCED_COMPLETE: "complete",
    Status.FAILED: "ate_abort",
    Status.CANCELLED: "ate_abort",
    Status.CANCELLED_BY_CASE: "pi_abort",
}


@dataclass(frozen=True)
class Style:
    transitions: Mapping[str, str]
    otherwise: str = ""  # the transition for all other events, which are left out without one
    as_yawl: bool = False  # with a second `complete` for each item's parent, and no resources


STANDARD = Style(
    _SHARED
    | dict.fromkeys(_OF_CASE, "unknown")
    | {"resume": "resume", Status.WITHDRAWN: "withdraw", Status.DISCARDED: "withdraw"}
)
YAWL_KNOWN = Style(_SHARED | {"NetCancel": "ate_abort"}, as_yawl=True)
YAWL_ALL = Style(YAWL_KNOWN.transitions, "unknown", as_yawl=True)


async def export(
    tenant: Tenant,
    specification_ids: Sequence[int] = (),
    number: int = 0,
    with_data: bool = True,
    style: Style = STANDARD,
    name: str = "",
) -> AsyncIterator[bytes]:
    """Stream an XES log with one trace per case: of these specifications, one case, or all."""
    choices = [CaseSelection(one, number) for one in specification_ids or (0,)]
    chunk = _head(name or tenant.name)
    versions = tuple(specification_ids) or None
    if not number and (lacking := await tenant.read(count_unreported, versions, 0, LATEST)):
        warning = f"It lacks the events of {lacking} case(s) on attached YAWL engines."
        chunk += _attribute("warning", warning) + "\n"
    async for log in case_logs(tenant, choices, with_data, data_later=True):
        chunk += _trace_head(log, style)
        values = _values_by_entry(log)
        async for entries in entries_with_data(tenant, log, with_data):
            for event in _events(log, entries, values, style):
                chunk += event
                if len(chunk) >= _CHUNK_CHARACTERS:
                    yield chunk.encode()
                    chunk = ""
                    await asyncio.sleep(0)
        chunk += "\n</trace>\n"
    yield f"{chunk}</log>\n".encode()


def _attribute(key: str, value: object, kind: str = "string") -> str:
    return f'<{kind} key="{quote(key)}" value="{quote(str(value))}"/>'


def _head(name: str) -> str:
    unknown = ("concept:name", "lifecycle:transition", "concept:instance", "org:resource")
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<log xes.version="1.0" xes.features="arbitrary-depth" openxes.version="1.5">',
        *(
            f'<extension name="{title}" prefix="{prefix}"'
            f' uri="http://www.xes-standard.org/{prefix}.xesext"/>'
            for title, prefix in _EXTENSIONS.items()
        ),
        f'<global scope="trace">{_attribute("concept:name", "UNKNOWN")}</global>',
        f'<global scope="event">{_timestamp(0)}',
        *(_attribute(key, "UNKNOWN") for key in unknown),
        "</global>",
        *(f'<classifier name="{title}" keys="{key}"/>' for title, key in _CLASSIFIERS.items()),
        _attribute("concept:name", name),
        _attribute("lifecycle:model", "standard"),
    ]
    return "\n".join(lines) + "\n"


def _timestamp(at: int) -> str:
    moment = as_datetime(at).isoformat(timespec="milliseconds")
    return f'<date key="time:timestamp" value="{moment.removesuffix("+00:00")}Z"/>'


def _trace_head(log: CaseLog, style: Style) -> str:
    head = f"<trace>{_attribute('concept:name', log.case.number)}"
    if log.case.reference:
        head += _attribute("reference", log.case.reference)
    if not style.as_yawl:
        head += _attribute("specification", log.model.uri) + _attribute("state", log.case.state)
    return head


def _events(
    log: CaseLog, entries: list[Entry], values: dict[int, Entry], style: Style
) -> Iterator[str]:
    number = log.case.number
    for entry in entries:
        instance = entry.instance
        transition = _transition(entry, style)
        name = (
            entry.descriptor if entry.descriptor in _OF_CASE else instance.task and instance.task.id
        )
        if not (name and transition) or entry.descriptor == "DataValueChange":
            continue
        if not style.as_yawl and transition != "schedule" and instance.is_parent:
            continue  # its instances tell the rest
        resource = "" if style.as_yawl else _attribute("org:resource", entry.actor or "engine")
        yield (
            f"\n<event>{_timestamp(entry.at)}{_attribute('concept:name', name)}"
            f'<string key="lifecycle:transition" value="{transition}"/>'
            f'<string key="concept:instance" value="{number}{instance.path}"/>'
            f"{resource}{_data(values.get(entry.ordinal), entry)}</event>"
        )


def _transition(entry: Entry, style: Style) -> str:
    if entry.passed_over == SKIPPED:
        return "manualskip"
    if entry.passed_over:
        return "autoskip" if entry.untouched else "ate_abort"
    return style.transitions.get(entry.descriptor, style.otherwise)


def _values_by_entry(log: CaseLog) -> dict[int, Entry]:
    """Pair each start and completion with its data.

    The data of a start or a completion is logged as the instance's next entry.
    """
    return {
        entry.ordinal: following
        for instance in log.instances
        for entry, following in pairwise(instance.entries)
        if following.descriptor == "DataValueChange"
    }


def _data(values: Entry | None, entry: Entry) -> str:
    pieces = [
        _attribute("logpredicate", d.value) for d in entry.data if d.descriptor == "Predicate"
    ]
    source = entry if entry.descriptor in _OF_CASE else values
    for datum in source.data if source else ():
        pieces += _attributes_of(datum)
    return "".join(pieces)


def _attributes_of(datum: Datum) -> Iterator[str]:
    key = f"previous/{datum.name}" if datum.descriptor == PREVIOUS else datum.name
    if datum.element is not None and len(datum.element):
        yield from _leaves(key, datum.element)
    else:
        yield _typed(key, datum.value, datum.type)


def _leaves(key: str, element: Element) -> Iterator[str]:
    """The leaves of an element, each with a key.

    Keys must differ within an event, so a repeated element is numbered from the second on.
    """
    seen: dict[str, int] = {}
    for child in element:
        name = local_name(child)
        position = seen[name] = seen.get(name, 0) + 1
        below = f"{key}/{name}" if position == 1 else f"{key}/{name}[{position}]"
        if len(child):
            yield from _leaves(below, child)
        else:
            yield _attribute(below, child.text or "")


def _typed(key: str, value: str, declared: str) -> str:
    if declared in ("date", "dateTime") and (moment := _MOMENT.fullmatch(value.strip())):
        return _attribute(key, f"{moment[1]}{moment[2] or 'T00:00:00'}{moment[3] or ''}", "date")
    for kind, types, looks in _KINDS:
        if types.fullmatch(declared) and looks.fullmatch(value.strip()):
            return _attribute(key, value.strip(), kind)
    return _attribute(key, value)
