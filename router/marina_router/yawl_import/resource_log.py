"""Reads who did a case's tasks from the resource service's log. YAWL's engine does not know."""

from xml.sax.saxutils import escape, quoteattr

from marina.core.model import Specification
from marina_router.yawl_import.connection import EngineFailure, tree_of

EMPTY_LOG = "No rows returned."
Participants = dict[str, list[str]]  # by task, the ids that the resource service has for them

_ENDS = ("complete", "skip")


def service_url(worklist_url: str) -> str:
    """The URL under which the default worklist has its `logGateway`, if it is YAWL's own."""
    return worklist_url.partition("#")[0].rstrip("/").removesuffix("/ib")


def asks_who_did(spec: Specification) -> bool:
    tasks = (task for net in spec.nets.values() for task in net.tasks.values())
    return any(t.separated_from or (t.resourcing and t.resourcing.familiar_task) for t in tasks)


def participants_in(case_events: str, busy: set[str]) -> Participants:
    """Reads a reply to `getCaseEvents`. `busy` has the tasks that are still being done."""
    events = tree_of(case_events).findall("events/event")
    if not events:
        raise EngineFailure(EMPTY_LOG)
    found: Participants = {}
    started: dict[str, str] = {}
    for event in sorted(events, key=lambda one: one.findtext("timestamp", "").zfill(20)):
        task, who = event.findtext("taskid", ""), event.findtext("resourceid", "")
        kind = event.findtext("eventtype")
        if kind in _ENDS:
            found.setdefault(task, []).append(who)
        if kind == "start":
            started[task] = who
        elif kind in (*_ENDS, "cancel", "deallocate"):
            started.pop(task, None)
    # The service logs a completion only after the engine has taken it.
    for task in started.keys() - busy:
        found.setdefault(task, []).append(started[task])
    return found


def with_participants(export: str, participants: Participants) -> str:
    """Adds `<performers>` to the export of one case, as `importCases` reads it."""
    listed = "".join(
        f"<performer task={quoteattr(task)}>{escape(one)}</performer>"
        for task, ids in participants.items()
        for one in ids
    )
    before, end, after = export.rpartition("</case>")
    return f"{before}<performers>{listed}</performers>{end}{after}"
