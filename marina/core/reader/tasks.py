"""Reads what a task says about itself. `nets` connects it to the rest."""

from marina.core.documents import Element
from marina.core.model import (
    Configuration,
    Gate,
    InstanceConfiguration,
    Instances,
    Mapping,
    Port,
    Query,
    Task,
    Timer,
)
from marina.core.reader.elements import (
    attribute,
    child,
    children,
    is_true,
    line_of,
    raw_text,
    required,
    text,
)
from marina.core.reader.findings import Findings
from marina.core.reader.resourcing import read_resourcing
from marina.core.times import has_zone, read_moment

_TICKS = {"YEAR": "P{}Y", "MONTH": "P{}M", "DAY": "P{}D", "HOUR": "PT{}H", "MIN": "PT{}M"}


def read_task(element: Element, net: str, findings: Findings) -> Task:
    task_id = attribute(element, "id")
    return Task(
        id=task_id,
        net=net,
        name=raw_text(element, "name"),
        documentation=raw_text(element, "documentation"),
        line=line_of(element),
        join=Gate(attribute(child(element, "join"), "code")),
        split=Gate(attribute(child(element, "split"), "code")),
        input_mappings=_mappings(child(element, "startingMappings")),
        output_mappings=_mappings(child(element, "completedMappings")),
        decomposition=attribute(child(element, "decomposesTo"), "id"),
        instances=_instances(element),
        timer=_timer(child(element, "timer"), task_id, findings),
        resourcing=read_resourcing(child(element, "resourcing")),
        custom_form=text(element, "customForm"),
        configuration=_configuration(child(element, "configuration")),
        default_configuration=_configuration(child(element, "defaultConfiguration")),
    )


def _expression(parent: Element, name: str = "expression") -> Query:
    element = required(parent, name)
    return Query(attribute(element, "query"), line_of(element))


def query_in(element: Element) -> Query:
    return Query(text(element), line_of(element))


def _mappings(element: Element | None) -> tuple[Mapping, ...]:
    return tuple(Mapping(_expression(m), text(m, "mapsTo")) for m in children(element, "mapping"))


def _instances(task: Element) -> Instances | None:
    data_in, data_out = child(task, "miDataInput"), child(task, "miDataOutput")
    if data_in is None:
        return None
    return Instances(
        minimum=query_in(required(task, "minimum")),
        maximum=query_in(required(task, "maximum")),
        threshold=query_in(required(task, "threshold")),
        dynamic=attribute(child(task, "creationMode"), "code") == "dynamic",
        source=_expression(data_in),
        splitter=_expression(data_in, "splittingExpression"),
        parameter=text(data_in, "formalInputParam"),
        output=None if data_out is None else _expression(data_out, "formalOutputExpression"),
        joiner=None if data_out is None else _expression(data_out, "outputJoiningExpression"),
        result_variable=text(data_out, "resultAppliedToLocalVariable"),
    )


def _timer(element: Element | None, task_id: str, findings: Findings) -> Timer | None:
    if element is None:
        return None
    variable, trigger = text(element, "netparam"), text(element, "trigger")
    expiry, duration = text(element, "expiry"), text(element, "duration")
    ticks = _ticks(child(element, "durationparams"))
    if sum(map(bool, (variable, expiry, duration, ticks))) != 1 or not (variable or trigger):
        message = (
            f'The timer of the task "{task_id}" needs either a <netparam>, or a <trigger> with '
            "one of <expiry>, <duration> and <durationparams>."
        )
        findings.fault(task_id, line_of(element), message)
    return Timer(
        trigger="OnExecuting" if trigger == "OnExecuting" else "OnEnabled",
        variable=variable,
        expiry=_expiry(element, task_id, findings) if expiry else None,
        duration=duration or ticks,
        workdays=is_true(text(element, "workdays")),
        local=expiry.startswith("+") or not has_zone(expiry),
    )


def _expiry(timer: Element, task_id: str, findings: Findings) -> int | None:
    try:
        return read_moment(text(timer, "expiry"))
    except ValueError as problem:
        wanted = "a date, a date and time, or milliseconds since 1970"
        message = f'In the task "{task_id}", <expiry> must be {wanted}, but {problem}.'
        findings.fault(task_id, line_of(required(timer, "expiry")), message)
        return None


def _ticks(element: Element | None) -> str:
    if element is None:
        return ""
    count, unit = max(0, int(text(element, "ticks"))), text(element, "interval")
    if unit == "WEEK":
        return f"P{7 * count}D"
    if unit == "MSEC":
        return f"PT{count // 1000}.{count % 1000:03}S"
    return _TICKS.get(unit, "PT{}S").format(count)


def _configuration(element: Element | None) -> Configuration | None:
    if element is None:
        return None
    return Configuration(
        join=_ports(child(element, "join")),
        split=_ports(child(element, "split")),
        cancellation=attribute(child(element, "rem"), "value"),
        instances=_instance_configuration(child(element, "nofi")),
    )


def _ports(side: Element | None) -> tuple[Port, ...]:
    """Reads the ports of a join or split.

    Up to version 2.2, a join or split may give the value for all its ports.
    """
    return tuple(
        Port(
            elements=tuple(attribute(end, "id") for end in port),
            value=attribute(port, "value") or attribute(side, "value"),
        )
        for port in children(side, "port")
    )


def _instance_configuration(element: Element | None) -> InstanceConfiguration | None:
    if element is None:
        return None
    return InstanceConfiguration(
        minimum_increase=int(text(element, "minIncrease")),
        maximum_decrease=int(text(element, "maxDecrease")),
        threshold_increase=int(text(element, "thresIncrease")),
        restrict_to_static=text(element, "creationMode") == "restrict",
    )
