"""Writes a specification as a YAWL 4.0 file, and remembers which source line each line is from.

The reader of another notation builds a draft: a `Specification` whose `line`s are those of its own
file. `check_draft` writes it, has the YAWL reader check it, and reports faults at those lines.

A draft need not be wired. Of the connections, only these are read: `Flow.target`, the `consumers`
of a condition, and the one producer and one consumer of an `implicit` condition that a task
cancels. Other implicit conditions may be left out. `Net.variables` is not read.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from marina.core.documents import escape
from marina.core.model import (
    Condition,
    Configuration,
    Decomposition,
    Gateway,
    Instances,
    Mapping,
    Net,
    Port,
    Query,
    Resourcing,
    Selector,
    Specification,
    Task,
    Timer,
    Variable,
)
from marina.core.notations.xml_lines import XmlLines
from marina.core.notations.yawl_layout import write_layout
from marina.core.reader import check_specifications
from marina.core.reader.elements import YAWL_NAMESPACE
from marina.core.reader.findings import Findings
from marina.core.reader.source_lines import move_queries, queries_in
from marina.core.refusals import Refusal

_XSI = "http://www.w3.org/2001/XMLSchema-instance"
_EMPTY_SCHEMA = '<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"/>'
_WARNING_LINE = re.compile(r"\ALine (\d+)")
_READ_AS_MARKUP = re.compile(r"&lt;|&amp;#?\w+;")


@dataclass(frozen=True, slots=True)
class Written:
    xml: str
    source_lines: list[int]  # for each line of `xml`

    def source_line(self, line: int) -> int:
        return self.source_lines[min(line, len(self.source_lines)) - 1] if line > 0 else 0


def write_yawl(*specs: Specification) -> Written:
    out = XmlLines()
    out.raw('<?xml version="1.0" encoding="UTF-8"?>')
    root = {"xmlns": YAWL_NAMESPACE, "xmlns:xsi": _XSI, "version": "4.0"}
    with out.element("specificationSet", root):
        for spec in specs:
            _specification(out, spec)
        write_layout(out, specs)
    return Written(out.text(), out.source_lines)


def check_draft(
    *drafts: Specification, read: Callable[[str], list[Specification]] = check_specifications
) -> tuple[str, list[Specification], dict[int, int]]:
    """The YAWL file, what it holds, and the drafts' lines by those of the file's queries.

    Faults, warnings and queries name the lines of the drafts. A draft's own warnings come first.
    By default it compiles queries, which needs the sandbox.
    """
    written = write_yawl(*drafts)
    try:
        specs = read(written.xml)
    except Refusal as refusal:
        findings = Findings()
        for message, field, line in dict.fromkeys(
            (fault.message, fault.field, written.source_line(fault.line))
            for fault in refusal.faults
        ):
            findings.fault(field, line, message)
        findings.refuse_if_faulty()
        raise

    def at_source(found: re.Match[str]) -> str:
        return f"Line {written.source_line(int(found[1]))}"

    for draft, spec in zip(drafts, specs, strict=True):
        spec.warnings = (*draft.warnings, *(_WARNING_LINE.sub(at_source, w) for w in spec.warnings))
    lines = {query.line: written.source_line(query.line) for query in queries_in(specs)}
    move_queries(specs, lines)
    return written.xml, specs, lines


def inner_elements(net: Net) -> list[Task | Condition]:
    """In the order of their file, which decides the token that an XOR-join takes."""
    elements: list[Task | Condition] = [*net.tasks.values()]
    elements += (
        c for c in net.conditions.values() if not c.implicit and c.id not in (net.start, net.end)
    )
    return sorted(elements, key=lambda element: element.line)


def _specification(out: XmlLines, spec: Specification) -> None:
    with out.element("specification", {"uri": spec.uri}, 1):
        out.optional("name", "" if spec.name == spec.title else spec.name)
        out.optional("documentation", spec.documentation)
        with out.element("metaData"):
            out.optional("title", spec.title)
            out.each("creator", spec.authors)
            out.optional("description", spec.description)
            out.leaf("version", spec.version)
            out.optional("identifier", spec.identifier)
        out.raw(spec.schema or _EMPTY_SCHEMA, spec.schema_line)
        _net(out, spec.root, {"isRootNet": "true"})
        for net in spec.nets.values():
            if net.id != spec.root.id:
                _net(out, net, {})
        for gateway in spec.gateways.values():
            _gateway(out, gateway)


def _gateway(out: XmlLines, gateway: Gateway) -> None:
    own = {"id": gateway.id, "xsi:type": "WebServiceGatewayFactsType"}
    with out.element("decomposition", own | gateway.attributes, gateway.line):
        _decomposition(out, gateway)
        if gateway.service:
            out.empty("yawlService", {"id": gateway.service})
        out.optional("codelet", gateway.codelet)
        out.leaf("externalInteraction", "automated" if gateway.automated else "manual")


def _net(out: XmlLines, net: Net, marks: dict[str, str]) -> None:
    own = {"id": net.id, **marks, "xsi:type": "NetFactsType"}
    with out.element("decomposition", own | net.attributes, net.line):
        _decomposition(out, net)
        for variable in net.locals.values():
            _variable(out, "localVariable", variable)
        with out.element("processControlElements"):
            _condition(out, "inputCondition", net.conditions[net.start])
            for element in inner_elements(net):
                if isinstance(element, Task):
                    _task(out, net, element)
                else:
                    _condition(out, "condition", element)
            _condition(out, "outputCondition", net.conditions[net.end])
        out.optional("externalDataGateway", net.data_gateway)


def _decomposition(out: XmlLines, decomposition: Decomposition) -> None:
    out.optional("name", decomposition.name)
    out.optional("documentation", decomposition.documentation)
    for variable in decomposition.inputs.values():
        _variable(out, "inputParam", variable)
    for variable in decomposition.outputs.values():
        _variable(out, "outputParam", variable)
    _log_predicate(out, decomposition)


def _variable(out: XmlLines, tag: str, variable: Variable) -> None:
    attributes = variable.attributes
    if variable.optional and "optional" not in attributes:
        attributes = attributes | {"optional": "true"}
    with out.element(tag, attributes, variable.line):
        out.leaf("index", str(variable.index))
        out.optional("documentation", variable.documentation)
        out.leaf("element" if variable.element else "name", variable.name)
        if variable.type:
            out.leaf("type", variable.type)
            out.optional("namespace", variable.namespace)
        elif not variable.element:
            out.empty("isUntyped")
        _value(out, "initialValue", variable.initial_value)
        _value(out, "defaultValue", variable.default_value)
        if variable.mandatory:
            out.empty("mandatory")
        _log_predicate(out, variable)


def _value(out: XmlLines, tag: str, fragment: str | None) -> None:
    if fragment is not None:
        # The reader unescapes a value without tags once more, as some editors need.
        twice = "<" not in fragment and _READ_AS_MARKUP.search(fragment)
        out.leaf(tag, escape(fragment) if twice else fragment)


def _log_predicate(out: XmlLines, owner: Decomposition | Variable) -> None:
    if owner.log_start or owner.log_completion:
        with out.element("logPredicate"):
            out.optional("start", owner.log_start)
            out.optional("completion", owner.log_completion)


def _condition(out: XmlLines, tag: str, condition: Condition) -> None:
    with out.element(tag, {"id": condition.id}, condition.line):
        out.optional("name", condition.name)
        out.optional("documentation", condition.documentation)
        for task in condition.consumers:
            with out.element("flowsInto"):
                out.empty("nextElementRef", {"id": task})


def _task(out: XmlLines, net: Net, task: Task) -> None:
    kind = {"xsi:type": "MultipleInstanceExternalTaskFactsType"} if task.instances else {}
    with out.element("task", {"id": task.id} | kind, task.line):
        out.optional("name", task.name)
        out.optional("documentation", task.documentation)
        _flows(out, task)
        out.empty("join", {"code": task.join})
        out.empty("split", {"code": task.split})
        _configuration(out, "defaultConfiguration", task.default_configuration)
        _configuration(out, "configuration", task.configuration)
        _cancellation(out, net, task)
        _mappings(out, "startingMappings", task.input_mappings)
        _mappings(out, "completedMappings", task.output_mappings)
        if task.timer:
            _timer(out, task.timer)
        if task.resourcing:
            _resourcing(out, task.resourcing)
        out.optional("customForm", task.custom_form)
        if task.decomposition:
            out.empty("decomposesTo", {"id": task.decomposition})
        if task.instances:
            _instances(out, task.instances)


def _flows(out: XmlLines, task: Task) -> None:
    for flow in task.flows:
        with out.element("flowsInto", line=flow.predicate.line if flow.predicate else 0):
            out.empty("nextElementRef", {"id": flow.target})
            if flow.predicate:
                ordering = {} if flow.ordering is None else {"ordering": str(flow.ordering)}
                out.leaf("predicate", flow.predicate.text, ordering)
            if flow.default:
                out.empty("isDefaultFlow")
            out.optional("documentation", flow.documentation)


def _cancellation(out: XmlLines, net: Net, task: Task) -> None:
    hidden = []
    for name in (*task.cancels_tasks, *task.cancels_conditions):
        if (condition := net.conditions.get(name)) and condition.implicit:
            hidden.append(condition)
        else:
            out.empty("removesTokens", {"id": name})
    for condition in hidden:
        with out.element("removesTokensFromFlow"):
            out.empty("flowSource", {"id": condition.producers[0]})
            out.empty("flowDestination", {"id": condition.consumers[0]})


def _expression(out: XmlLines, tag: str, query: Query) -> None:
    out.empty(tag, {"query": query.text}, query.line)


def _mappings(out: XmlLines, tag: str, mappings: tuple[Mapping, ...]) -> None:
    if mappings:
        with out.element(tag):
            for mapping in mappings:
                with out.element("mapping", line=mapping.query.line):
                    _expression(out, "expression", mapping.query)
                    out.leaf("mapsTo", mapping.target)


def _timer(out: XmlLines, timer: Timer) -> None:
    with out.element("timer"):
        if timer.variable:
            out.leaf("netparam", timer.variable)
        if not timer.variable or timer.trigger != "OnEnabled":
            out.leaf("trigger", timer.trigger)
        if timer.expiry is not None:
            # YAWL reads only a number here, so a plus sign marks a local time.
            out.leaf("expiry", "+" * timer.local + str(timer.expiry))
        out.optional("duration", timer.duration)
        if timer.workdays:
            out.leaf("workdays", "true")


def _instances(out: XmlLines, instances: Instances) -> None:
    for name in ("minimum", "maximum", "threshold"):
        bound: Query = getattr(instances, name)
        out.leaf(name, bound.text, line=bound.line)
    out.empty("creationMode", {"code": "dynamic" if instances.dynamic else "static"})
    with out.element("miDataInput"):
        _expression(out, "expression", instances.source)
        _expression(out, "splittingExpression", instances.splitter)
        out.leaf("formalInputParam", instances.parameter)
    if instances.output and instances.joiner:
        with out.element("miDataOutput"):
            _expression(out, "formalOutputExpression", instances.output)
            _expression(out, "outputJoiningExpression", instances.joiner)
            out.leaf("resultAppliedToLocalVariable", instances.result_variable)


def _initiator(by_system: bool) -> dict[str, str]:
    return {"initiator": "system" if by_system else "user"}


def _resourcing(out: XmlLines, resourcing: Resourcing) -> None:
    with out.element("resourcing"):
        with out.element("offer", _initiator(resourcing.system_offers)):
            _distribution_set(out, resourcing)
            if resourcing.familiar_task:
                out.empty("familiarParticipant", {"taskID": resourcing.familiar_task})
        with out.element("allocate", _initiator(resourcing.system_allocates)):
            if resourcing.allocator:
                _selector(out, "allocator", resourcing.allocator)
        out.empty("start", _initiator(resourcing.system_starts))
        if resourcing.secondary:
            with out.element("secondary"):
                for kind, name in resourcing.secondary:
                    out.leaf(kind, name)
        if resourcing.privileges:
            with out.element("privileges"):
                _privileges(out, resourcing)


def _distribution_set(out: XmlLines, resourcing: Resourcing) -> None:
    variables = [(name, "participant") for name in resourcing.participant_variables]
    variables += [(name, "role") for name in resourcing.role_variables]
    rules = {"filter": resourcing.filters, "constraint": resourcing.constraints}
    if not (resourcing.participants or resourcing.roles or variables or any(rules.values())):
        return
    with out.element("distributionSet"):
        with out.element("initialSet"):
            out.each("participant", resourcing.participants)
            out.each("role", resourcing.roles)
            for name, kind in variables:
                with out.element("param"):
                    out.leaf("name", name)
                    out.leaf("refers", kind)
        for tag, selectors in rules.items():
            if selectors:
                with out.element(f"{tag}s"):
                    for selector in selectors:
                        _selector(out, tag, selector)


def _selector(out: XmlLines, tag: str, selector: Selector) -> None:
    with out.element(tag):
        out.leaf("name", selector.name)
        if selector.parameters:
            with out.element("params"):
                for key, value in selector.parameters.items():
                    with out.element("param"):
                        out.leaf("key", key)
                        out.leaf("value", value)


def _privileges(out: XmlLines, resourcing: Resourcing) -> None:
    for name, privilege in resourcing.privileges.items():
        with out.element("privilege"):
            out.leaf("name", name)
            if privilege.participants or privilege.roles:
                if privilege.everyone:
                    out.leaf("allowall", "true")
                with out.element("set"):
                    out.each("participant", privilege.participants)
                    out.each("role", privilege.roles)
            else:
                out.leaf("allowall", "true" if privilege.everyone else "false")


def _configuration(out: XmlLines, tag: str, configuration: Configuration | None) -> None:
    if configuration is None:
        return
    with out.element(tag):
        _ports(out, "join", "flowSource", configuration.join)
        if instances := configuration.instances:
            with out.element("nofi"):
                out.leaf("minIncrease", str(instances.minimum_increase))
                out.leaf("maxDecrease", str(instances.maximum_decrease))
                out.leaf("thresIncrease", str(instances.threshold_increase))
                out.leaf("creationMode", "restrict" if instances.restrict_to_static else "keep")
        if configuration.cancellation:
            out.empty("rem", {"value": configuration.cancellation})
        _ports(out, "split", "flowDestination", configuration.split)


def _ports(out: XmlLines, side: str, end: str, ports: Iterable[Port]) -> None:
    if ports:
        with out.element(side):
            for port in ports:
                with out.element("port", {"value": port.value} if port.value else {}):
                    for name in port.elements:
                        out.empty(end, {"id": name})
