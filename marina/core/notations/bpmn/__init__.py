"""Reads BPMN 2.0. Each pool becomes a specification, and each element a task with its id.

A process is read into a graph. The steps in `_translate` rewrite that graph until each node is one
YAWL task, adding nodes whose ids are those of their element, two underscores and a role.
"""

import re

from marina.core.documents import Element
from marina.core.model import Specification
from marina.core.notations.bpmn import camunda, decisions, messages, paths
from marina.core.notations.bpmn.activities import read_activities
from marina.core.notations.bpmn.collaboration import Collaboration, top_processes
from marina.core.notations.bpmn.concurrency import find_concurrency
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.copies import add_copies
from marina.core.notations.bpmn.decompositions import Decompositions
from marina.core.notations.bpmn.document import Document, documentation_of, name_of
from marina.core.notations.bpmn.errors import declare_catches
from marina.core.notations.bpmn.events import read_events, watch_conditions
from marina.core.notations.bpmn.fields import keep_unless_given, place_fields
from marina.core.notations.bpmn.graph import Report, scopes_of
from marina.core.notations.bpmn.layout import keep_diagram
from marina.core.notations.bpmn.loops import unfold_loops
from marina.core.notations.bpmn.nets import NetBuilder
from marina.core.notations.bpmn.processes import FileIndex, ProcessReader
from marina.core.refusals import invalid_input

__all__ = ["read_bpmn"]

_VERSION = re.compile(r"v?([0-9]{1,6}(?:\.[0-9]{1,6})?)")


def read_bpmn(source: bytes | str) -> list[Specification]:
    """Drafts for `check_draft`, with the file's lines. Their warnings report each decision."""
    document, report = Document(source), Report()
    index, collaboration = FileIndex(document, report), Collaboration(document)
    processes = top_processes(document)
    drafts: list[Specification] = []
    for process in processes:
        faults = len(report.findings.faults)
        top = ProcessReader(document, index, report).read(process)
        translation = Translation(document, report, collaboration, top)
        if _translate(translation, faults):
            drafts.append(_specification(translation, process))
    report.findings.refuse_if_faulty()
    if not drafts:
        reason = "The file has no process with a task or an event. Draw one, and export it again."
        raise invalid_input(reason, "definitions", 1)
    return drafts


def _check_flows(translation: Translation) -> None:
    for scope in scopes_of(translation.top):
        keep_diagram(translation.document, scope)
    for scope in scopes_of(translation.top):
        faults = len(translation.report.findings.faults)
        paths.follow_links(scope)
        paths.find_start(scope)
        if len(translation.report.findings.faults) == faults:
            paths.check_paths(scope)


def _translate(translation: Translation, faults_before: int) -> bool:
    """Stops at the first step that finds a fault."""
    for step in (
        _check_flows,
        read_activities,
        decisions.prepare_gateways,
        decisions.copy_shared_events,
        messages.hold_up_tasks,
        unfold_loops,
        read_events,
        decisions.decide,
        place_fields,
        keep_unless_given,
        watch_conditions,
        decisions.prepare_races,
        declare_catches,
    ):
        if len(translation.report.findings.faults) > faults_before:
            return False
        step(translation)
    return True


def _specification(translation: Translation, process: Element) -> Specification:
    top = translation.top
    concurrency = {scope: find_concurrency(scope) for scope in scopes_of(top)}
    for scope, found in concurrency.items():
        add_copies(scope, found.twice)
    data = Decompositions(translation)
    nets = {
        scope.id: NetBuilder(scope, concurrency.get(scope), data).build()
        for scope in scopes_of(top)
    }
    tag = camunda.attribute(process, "versionTag") or camunda.setting(
        process, "versionTag", "value"
    )
    version = _VERSION.fullmatch(tag)
    name = top.name or name_of(translation.document.root)
    return Specification(
        uri=top.id,
        version=version[1] if version else "0.1",
        name=name,
        title=name,
        documentation=documentation_of(process),
        schema=translation.variables.schema(),
        schema_line=top.line,
        root=nets[top.id],
        nets=nets | data.nets,
        gateways=data.gateways,
        warnings=translation.report.take_notes(),
    )
