"""Events and offers in words."""

from router.portal.visits import title_of
from router.resourcing.audiences import read_party
from router.resourcing.organisation import Organisation
from store.people import Kind
from workflow import events
from workflow.documents import split_values
from workflow.events import AnyEvent
from workflow.items import Item, Status
from workflow.model import Specification

# Text, and the tone of its mark. Other events add nothing for a reader.
Line = tuple[str, str]

_OF_CASE: dict[type, Line] = {
    events.CaseScheduled: ("The case was scheduled", ""),
    events.CaseStarted: ("The case was launched", "info"),
    events.CaseAdopted: ("The case was taken over from another engine", "info"),
    events.CaseCompleted: ("The case was completed", "good"),
    events.CaseCancelled: ("The case was cancelled", "bad"),
    events.CaseSuspended: ("The case was suspended", "warn"),
    events.CaseResumed: ("The case was resumed", "info"),
    events.CaseDeadlocked: ("The case is deadlocked", "bad"),
    events.IncidentResolved: ("An incident was resolved", "good"),
}
_OF_ITEM: dict[type, Line] = {
    events.ItemEnabled: ("became ready", ""),
    events.ItemFired: ("got another instance", ""),
    events.ItemCancelled: ("was withdrawn", ""),
    events.ItemDataUpdated: ("had its data corrected", "warn"),
    events.TimerExpired: ("ran out of time", "warn"),
}
_OF_STATUS: dict[Status, Line] = {
    Status.ENABLED: ("was resumed", ""),
    Status.FIRED: ("waits to be started again", ""),
    Status.EXECUTING: ("was started", "info"),
    Status.SUSPENDED: ("was suspended", "warn"),
    Status.COMPLETE: ("was completed", "good"),
    Status.FORCED_COMPLETE: ("was completed by force", "warn"),
    Status.FAILED: ("failed", "bad"),
    Status.CANCELLED: ("was cancelled", "bad"),
}
_NAMES_SHOWN = 8


def line_of(organisation: Organisation, spec: Specification, event: AnyEvent) -> Line | None:
    match event:
        case events.CaseDataUpdated():
            return f"Data was corrected: {', '.join(split_values(event.data)[1])}", "warn"
        case events.IncidentRaised():
            return f"Incident: {event.incident.message}", "bad"
        case events.NetStarted() if event.task:
            return f"The subnet {title_of(spec.nets[event.net])} began", ""
        case events.TaskPassed():
            return f"{title_of(spec.task(event.net, event.task))} was passed", ""
        case events.ItemEvent():
            line = _of_item(organisation, event)
            task = title_of(spec.task(event.item.net, event.item.task))
            return line and (f"{task} {line[0]}", line[1])
    return _OF_CASE.get(type(event))


def _of_item(organisation: Organisation, event: events.ItemEvent) -> Line | None:
    match event:
        case events.ItemChanged() if event.note == "skipped":
            return "was skipped", "warn"
        case events.ItemChanged():
            return _OF_STATUS.get(event.item.status)
        case events.ItemFailed():
            return f"failed: {event.reason}", "bad"
        case events.ItemAssigned():
            return _whose(organisation, event.item), ""
    return _OF_ITEM.get(type(event))


def _whose(organisation: Organisation, item: Item) -> str:
    if item.holder:
        return f"went to {organisation.holder_name(item.holder)}"
    return f"was offered to {offered_to(organisation, item.offered)}" if item.offered else "is free"


def offered_to(organisation: Organisation, parties: tuple[str, ...]) -> str:
    names, notes = [], []
    for audience in map(read_party, parties):
        units = ((organisation.unit(Kind.ROLE, role), role) for role in audience.roles)
        names += [unit.name if unit else written for unit, written in units]
        names += [str(organisation.person(written) or written) for written in audience.people]
        for one in audience.filters:
            terms = "".join(f" {'and' if join == '&' else 'or'} {name}" for join, name in one.terms)
            notes.append(f"with the {one.kind} {terms.removeprefix(' or ')}")
        if barred := [organisation.holder_name(f"person:{id}") for id in audience.barred]:
            notes.append(f"but not {_some(barred)}")
    return ", ".join(filter(None, (_some(names), *notes)))


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
