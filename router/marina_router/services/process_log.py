"""A case's history retold as YAWL logs it: instances of nets and tasks, each with its events.

Everything gets the next `ordinal` of its case. History only grows, so an ordinal never changes.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from marina.core import events
from marina.core.documents import Element, parse, serialize, split_values
from marina.core.history import (
    HistoryEvent,
    author_of,
    ended_unstarted,
    is_nominal_start,
    is_skipped_or_timed_out,
)
from marina.core.items import ENGINE, FINISHED, Item, Status
from marina.core.limits import CASE_DATA_BYTES
from marina.core.model import Gateway, Specification, Task, Variable
from marina.store.process_logs import LoggedCase
from marina_router.services import log_predicates
from marina_router.services.resourcing.organisation import Organisation

INPUT, OUTPUT = "InputVarAssignment", "OutputVarAssignment"
CORRECTION, PREVIOUS, CORRECTED = "DataCorrection", "PreviousValue", "CorrectedValue"
MIGRATION, REPAIR = "CaseMigration", "CaseRepair"
_ON_COMPLETION, _NOTE = "OnCompletion", "Note"


@dataclass(slots=True)
class Datum:
    ordinal: int
    name: str
    value: str
    descriptor: str
    type: str = "string"
    element: Element | None = None


@dataclass(slots=True)
class Entry:
    ordinal: int
    instance: "Instance"
    descriptor: str
    at: int
    actor: str
    sequence: int  # of its event
    data: list[Datum] = field(default_factory=list)
    passed_over: str = ""  # why the item ended without being done
    untouched: bool = False  # and nobody had started it


@dataclass(slots=True, eq=False)
class Instance:
    """An instance of a task or, if it has no `task`, of a net."""

    ordinal: int
    path: str
    net: str
    task: Task | None
    model: Specification  # the version of `item` or, without one, of `net`
    within: "Instance | None"  # a task's net, and a subnet's task
    parent: "Instance | None" = None  # the item that became "Is parent"
    item: Item | None = None  # as it was last seen
    entries: list[Entry] = field(default_factory=list)
    contents: list["Instance"] = field(default_factory=list)
    is_parent: bool = False
    unfinished: int = 0


class Values(NamedTuple):
    """Where in history an entry's data is."""

    entry: Entry
    source: str  # the path of the document in its event
    declared: dict[str, Variable]
    ordinals: dict[str, int]
    descriptor: str


