"""Interface E: the process log, computed from the history of cases."""

from collections.abc import AsyncIterator, Callable, Iterable

from marina.core.refusals import Cause, Refusal
from marina.core.versions import normal_version
from marina.core.views import ENDED, CaseState
from marina_router.services import audit, xes
from marina_router.services.case_logs import case_logs
from marina_router.services.case_statistics import case_numbers, count_cases
from marina_router.services.cases import HIGHEST_NUMBER, case_number, split_item_id
from marina_router.services.process_log import Instance
from marina_router.services.records import CaseSelection, Durations, SpecificationRecord
from marina_router.services.specifications import all_uploads
from marina_router.services.yawl_clients.sessions import passwords_of
from marina_router.services.yawl_xml.markup import attributes, element, elements
from marina_router.yawl.calls import Call, E, action
from marina_router.yawl.log_markup import (
    Catalogue,
    Records,
    catalogue_of,
    key_of,
    service_key,
    split_key,
)

Versions = list[SpecificationRecord]  # every upload under one id and version, oldest first


def _no_rows() -> Refusal:
    return Refusal(Cause.NOT_FOUND, "No rows returned.")


def _rows(tag: str, rows: Iterable[str], **named: object) -> str:
    if not (content := "".join(rows)):
        raise _no_rows()
    return f"{_opening(tag, named)}{content}</{tag}>"


def _opening(tag: str, named: dict[str, object]) -> str:
    return f"<{tag}{attributes({name: str(value) for name, value in named.items()})}>"


async def _streamed(
    tag: str, rows: AsyncIterator[str], may_be_empty: bool = False, **named: object
) -> AsyncIterator[bytes]:
    """Stream rows within one element. It fails before the first byte if there are none."""
    if not (first := await anext(rows, "")) and not may_be_empty:
        raise _no_rows()

    async def chunks() -> AsyncIterator[bytes]:
        yield f"{_opening(tag, named)}{first}".encode()
        async for row in rows:
            yield row.encode()
        yield f"</{tag}>".encode()

    return chunks()


async def _of_each(
    call: Call,
    choices: list[CaseSelection],
    rows: Callable[[Records], Iterable[str]],
    with_data: bool = False,
) -> AsyncIterator[str]:
    async for log in case_logs(call.tenant, choices, with_data):
        if text := "".join(rows(Records(call.tenant, log))):
            yield text


async def records_of(call: Call, number: int, with_data: bool = False) -> Records:
    choices = [CaseSelection(number=number)] if 0 < number <= HIGHEST_NUMBER else []
    for log in [log async for log in case_logs(call.tenant, choices, with_data)]:
        audit.look(call.tenant, number)
        return Records(call.tenant, log)
    raise _no_rows()


async def _net_instance(call: Call, with_data: bool = False) -> tuple[Records, Instance]:
    records = await records_of(call, case_number(case_id := call.form["caseid"]), with_data)
    for instance in records.log.instances:
        if instance.task is None and records.case_id(instance) == case_id:
            return records, instance
    raise _no_rows()


async def _all_versions(call: Call) -> list[Versions]:
    grouped: dict[tuple[str, str], Versions] = {}
    uploads = await all_uploads(call.tenant)
    for record in sorted(uploads, key=lambda one: one.id):
        grouped.setdefault((record.key, record.version), []).append(record)
    return list(grouped.values())


async def _versions(call: Call) -> Versions:
    form = call.form
    if "key" in form:
        key = form.number("key")
        return _first(one for one in await _all_versions(call) if key in [r.id for r in one])
    field = "identifier" if form.get("identifier") else "uri"
    name, version = form[field], normal_version(form.get("version", "0.1"))
    return _first(
        versions
        for versions in await _all_versions(call)
        if getattr(versions[0], field) == name and versions[0].version == version
    )


def _first(fitting: Iterable[Versions]) -> Versions:
    for versions in fitting:
        return versions
    raise Refusal(Cause.NOT_FOUND, "No records for that specification.")


def _choices(versions: Versions) -> list[CaseSelection]:
    return [CaseSelection(record.id) for record in versions]


def _title(versions: Versions) -> dict[str, object]:
    return {"id": f"{versions[0].uri} - {versions[0].version}", "key": versions[0].id}


def _specification(record: SpecificationRecord) -> str:
    named = elements(identifier=record.identifier, version=record.version, uri=record.uri)
    root = element("rootnetkey", key_of(record.id, 0))
    return f'<specification key="{record.id}"><id>{named}</id>{root}</specification>'


