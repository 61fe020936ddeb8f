"""The checks that run what a tenant wrote: queries, the schema and initial values."""

import re
from collections.abc import Iterator
from functools import cache

from marina.core.datatypes import check_value, schema_error
from marina.core.deadlines import deadline_faults
from marina.core.model import Query, Specification, Task
from marina.core.reader.findings import Findings
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from marina.core.titles import title_faults

_GATEWAY_CALL = "#external:"
# YAWL's own predicates, which are not XQuery.
_NOT_XQUERY = re.compile(r"(?<![\w:/$-])(?:timer|cost|cheapestResource|dearestResource)\s*\(")


def needs_java(spec: Specification) -> bool:
    """Whether it uses an external data gateway, which is a class inside YAWL's engine."""
    tasks = (task for net in spec.nets.values() for task in net.tasks.values())
    return any(net.data_gateway for net in spec.nets.values()) or any(
        query.text.startswith(_GATEWAY_CALL) for task in tasks for _, query in _queries(task)
    )


def check_contents(spec: Specification) -> None:
    findings = Findings()
    _check_queries(spec, findings)
    for net in spec.nets.values():
        if net.data_gateway:
            message = (
                f'The net "{net.id}" has the <externalDataGateway> "{net.data_gateway}", which is'
                " Java code that Marina cannot run. Use an automated task in its place."
            )
            findings.fault(net.id, net.line, message)
    for fault in deadline_faults(spec):
        findings.fault(*fault)
    if error := schema_error(spec):
        line, reason = error
        findings.fault("schema", line, f"The data schema is not valid: {reason}")
    else:
        _check_values(spec, findings)
        for fault in title_faults(spec):
            findings.fault(*fault)
    findings.refuse_if_faulty()


def _check_queries(spec: Specification, findings: Findings) -> None:
    from marina.core.expressions import syntax_error  # only an upload needs Saxon

    @cache
    def error_in(text: str) -> str | None:
        if text.startswith(_GATEWAY_CALL):
            return "It calls an external data gateway, which is Java code that Marina cannot run."
        return syntax_error(text) if text else "It is empty."

    for net in spec.nets.values():
        for task in net.tasks.values():
            for role, query in _queries(task):
                if error := error_in(query.text):
                    message = f'In the task "{task.id}", the {role} is not a valid query. {error}'
                    findings.fault(task.id, query.line, message)


def _queries(task: Task) -> Iterator[tuple[str, Query]]:
    for mapping in (*task.input_mappings, *task.output_mappings):
        yield f'mapping to "{mapping.target}"', mapping.query
    for flow in task.flows:
        if flow.predicate and not _NOT_XQUERY.search(flow.predicate.text):
            yield f'predicate of the flow to "{flow.target}"', flow.predicate
    for role in ("minimum", "maximum", "threshold", "source", "splitter", "output", "joiner"):
        if query := getattr(task.instances, role, None):
            yield f"{role} of its instances", query


def _check_values(spec: Specification, findings: Findings) -> None:
    context = StepContext(now=0)
    for owner, variable in spec.declared_variables():
        name = variable.name
        for role, value in ("initial", variable.initial_value), ("default", variable.default_value):
            try:
                if value and not value.isspace():
                    check_value(spec, variable, f"<{name}>{value}</{name}>", context)
            except Refusal as refusal:
                message = f'The {role} value of "{name}" in "{owner.id}" does not fit: {refusal}'
                findings.fault(name, variable.line, message)
