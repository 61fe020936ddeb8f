"""Finds who gives each variable that the file uses without saying where it comes from."""

from collections import defaultdict
from dataclasses import replace

from marina.core.graphs import reachable
from marina.core.model import Gate
from marina.core.notations.bpmn.concurrency import find_concurrency
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.expressions import path_query
from marina.core.notations.bpmn.graph import Field, Kind, Node, add_after, nodes_of, scopes_of
from marina.core.refusals import Cause, Refusal

_MOST_STEPS = 500_000
_MOST_SHOWN = 50


def place_fields(translation: Translation) -> None:
    """A condition's variable goes on the tasks just before it. Any other is given at launch."""
    variables, nodes = translation.variables, list(nodes_of(translation.top))
    given = {name for node in nodes if not node.corrects for name in (*node.fields, *node.assigns)}
    given |= {node.each.results for node in nodes if node.each}
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        for name in sorted(node.needs - given - variables.reserved):
            if not variables[name].private and not variables[name].at_launch:
                readers[name].append(node)
    steps = 0
    for name, needing in readers.items():
        steps += _place(translation, name, needing)
        if steps > _MOST_STEPS:
            raise Refusal(Cause.LIMIT, "The process has too many variables. Split it.")
    computed = {name for node in nodes for name in node.assigns}
    for name, datum in variables.items():
        if name in computed:
            datum.options = []
        elif datum.options or (datum.hints and datum.exhaustive == set(datum.hints)):
            datum.options = list(filter(None, dict.fromkeys((*datum.options, *datum.hints))))
    _show_what_is_known(translation, nodes)
    _let_workers_write(translation, nodes)


def _place(translation: Translation, name: str, readers: list[Node]) -> int:
    choices = [node for node in readers if node.split is not Gate.AND or node.watches]
    datum = translation.variables[name]
    datum.at_launch = not choices
    found = [(node, False) for node in choices]  # with whether a join lies between
    for watcher in (node for node in choices if node.watches):
        found += [(n, True) for n in watcher.scope.nodes if n.tag and n.kind is Kind.WORKER]
    seen = set(found)
    for node, joined in found:  # grows as it is read
        gives = node.kind in (Kind.PERSON, Kind.WORKER) and node.tag and not node.has_twin
        if gives:
            _add_field(translation, node, name, joined)
            continue
        if node.takes_data and node.scope.executable:
            continue
        datum.at_launch |= node is translation.top.start
        joined |= node.join is not Gate.XOR and len(node.incoming) > 1
        for earlier in ((one, joined) for one in _just_before(node)):
            if earlier not in seen:
                seen.add(earlier)
                found.append(earlier)
    return len(found)


def _just_before(node: Node) -> list[Node]:
    if node.host:
        return [arrow.source for arrow in node.host.incoming]
    earlier = [arrow.source for arrow in node.incoming]
    if node is node.scope.start:
        earlier += [arrow.source for caller in node.scope.callers for arrow in caller.incoming]
    if node.body:
        return [last for last in node.body.nodes if not last.outgoing]
    return earlier


def _add_field(translation: Translation, node: Node, name: str, shared: bool) -> None:
    if name not in node.fields:
        how = "may give" if shared else "gives"
        translation.report.note(node, f'{how} "{name}", which a condition needs and nothing sets')
    if shared:
        node.fields.setdefault(name, Field(shared=True, prefilled=False))
    else:
        node.fields[name] = Field(
            required=node.kind is Kind.PERSON and not translation.variables[name].nullable
        )


def _show_what_is_known(translation: Translation, nodes: list[Node]) -> None:
    """Workers see all variables, and so do people without a form. A message may set any."""
    variables = translation.variables
    public = [n for n, one in variables.items() if not one.private and n not in variables.reserved]
    for node in nodes:
        if node.kind is Kind.WORKER:
            node.shows = list(public)
        elif node.takes_data:
            node.fields = {n: Field(shared=True, prefilled=False) for n in public if n != "key"}
        elif node.kind is Kind.PERSON and not node.shows and not node.corrects:
            node.shows = public[:_MOST_SHOWN] if len(public) <= _MOST_SHOWN else []
    for node in nodes:
        if node.shows_too:
            for inner in nodes_of(node.body) if node.body else [node]:
                if inner.kind in (Kind.PERSON, Kind.WORKER):
                    inner.shows = [*node.shows_too, *inner.shows]
    for node in nodes:
        node.shows = [n for n in node.shows if n not in node.fields or node.fields[n].prefilled]


def _let_workers_write(translation: Translation, nodes: list[Node]) -> None:
    """A worker may give any variable, unless writing all back could undo a parallel task's work."""
    workers = [node for node in nodes if node.kind is Kind.WORKER]
    if not workers or not translation.variables:
        return
    crowded = (n for scope in scopes_of(translation.top) for n in find_concurrency(scope).beside)
    parallel = set(reachable(crowded, lambda node: node.body.nodes if node.body else ()))
    for node in workers:
        if node not in parallel:
            names = (n for n in node.shows if n not in node.settings and n not in node.fields)
            node.fields |= {n: Field() for n in names if not translation.variables[n].private}


def keep_unless_given(translation: Translation) -> None:
    """An output mapping always overwrites, so what a task may leave out takes a detour."""
    variables = translation.variables
    for node in nodes_of(translation.top):
        if shared := {name: field for name, field in node.fields.items() if field.shared}:
            step = add_after(node, "merge", Kind.ASSIGN)
            for name, field in shared.items():
                field.into = variables.add_private(f"{name} given")
                variables[field.into] = replace(variables[name], index=len(variables), private=True)
                new, old = (f"{path_query((one,))}/node()" for one in (field.into, name))
                step.assigns[name] = f"if (exists({new})) then {new} else {old}"
                step.needs |= {name, field.into}