@action(E, "getAllSpecifications")
async def specifications(call: Call) -> str:
    return _rows("specifications", (_specification(one[0]) for one in await _all_versions(call)))


@action(E, "getNetInstancesOfSpecification")
async def net_instances(call: Call) -> AsyncIterator[bytes]:
    def rows(records: Records) -> Iterable[str]:
        return (records.instance_row(one) for one in records.log.instances if one.task is None)

    versions, choices = await _versions(call), []
    for record in versions:
        model = await call.model(record.id)
        is_flat = not any(task.decomposition in model.nets for task in model.root.tasks.values())
        choices.append(CaseSelection(record.id, only_start=is_flat))
    found = _of_each(call, choices, rows)
    return await _streamed("netInstances", found, specID=versions[0].id)


def _complete_log(records: Records, record: SpecificationRecord, net: Instance) -> str:
    content = _specification(record) + records.in_full(net)
    return f'<case id="{records.case_id(net)}">{content}</case>'


@action(E, "getCompleteCaseLogsForSpecification")
async def complete_logs(call: Call) -> AsyncIterator[bytes]:
    def rows(records: Records) -> Iterable[str]:
        return [_complete_log(records, versions[0], records.log.root)]

    versions = await _versions(call)
    found = _of_each(call, _choices(versions), rows, with_data=True)
    return await _streamed("cases", found, may_be_empty=True, specKey=versions[0].id)


@action(E, "getCompleteCaseLog")
async def complete_log(call: Call) -> str:
    records, net = await _net_instance(call, with_data=True)
    wanted = records.log.case.specification_id
    versions = _first(one for one in await _all_versions(call) if wanted in [r.id for r in one])
    return _complete_log(records, versions[0], net)