class CaseLog:
    """The process log of one case, built from its history.

    Its entries lack the case's data until `add_data` is given the events that have it.
    """

    def __init__(
        self, case: LoggedCase, models: Mapping[int, Specification], organisation: Organisation
    ) -> None:
        """`models` has the version of each event, by its `specification_id`."""
        history_events = case.history_events or []
        self.case = case
        # That of the event being retold, and in the end the case's present one.
        self.model = models[history_events[0].specification_id if history_events else 0]
        self.entries: list[Entry] = []
        self.instances: list[Instance] = []
        self.lacking: deque[Values] = deque()
        self._ordinals = count()
        self.root = self._add("", self.model.root.id, None, None)
        self._launch_log = ""
        self._nets = {"": self.root}
        self._items: dict[int, Instance] = {}
        self._cut_off = {
            one.event.item.serial
            for one in history_events
            if type(one.event) is events.ItemCancelled
        }
        for history_event in history_events:
            self._now, self.model = history_event, models[history_event.specification_id]
            self._actor = organisation.logged_name(*author_of(history_event))
            self._log_event(history_event)
        self.model = models[0]

    def add_data(self, history_events: list[HistoryEvent]) -> None:
        """Add the case's data to the entries.

        `history_events` go on from those of the last call.
        """
        by_sequence = {one.sequence: one.event for one in history_events}
        while self.lacking and self.lacking[0].entry.sequence in by_sequence:
            entry, source, declared, ordinals, descriptor = self.lacking.popleft()
            document = attrgetter(source)(by_sequence[entry.sequence])
            for value in variables_in(document) if document else ():
                if variable := declared.get(name := str(value.tag)):
                    entry.data.append(
                        Datum(
                            ordinals[name], name, text_of(value), descriptor, variable.type, value
                        )
                    )

    def _add(self, path: str, net: str, task: Task | None, within: Instance | None) -> Instance:
        instance = Instance(next(self._ordinals), path, net, task, self.model, within)
        self.instances.append(instance)
        if within:
            within.contents.append(instance)
        return instance

    def _log(self, instance: Instance, descriptor: str, by_actor: bool = False) -> Entry:
        actor = self._actor if by_actor and self._actor != ENGINE.name else ""
        entry = Entry(
            next(self._ordinals), instance, descriptor, self._now.at, actor, self._now.sequence
        )
        self.entries.append(entry)
        instance.entries.append(entry)
        return entry

    def _log_net(
        self, instance: Instance, descriptor: str, when: str, by_actor: bool = False
    ) -> Entry:
        entry, net = self._log(instance, descriptor, by_actor), instance.model.nets[instance.net]
        if predicate := net.log_completion if when == _ON_COMPLETION else net.log_start:
            self._add_predicate(entry, when, predicate, log_predicates.of_net(self.model, net))
        return entry

    def _add_predicate(
        self, entry: Entry, name: str, predicate: str, terms: log_predicates.Terms
    ) -> None:
        text = log_predicates.fill_in(predicate, entry.at, terms)
        entry.data.append(Datum(next(self._ordinals), name, text, "Predicate"))

    def _add_sent(self, entry: Entry, name: str, sent: str, terms: log_predicates.Terms) -> None:
        for one in log_predicates.sent_items(sent, name):
            text = log_predicates.fill_in(one.value, entry.at, terms) if terms else one.value
            entry.data.append(Datum(next(self._ordinals), one.name, text, one.descriptor, one.type))

    def _log_event(self, history_event: HistoryEvent) -> None:
        match event := history_event.event:
            case events.ItemEnabled(again=False):
                self._log(self._instance(event.item), Status.ENABLED)
            case events.ItemFired():
                self._instance(event.item)
            case events.ItemChanged() if is_nominal_start(event):
                self._instance(event.item)
            case events.ItemChanged():
                self._changed(self._instance(event.item), event)
            case events.ItemCancelled():
                self._cancelled(event.item)
            case events.ItemDataUpdated(item=item):
                declared = self.model.parameters_of(self.model.task(item.net, item.task))
                variables = declared.outputs | declared.inputs
                self._corrected(self._instance(item), variables, "item.data")
            case events.CaseDataUpdated():
                net_instance = self._net_at(event.path)
                variables = self.model.nets[split_values(event.data)[0]].variables
                self._corrected(net_instance, variables, "data")
            case events.CaseStarted() | events.CaseAdopted():
                entry = self._log_net(self.root, "CaseStart", "OnLaunch", True)
                entry.at = self.case.started_at
                self._add_sent(entry, "OnLaunch", self._launch_log or getattr(event, "log", ""), {})
            case events.CaseScheduled():
                self._launch_log = event.log
            case events.CaseCompleted():
                self._log_net(self.root, "CaseComplete", _ON_COMPLETION)
            case events.CaseCancelled():
                self._add_reason(self._log(self.root, "CaseCancel", True), event.reason)
            case events.CaseMigrated():
                entry = self._log(self.root, MIGRATION, True)
                self._add_reason(entry, event.reason)
                entry.data.append(Datum(next(self._ordinals), "version", event.new_version, _NOTE))
            case events.CaseRepaired():
                self._add_reason(self._log(self.root, REPAIR, True), event.reason)
            case events.NetStarted(path=path, net=net):
                above = self._net_at(path.rpartition(".")[0])
                outer = self.model.nets.get(above.net)
                task = (outer and outer.tasks.get(event.task)) or self.model.find_task(event.task)
                self._log(composite := self._add(path, above.net, task, above), "NetUnfold")
                self._nets[path] = self._add(path, net, None, composite)
                self._log_net(self._nets[path], "NetStart", "OnNetStart")
            case events.NetEnded(path=path) if path in self._nets:
                subnet = self._nets[path]
                if event.cancelled:
                    self._log(subnet.within or subnet, "NetCancel")
                else:
                    self._log_net(subnet, "NetComplete", _ON_COMPLETION)

    def _add_reason(self, entry: Entry, reason: str) -> None:
        if reason:
            entry.data.append(Datum(next(self._ordinals), "reason", reason, _NOTE))

    def _net_at(self, path: str) -> Instance:
        """Get or make the instance of a net: an imported case's subnets precede its history."""
        return self._nets.get(path, self.root)

    def _instance(self, item: Item) -> Instance:
        if (instance := self._items.get(item.serial)) is None:
            net = self._net_at(item.net_path)
            instance = self._add(item.path, item.net, self.model.task(item.net, item.task), net)
            self._items[item.serial] = instance
            if item.parent is not None:
                self._log(instance, Status.FIRED, True)
                # Of an imported parent it is not known how many instances it has.
                if (parent := self._items.get(item.parent)) and parent.is_parent:
                    instance.parent = parent
                    parent.unfinished += 1
        instance.item, instance.model = item, self.model
        return instance

    def _changed(self, instance: Instance, event: events.ItemChanged) -> None:
        item, status = event.item, event.item.status
        gateway = self.model.gateways[self.model.task(item.net, item.task).decomposition]
        if status is Status.PARENT:
            instance.is_parent = True
            self._log(instance, "Decompose")
        elif event.old is Status.SUSPENDED and status not in (*FINISHED, Status.CANCELLED):
            self._log_with_owner(instance, "resume", "resume", True)
        elif status is not Status.CANCELLED:  # which `ItemCancelled` tells as well
            entry = self._log_with_owner(instance, status, f"status{status}", True)
            if said := event.log or event.note or _predicate_for(gateway, status):
                terms = log_predicates.of_item(self.model, self.case.number, item, entry.at)
                name = status if status is Status.EXECUTING else Status.COMPLETE
                self._add_sent(entry, name, said, terms)
            if status is Status.EXECUTING:
                self._log_data(instance, "item.data", gateway.inputs, INPUT)
            elif is_skipped_or_timed_out(event):
                entry.passed_over, entry.untouched = event.note, ended_unstarted(self._now)
                self._count_down(instance, entry)
            elif status in FINISHED:
                self._count_down(instance)
                self._log_data(instance, "output", gateway.outputs, OUTPUT)

    def _log_with_owner(
        self, instance: Instance, descriptor: str, name: str, by_actor: bool
    ) -> Entry:
        entry = self._log(instance, descriptor, by_actor)
        entry.data.append(Datum(next(self._ordinals), name, self._actor, "OwnerService"))
        return entry

    def _cancelled(self, item: Item) -> None:
        instance = self._instance(item)
        self._log(instance, Status.CANCELLED if item.status is Status.PARENT else item.status)
        self._count_down(instance)

    def _count_down(self, instance: Instance, ending: Entry | None = None) -> None:
        if (parent := instance.parent) and instance.item:
            parent.unfinished -= 1
            if not parent.unfinished and instance.item.parent not in self._cut_off:
                entry = self._log_with_owner(parent, Status.COMPLETE, "statusComplete", False)
                if ending:
                    entry.passed_over, entry.untouched = ending.passed_over, ending.untouched

    def _corrected(self, instance: Instance, declared: dict[str, Variable], source: str) -> None:
        entry = self._log(instance, CORRECTION, True)
        self._add_values(entry, "previous", declared, PREVIOUS)
        self._add_values(entry, source, declared, CORRECTED)

    def _log_data(
        self, instance: Instance, source: str, declared: dict[str, Variable], descriptor: str
    ) -> None:
        if attrgetter(source)(self._now.event) and declared:
            entry, is_input = self._log(instance, "DataValueChange"), descriptor == INPUT
            self._add_values(entry, source, declared, descriptor)
            for name, variable in declared.items():
                if predicate := variable.log_start if is_input else variable.log_completion:
                    owner = instance.task.decomposition if instance.task else instance.net
                    terms = log_predicates.of_parameter(owner, variable, is_input)
                    kind = "StartPredicate" if is_input else "CompletionPredicate"
                    self._add_predicate(entry, f"{kind}#{name}", predicate, terms)

    def _add_values(
        self, entry: Entry, source: str, declared: dict[str, Variable], descriptor: str
    ) -> None:
        ordinals = dict(zip(declared, self._ordinals, strict=False))
        self.lacking.append(Values(entry, source, declared, ordinals, descriptor))


def _predicate_for(gateway: Gateway, status: Status) -> str:
    if status is Status.EXECUTING:
        return gateway.log_start
    return gateway.log_completion if status is Status.COMPLETE else ""


def variables_in(document: str) -> list[Element]:
    return list(parse(document, 2 * CASE_DATA_BYTES))


def text_of(variable: Element) -> str:
    return serialize(variable) if len(variable) else variable.text or ""
