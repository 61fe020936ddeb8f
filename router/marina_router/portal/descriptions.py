"""Events and offers in words."""

import re
from collections.abc import Iterable

from marina.core import events
from marina.core.audiences import PERSON, read_party
from marina.core.documents import split_values
from marina.core.history import (
    HistoryEvent,
    author_of,
    ended_unstarted,
    is_nominal_start,
    is_skipped_or_timed_out,
)
from marina.core.items import ACTIVE, SKIPPED, Item, Status
from marina.core.model import Specification
from marina.web.languages import N_
from marina.web.languages import gettext as _
from marina_router.portal.request_context import title_of
from marina_router.services.records import Kind
from marina_router.services.resourcing.organisation import Organisation, login_key

# Text, and the tone of its mark. Other events add nothing for a reader.
Line = tuple[str, str]

_OF_CASE: dict[type, Line] = {
    events.CaseScheduled: (N_("The case was scheduled"), ""),
    events.CaseStarted: (N_("The case was launched"), "info"),
    events.CaseAdopted: (N_("The case was taken over from another engine"), "info"),
    events.CaseCompleted: (N_("The case was completed"), "good"),
    events.CaseCancelled: (N_("The case was cancelled"), "bad"),
    events.CaseSuspended: (N_("The case was suspended"), "warn"),
    events.CaseResumed: (N_("The case was resumed"), "info"),
    events.CaseDeadlocked: (N_("The case is deadlocked"), "bad"),
    events.IncidentResolved: (N_("An incident was resolved"), "good"),
}
_OF_ITEM: dict[type, Line] = {
    events.ItemEnabled: (N_("became ready"), ""),
    events.ItemFired: (N_("got another instance"), ""),
    events.FourEyesOverridden: (N_("had its four-eyes rule overridden"), "warn"),
    events.ItemDataUpdated: (N_("had its data corrected"), "warn"),
}
_OF_STATUS: dict[Status, Line] = {
    Status.FIRED: (N_("waits to be started again"), ""),
    Status.EXECUTING: (N_("was started"), "info"),
    Status.SUSPENDED: (N_("was suspended"), "warn"),
    Status.COMPLETE: (N_("was completed"), "good"),
    Status.FORCED_COMPLETE: (N_("was completed by force"), "warn"),
    Status.FAILED: (N_("failed"), "bad"),
    Status.CANCELLED: (N_("was cancelled"), "bad"),
}
_NAMES_SHOWN = 8
# What YAWL's resource service calls a participant, role, position, capability or group.
GENERATED_ID = re.compile(r"[A-Z]{2}-[0-9a-f]{8}-[0-9a-f-]{27}")


def author(organisation: Organisation, history_event: HistoryEvent) -> str:
    """Name who caused an event, by id: whoever has that user name now may be someone else."""
    name, person_id = author_of(history_event)
    if person_id:
        return str(organisation.people.get(person_id, _("{} (removed)").format(name)))
    return "" if name in ("engine", "worklist", "codelet") else name


def line_of(
    organisation: Organisation, spec: Specification, history_event: HistoryEvent
) -> Line | None:
    match event := history_event.event:
        case events.CaseDataUpdated():
            return _("Data was corrected: {}").format(
                ", ".join(split_values(event.data)[1])
            ), "warn"
        case events.CaseCancelled() if event.reason:
            return _("The case was cancelled: {}").format(event.reason), "bad"
        case events.CaseMigrated():
            moved = _("The case was moved from version {} to {}").format(
                event.old_version, event.new_version
            )
            return f"{moved}: {event.reason}" if event.reason else moved, "info"
        case events.CaseRepaired():
            return _("The case was repaired, {}: {}").format(
                _repairs(spec, event), event.reason
            ), "warn"
        case events.DeadlineEvent():
            return _of_deadline(spec, event)
        case events.IncidentRaised():
            return f"Incident: {event.incident.message}", "bad"
        case events.NetStarted() if event.task:
            return _("The subnet {} began").format(title_of(spec.nets[event.net])), ""
        case events.TaskPassed():
            task = spec.task(event.net, event.task)
            if task.decomposition:
                return _("{} has ended").format(title_of(task)), ""
            # An empty task only routes or waits, also one that configuration has hidden.
            return (
                (_("The wait at {} has ended").format(title_of(task)), "") if task.timer else None
            )
        case events.TimerExpired() if _is_automated(spec, event.item):
            return _("The timer of {} ended").format(
                title_of(spec.task(event.item.net, event.item.task))
            ), ""
        case events.ItemEvent():
            line = _of_item(organisation, event, ended_unstarted(history_event))
            title = title_of(spec.task(event.item.net, event.item.task))
            return line and (f"{title} {line[0]}", line[1])
    return _local(_OF_CASE.get(type(event)))


def _local(line: Line | None) -> Line | None:
    return line and (_(line[0]), line[1])