@action(E, "getSpecificationStatistics")
async def statistics(call: Call) -> str:
    form, versions = call.form, await _versions(call)
    start, end = (form.number(name) if form.get(name) else -1 for name in ("from", "to"))
    period = (
        min(max(start, 0), HIGHEST_NUMBER),
        min(end, HIGHEST_NUMBER) if end >= 0 else HIGHEST_NUMBER,
    )
    ids = [record.id for record in versions]
    started, ended = await count_cases(call.tenant, ids, *period)
    completed = ended.get(CaseState.COMPLETED, Durations())
    cancelled = ended.get(CaseState.CANCELLED, Durations())
    fields = [elements(started=started, completed=completed.count, cancelled=cancelled.count)]
    for name, took in (("completion", completed), ("cancelled", cancelled)):
        times = {"Max": took.longest, "Min": took.shortest, "Avg": took.total // (took.count or 1)}
        for which, milliseconds in times.items():
            fields.append(
                element(f"{name}{which}time", _span(milliseconds) if took.count else "N/A")
            )
    return _rows("specification", fields, **_title(versions))


def _span(milliseconds: int) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    return f"{days}:{hours:02}:{minutes:02}:{seconds % 60:02}.{rest:04}"


@action(E, "getSpecificationCaseIDs")
async def case_ids(call: Call) -> AsyncIterator[bytes]:
    async def rows() -> AsyncIterator[str]:
        for choice in _choices(versions):
            async for numbers in case_numbers(call.tenant, choice):
                yield "".join(element("case", number) for number in numbers)

    versions = await _versions(call)
    return await _streamed("cases", rows(), True, **_title(versions))


@action(E, "getSpecificationXESLog")
async def xes_log(call: Call) -> AsyncIterator[bytes]:
    versions = await _versions(call)
    return xes.export(
        call.tenant,
        [record.id for record in versions],
        with_data=call.form.flag("withdata"),
        style=xes.YAWL_KNOWN if call.form.flag("ignoreUnknowns") else xes.YAWL_ALL,
        name=f"{versions[0].uri} - version {versions[0].version}",
    )


@action(E, "getCaseEvents")
async def case_events(call: Call) -> str:
    if "key" in call.form:
        records = await records_of(call, split_key(call.form.number("key"))[0])
    else:
        records = await records_of(call, case_number(call.form["caseid"]))
    rows = map(records.event_row, records.log.entries)
    return _rows("events", rows, rootNetInstanceKey=records.key(records.log.root))


@action(E, "getCaseEvent")
async def case_event(call: Call) -> str:
    wanted = call.form["event"]
    records, net = await _net_instance(call)
    rows = (records.event_row(entry) for entry in net.entries if entry.descriptor == wanted)
    return _rows("caseEvent", rows, caseID=call.form["caseid"])


@action(E, "getAllCasesStartedByService", "getAllCasesCancelledByService")
async def cases_by_service(call: Call) -> AsyncIterator[bytes]:
    def rows(records: Records) -> Iterable[str]:
        for entry in records.log.root.entries:
            if (entry.descriptor, entry.actor) == (descriptor, name):
                yield records.event_row(entry)

    name = call.form["name"]
    descriptor, choice = "CaseStart", CaseSelection(only_start=True)
    if call.form["action"] == "getAllCasesCancelledByService":
        descriptor, choice = "CaseCancel", CaseSelection(state=CaseState.CANCELLED.value)
    return await _streamed("caseEvent", _of_each(call, [choice], rows), serviceName=name)


@action(E, "getInstanceEvents")
async def instance_events(call: Call) -> str:
    number, ordinal = split_key(key := call.form.number("key"))
    records = await records_of(call, number)
    entries = (entry for entry in records.log.entries if entry.instance.ordinal == ordinal)
    return _rows("events", map(records.event_row, entries), instanceKey=key)


@action(E, "getDataForEvent")
async def event_data(call: Call) -> str:
    number, ordinal = split_key(key := call.form.number("key"))
    records = await records_of(call, number, with_data=True)
    entries = (entry for entry in records.log.entries if entry.ordinal == ordinal)
    rows = (records.datum_row(entry, datum) for entry in entries for datum in entry.data)
    return _rows("dataitems", rows, eventKey=key)


def _task_instances(records: Records, case_id: str, task: str = "") -> list[Instance]:
    """The task instances in that part of the case and below it."""
    return [
        one
        for one in records.log.instances
        if one.task
        and task in ("", one.task.id)
        and f"{records.case_id(one)}.".startswith(f"{case_id}.")
    ]


@action(E, "getTaskInstancesForCase")
async def case_task_instances(call: Call) -> str:
    records = await records_of(call, case_number(case_id := call.form["caseid"]))
    below = (one for one in _task_instances(records, case_id) if records.case_id(one) != case_id)
    return _rows("taskinstances", map(records.instance_row, below), caseID=case_id)


@action(E, "getTaskInstancesForCaseTask")
async def instances_of_case_task(call: Call) -> str:
    case_id, task = call.form["caseid"], call.form["taskname"]
    records = await records_of(call, case_number(case_id), with_data=True)
    rows = map(records.in_full, _task_instances(records, case_id, task))
    return _rows("taskinstances", rows, caseID=case_id, taskname=task)


@action(E, "getEventsForTaskInstance")
async def item_events(call: Call) -> str:
    number, name = split_item_id(item_id := call.form["itemid"])
    records = await records_of(call, number)
    named = [one for one in records.log.instances if one.item and one.item.id == name]
    if not named or records.log.case.state in ENDED:  # YAWL knows items of running cases only
        raise _no_rows()
    entries = named[-1].entries + (named[-1].parent.entries if named[-1].parent else [])
    return _rows("taskevents", map(records.event_row, entries), id=item_id)


async def _catalogued(call: Call, kind: str) -> tuple[int, Catalogue, str, str]:
    specification_id, place = split_key(call.form.number("key"))
    if any(record.id == specification_id for one in await _all_versions(call) for record in one):
        catalogue = catalogue_of(await call.model(specification_id))
        for found, name, task in catalogue.entries[place : place + 1]:
            if found == kind:
                return specification_id, catalogue, name, task
    raise _no_rows()


@action(E, "getTaskInstancesForTask")
async def instances_of_task(call: Call) -> AsyncIterator[bytes]:
    def rows(records: Records) -> Iterable[str]:
        for one in records.log.instances:
            if one.task and (one.task.net, one.task.id) == (net, task):
                yield records.instance_row(one)

    specification_id, _, net, task = await _catalogued(call, "task")
    found = _of_each(call, [CaseSelection(specification_id)], rows)
    return await _streamed("taskinstances", found, key=call.form.number("key"))


@action(E, "getDataTypeForDataItem")
async def data_type(call: Call) -> str:
    specification_id, catalogue, name, _ = await _catalogued(call, "type")
    return catalogue.data_type(specification_id, name)


@action(E, "getServiceName")
async def service_name(call: Call) -> str:
    key = call.form.number("key")
    for name in await passwords_of(call.tenant):
        if service_key(name) == key:
            return element("service", name)
    raise _no_rows()
