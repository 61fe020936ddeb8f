"""Builds the model of one `<specification>` whose structure has been checked."""

from typing import Any

from marina.core.audiences import separate_tasks
from marina.core.datatypes.library import XSD, library_of
from marina.core.documents import Element, serialize
from marina.core.model import Gateway, Layout, Net, Specification, Task
from marina.core.reader.elements import (
    YAWL_NAMESPACE,
    attribute,
    child,
    children,
    declared_type,
    is_true,
    line_of,
    raw_text,
    required,
    text,
    texts,
)
from marina.core.reader.findings import Findings
from marina.core.reader.ignored import warn_of_ignored
from marina.core.reader.nets import NetBuilder
from marina.core.reader.resourcing import unknown_rules
from marina.core.reader.rules import check_rules
from marina.core.reader.variables import by_index, plain_attributes, read_variables
from marina.core.versions import normal_version


def read_specification(
    element: Element, schema_version: str, layouts: dict[str, Layout]
) -> Specification:
    findings = Findings()
    nets, gateways, root = _read_decompositions(element, findings)
    for net in nets.values():
        net.layout = layouts.get(net.id)
    meta = child(element, "metaData")
    title, description = raw_text(meta, "title"), raw_text(meta, "description")
    schema = element.find(XSD + "schema")
    spec = Specification(
        uri=attribute(element, "uri"),
        version=normal_version(text(meta, "version") or "0.1"),
        identifier=text(meta, "identifier"),
        schema_version=schema_version,
        name=raw_text(element, "name") or title,
        documentation=raw_text(element, "documentation") or description,
        title=title,
        description=description,
        authors=texts(meta, "creator"),
        schema="" if schema is None else _standalone(schema),
        schema_line=line_of(element if schema is None else schema),
        root=root,
        nets=nets,
        gateways=gateways,
    )
    check_rules(spec, findings)
    _check_type_names(spec, findings)
    findings.refuse_if_faulty()
    task_ids = {name for net in nets.values() for name in net.tasks}
    for net in nets.values():
        for task in net.tasks.values():
            _arrange_input_mappings(spec, task)
            if task.resourcing and task.resourcing.system_offers:
                task.resourcing.unknown = tuple(unknown_rules(task.resourcing, task_ids))
    separate_tasks([task for net in nets.values() for task in net.tasks.values()])
    ignored = Findings()
    warn_of_ignored(element, spec, ignored)
    spec.warnings = (*ignored.warnings, *findings.warnings)
    return spec


def _standalone(schema: Element) -> str:
    """Serialises the embedded schema without the file's default namespace."""
    return serialize(schema).replace(f' xmlns="{YAWL_NAMESPACE}"', "", 1)


def _read_decompositions(
    specification: Element, findings: Findings
) -> tuple[dict[str, Net], dict[str, Gateway], Net]:
    nets: dict[str, Net] = {}
    gateways: dict[str, Gateway] = {}
    roots: list[Net] = []
    for element in children(specification, "decomposition"):
        name = attribute(element, "id")
        if name in nets or name in gateways:
            findings.fault(name, line_of(element), f'Two decompositions have the id "{name}".')
        elif declared_type(element) == "NetFactsType":
            nets[name] = _read_net(element, findings)
            if is_true(attribute(element, "isRootNet")):
                roots.append(nets[name])
        else:
            gateways[name] = _read_gateway(element, findings)
    if len(roots) != 1:
        uri = attribute(specification, "uri")
        message = f'"{uri}" needs exactly one net with isRootNet="true", but has {len(roots)}.'
        findings.fault(uri, line_of(specification), message)
    findings.refuse_if_faulty()
    return nets, gateways, roots[0]


def _common_fields(element: Element, findings: Findings) -> dict[str, Any]:
    attributes = plain_attributes(element)
    attributes.pop("isRootNet", None)
    return {
        "id": attributes.pop("id").strip(),
        "name": raw_text(element, "name"),
        "documentation": raw_text(element, "documentation"),
        "inputs": read_variables(element, "inputParam", findings),
        "outputs": read_variables(element, "outputParam", findings),
        "attributes": attributes,
        "log_start": raw_text(element, "logPredicate", "start"),
        "log_completion": raw_text(element, "logPredicate", "completion"),
        "line": line_of(element),
    }


def _read_gateway(element: Element, findings: Findings) -> Gateway:
    service = child(element, "yawlService")
    return Gateway(
        **_common_fields(element, findings),
        service=attribute(service, "id"),
        codelet=text(element, "codelet"),
        automated=text(element, "externalInteraction") == "automated",
    )


def _read_net(element: Element, findings: Findings) -> Net:
    wiring = NetBuilder(
        required(element, "processControlElements"), attribute(element, "id"), findings
    )
    net = Net(
        **_common_fields(element, findings),
        locals=read_variables(element, "localVariable", findings),
        start=wiring.start,
        end=wiring.end,
        tasks=wiring.tasks,
        conditions=wiring.conditions,
        data_gateway=text(element, "externalDataGateway"),
    )
    for name, variable in net.locals.items():
        if name in net.inputs:
            message = f'"{name}" is both an input parameter and a local variable of "{net.id}".'
            findings.fault(name, variable.line, message)
    net.variables = by_index(net.outputs | net.locals | net.inputs)
    return net


def _check_type_names(spec: Specification, findings: Findings) -> None:
    library = library_of(spec)
    for owner, variable in spec.declared_variables():
        if not library.knows(variable):
            kind = f'element "{variable.name}"' if variable.element else f'type "{variable.type}"'
            message = (
                f'The variable "{variable.name}" of "{owner.id}" needs the {kind}, '
                "which the schema does not define."
            )
            findings.fault(variable.name, variable.line, message)


def _arrange_input_mappings(spec: Specification, task: Task) -> None:
    """Keeps only the input mappings to real parameters other than the instance parameter."""
    called = spec.decomposition(task.decomposition)
    mappings = {mapping.target: mapping for mapping in task.input_mappings}
    if task.instances:
        mappings.pop(task.instances.parameter, None)
    if called:
        task.input_mappings = tuple(mappings[name] for name in called.inputs if name in mappings)