def _of_deadline(spec: Specification, event: events.DeadlineEvent) -> Line:
    task = spec.find_task(event.subject.partition(":")[2])
    what = title_of(task) if task else _("the case")
    match event:
        case events.DeadlinePassed():
            passed = _("has passed") if event.times == 1 else _("is still not met")
            offered = event.escalated_to and _(", so it is offered to {} too").format(
                event.escalated_to
            )
            return _("The deadline of {} {}{}").format(what, passed, offered), "bad"
        case events.DeadlineMoved(due_at=0):
            return _("The deadline of {} was lifted or paused").format(what), ""
        case events.DeadlineMoved(previous=0):
            return _("The deadline of {} runs from here").format(what), ""
        case events.DeadlineMoved():
            way = _("put off") if event.due_at > event.previous else _("brought forward")
            return _("The deadline of {} was {}").format(what, way), "info"
    return _("The deadline of {} is near").format(what), "warn"


def _repairs(spec: Specification, event: events.CaseRepaired) -> str:
    acts = {
        _("going back to"): [event.back_to] if event.back_to else [],
        _("cancelling"): event.cancelled,
        _("enabling"): event.enabled,
    }

    def titles(names: Iterable[str]) -> str:
        tasks = (spec.find_task(name.partition(":")[2]) for name in names)
        return _some([title_of(task) for task in tasks if task])

    return _("by ") + _(" and ").join(
        f"{act} {titles(names)}" for act, names in acts.items() if names
    )


def _is_automated(spec: Specification, item: Item) -> bool:
    return spec.gateways[spec.task(item.net, item.task).decomposition].automated


def _of_item(organisation: Organisation, event: events.ItemEvent, untouched: bool) -> Line | None:
    match event:
        case events.ItemChanged() if is_nominal_start(event):
            return None
        case events.ItemChanged() if is_skipped_or_timed_out(event):
            if event.note == SKIPPED:
                return _("was skipped"), "warn"
            return (
                _("ran out of time before anybody started it")
                if untouched
                else _("ran out of time before anybody finished it"),
                "warn",
            )
        case events.ItemChanged(old=Status.SUSPENDED) if event.item.status in ACTIVE:
            return _("was resumed"), ""
        case events.ItemEnabled(again=True):
            return _("was announced again"), ""
        case events.ItemCancelled():
            return None if event.item.status is Status.PARENT else (_("was withdrawn"), "")
        case events.ItemChanged() if event.item.status is Status.FAILED and event.note:
            return None  # its error has just been told
        case events.ItemChanged():
            return _local(_OF_STATUS.get(event.item.status))
        case events.MessageAwaited() if event.item.awaits:
            return _("began to wait for {}").format(_message(*event.item.awaits)), ""
        case events.MessageReceived():
            sender = _(" from {}").format(event.sender) if event.sender else ""
            return _("received {}{}").format(_message(event.name, event.key), sender), "info"
        case events.ErrorThrown():
            told = f": {event.message}" if event.message else ""
            return _('ended with the error "{}"{}').format(event.error, told), "warn"
        case events.ItemFailed():
            return _("failed: {}").format(event.reason), "bad"
        case events.ItemAssigned():
            return _whose(organisation, event.item), ""
    return _local(_OF_ITEM.get(type(event)))


def _message(name: str, key: str) -> str:
    return _('the message "{}"').format(name) + (_(' with the key "{}"').format(key) if key else "")


def _whose(organisation: Organisation, item: Item) -> str:
    if item.holder:
        return _("went to {}").format(organisation.holder_name(item.holder))
    if item.offered:
        return _("was offered to {}").format(offered_to(organisation, item.offered, past=True))
    return _("is free")


def offered_to(organisation: Organisation, parties: tuple[str, ...], past: bool = False) -> str:
    """Say in words to whom an item is offered.

    In a `past` offer a user name stays as written, since it may have been someone else's.
    """
    names, notes = [], []
    for audience in map(read_party, parties):
        names += [name_of(organisation, Kind.ROLE, role) for role in audience.roles]
        for written in audience.people:
            keep = past and login_key(written) in organisation.by_login
            names.append(written if keep else name_of(organisation, PERSON, written))
        for one in audience.filters:
            terms = "".join(f" {'and' if join == '&' else 'or'} {name}" for join, name in one.terms)
            notes.append(f"with the {one.kind} {terms.removeprefix(' or ')}")
        if barred := [organisation.holder_name(f"person:{id}") for id in audience.barred]:
            notes.append(_("but not {}").format(_some(barred)))
    return ", ".join(filter(None, (_some(names), *dict.fromkeys(notes))))


def name_of(organisation: Organisation, kind: str, written: str) -> str:
    """The tenant's name for a person or unit that a model mentions."""
    if kind == PERSON and (person := organisation.person(written)):
        return str(person)
    if kind != PERSON and (unit := organisation.unit(Kind(kind), written)):
        return unit.name
    return f"a {kind} that is not mapped yet" if GENERATED_ID.fullmatch(written) else written


def task_path(spec: Specification, path: str) -> str:
    """Names the tasks in a path of ids, such as `Ordering_3/Approve_10#2` in a plan."""
    steps = (step.partition("#") for step in path.split("/"))
    named = ((spec.find_task(id), id, instance) for id, _, instance in steps)
    return " / ".join(f"{title_of(task) if task else id} {n}".strip() for task, id, n in named)


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (_(" and {} more").format(more) if more > 0 else "")
