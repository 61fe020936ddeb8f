"""A case's history retold as YAWL logs it: instances of nets and tasks, each with its events.

Everything gets the next `ordinal` of its case. History only grows, so an ordinal never changes.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from router.operations.people import organisation_of
from router.resourcing.organisation import Organisation
from router.router import Router
from router.tenants import Tenant
from store.process_logs import CaseChoice, LoggedCase, read_logged_cases
from workflow import events
from workflow.documents import Element, parse, serialize, split_values
from workflow.history import Happening, author_of, is_nominal_start, is_passed_over, is_untouched
from workflow.items import ENGINE, Item, Status
from workflow.limits import CASE_DATA_BYTES
from workflow.model import Specification, Task, Variable

INPUT, OUTPUT = "InputVarAssignment", "OutputVarAssignment"
CORRECTION, PREVIOUS, CORRECTED = "DataCorrection", "PreviousValue", "CorrectedValue"
FINISHED = (Status.COMPLETE, Status.FORCED_COMPLETE, Status.FAILED)
_CASES_PER_READ = 50
_LONG_HISTORY = 500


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
    data: list[Datum] = field(default_factory=list)
    passed_over: str = ""  # why the item ended without being done
    untouched: bool = False  # and nobody had started it


@dataclass(slots=True, eq=False)
class Instance:
    """Of a task, or without one of a net."""

    ordinal: int
    path: str
    net: str
    task: Task | None
    within: "Instance | None"  # a task's net, and a subnet's task
    parent: "Instance | None" = None  # the item that became "Is parent"
    item: Item | None = None  # as it was last seen
    entries: list[Entry] = field(default_factory=list)
    contents: list["Instance"] = field(default_factory=list)
    is_parent: bool = False
    unfinished: int = 0


class CaseLog:
    def __init__(
        self, case: LoggedCase, model: Specification, organisation: Organisation, with_data: bool
    ) -> None:
        self.case, self.model = case, model
        self.entries: list[Entry] = []
        self.instances: list[Instance] = []
        self._with_data = with_data
        self._ordinals = count()
        self.root = self._add("", model.root.id, None, None)
        self._nets = {"": self.root}
        self._items: dict[int, Instance] = {}
        self._cut_off = {
            one.event.item.serial
            for one in case.happenings
            if type(one.event) is events.ItemCancelled
        }
        for happening in case.happenings:
            self._now = happening
            self._actor = organisation.logged_name(*author_of(happening))
            self._retell(happening)

    def _add(self, path: str, net: str, task: Task | None, within: Instance | None) -> Instance:
        self.instances.append(instance := Instance(next(self._ordinals), path, net, task, within))
        if within:
            within.contents.append(instance)
        return instance

    def _log(self, instance: Instance, descriptor: str, by_actor: bool = False) -> Entry:
        actor = self._actor if by_actor and self._actor != ENGINE.name else ""
        entry = Entry(next(self._ordinals), instance, descriptor, self._now.at, actor)
        self.entries.append(entry)
        instance.entries.append(entry)
        return entry

    def _retell(self, happening: Happening) -> None:
        match event := happening.event:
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
                self._corrected(self._instance(item), variables, event.previous, item.data or "")
            case events.CaseDataUpdated():
                net_instance = self._net_at(event.path)
                variables = self.model.nets[split_values(event.data)[0]].variables
                self._corrected(net_instance, variables, event.previous, event.data)
            case events.CaseStarted() | events.CaseAdopted():
                self._log(self.root, "CaseStart", True).at = self.case.started_at
            case events.CaseCompleted():
                self._log(self.root, "CaseComplete")
            case events.CaseCancelled():
                self._log(self.root, "CaseCancel", True)
            case events.NetStarted(path=path, net=net):
                above = self._net_at(path.rpartition(".")[0])
                task = self.model.nets[above.net].tasks.get(event.task)
                task = task or self.model.find_task(event.task)
                self._log(composite := self._add(path, above.net, task, above), "NetUnfold")
                self._nets[path] = self._add(path, net, None, composite)
                self._log(self._nets[path], "NetStart")
            case events.NetEnded(path=path) if path in self._nets:
                subnet = self._nets[path]
                if event.cancelled:
                    self._log(subnet.within or subnet, "NetCancel")
                else:
                    self._log(subnet, "NetComplete")

    def _net_at(self, path: str) -> Instance:
        """An imported case has subnets that began before its history."""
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
        instance.item = item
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
            if event.note:
                entry.data.append(Datum(next(self._ordinals), "Complete", event.note, "Predicate"))
            if status is Status.EXECUTING:
                self._log_data(instance, item.data, gateway.inputs, INPUT)
            elif is_passed_over(event):
                entry.passed_over, entry.untouched = event.note, is_untouched(self._now)
                self._one_less(instance, entry)
            elif status in FINISHED:
                self._one_less(instance)
                self._log_data(instance, event.output, gateway.outputs, OUTPUT)

    def _log_with_owner(
        self, instance: Instance, descriptor: str, name: str, by_actor: bool
    ) -> Entry:
        entry = self._log(instance, descriptor, by_actor)
        entry.data.append(Datum(next(self._ordinals), name, self._actor, "OwnerService"))
        return entry

    def _cancelled(self, item: Item) -> None:
        instance = self._instance(item)
        self._log(instance, Status.CANCELLED if item.status is Status.PARENT else item.status)
        self._one_less(instance)

    def _one_less(self, instance: Instance, ending: Entry | None = None) -> None:
        if (parent := instance.parent) and instance.item:
            parent.unfinished -= 1
            if not parent.unfinished and instance.item.parent not in self._cut_off:
                entry = self._log_with_owner(parent, Status.COMPLETE, "statusComplete", False)
                if ending:
                    entry.passed_over, entry.untouched = ending.passed_over, ending.untouched

    def _corrected(
        self, instance: Instance, declared: dict[str, Variable], previous: str, data: str
    ) -> None:
        entry = self._log(instance, CORRECTION, True)
        self._add_values(entry, previous, declared, PREVIOUS)
        self._add_values(entry, data, declared, CORRECTED)

    def _log_data(
        self, instance: Instance, data: str | None, declared: dict[str, Variable], descriptor: str
    ) -> None:
        if data and declared:
            self._add_values(self._log(instance, "DataValueChange"), data, declared, descriptor)

    def _add_values(
        self, entry: Entry, data: str, declared: dict[str, Variable], descriptor: str
    ) -> None:
        ordinals = dict(zip(declared, self._ordinals, strict=False))  # with or without data
        for value in variables_in(data) if data and self._with_data else ():
            if variable := declared.get(name := str(value.tag)):
                datum = Datum(
                    ordinals[name], name, text_of(value), descriptor, variable.type, value
                )
                entry.data.append(datum)


def variables_in(document: str) -> list[Element]:
    return list(parse(document, 2 * CASE_DATA_BYTES))


def text_of(variable: Element) -> str:
    return serialize(variable) if len(variable) else variable.text or ""


async def case_logs(
    router: Router, tenant: Tenant, choices: Sequence[CaseChoice], with_data: bool = False
) -> AsyncIterator[CaseLog]:
    """A few cases at a time, so that neither memory nor the other tenants' calls suffer."""
    organisation = await organisation_of(router, tenant)
    for choice in choices:
        after = 0
        while found := await router.read(
            read_logged_cases, tenant.id, choice, after, _CASES_PER_READ
        ):
            for case in found:
                model = await router.model(tenant, case.specification_id)
                if len(case.happenings) > _LONG_HISTORY:
                    yield await asyncio.to_thread(CaseLog, case, model, organisation, with_data)
                else:
                    yield CaseLog(case, model, organisation, with_data)
                    await asyncio.sleep(0)
            if choice.number:
                break
            after = found[-1].number
