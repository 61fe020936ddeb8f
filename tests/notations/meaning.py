"""All that a run or a form can tell about a specification, as plain data to compare."""

import re
from dataclasses import fields, is_dataclass

from marina.core.datatypes import json_schema
from marina.core.documents import parse
from marina.core.model import Gate, Query


def meaning(spec):
    """Spacing in queries and the names of start and end do not count."""
    named = (spec.uri, spec.version, spec.identifier, spec.name, spec.documentation)
    return named, spec.root.id, {net.id: _net(spec, net) for net in spec.nets.values()}


def _plain(value, skip=("line", "xml")):
    if isinstance(value, Query):
        text = re.sub(r"\$\w+", "$", "".join(value.text.split()))
        return re.sub(r"/text\(\)(?==')", "", text)
    if is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in fields(value) if f.name not in skip}
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    return [_plain(one) for one in value] if isinstance(value, tuple | list) else value


def _value(fragment):
    top = parse(f"<v>{fragment or ''}</v>")
    return [(e.tag, e.items(), (e.text or "").strip() if len(e) else e.text) for e in top.iter()]


def _variables(spec, variables, initial=True):
    return [
        _plain(v, ("line", "index", "namespace", "initial_value", "default_value"))
        | {"initial": initial and _value(v.initial_value), "default": _value(v.default_value)}
        for v in variables.values()
    ], _untitled(json_schema(spec, variables))


def _untitled(schema):
    """With references written out a few levels deep, as unnamed types may have got a name."""
    definitions = schema.get("$defs", {})

    def walk(part, depth):
        if isinstance(part, list):
            return [walk(one, depth) for one in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part and depth < 6:
            rest = {key: one for key, one in part.items() if key != "$ref"}
            return walk(definitions[part["$ref"].rpartition("/")[2]] | rest, depth + 1)
        return {k: walk(one, depth) for k, one in part.items() if k not in ("$defs", "title")}

    return walk(schema, 0)


def _net(spec, net):
    def name(element):
        if (condition := net.conditions.get(element)) and condition.implicit:
            return f"{condition.producers} {condition.consumers}"
        return {net.start: "(start)", net.end: "(end)"}.get(element, element)

    return {
        "variables": _variables(spec, net.variables),
        "inputs": list(net.inputs),
        "outputs": _variables(spec, net.outputs, initial=False),
        "attributes": net.attributes,
        "conditions": {name(c.id): c.consumers for c in net.conditions.values()},
        "tasks": {task.id: _task(spec, task, name) for task in net.tasks.values()},
    }


def _task(spec, task, name):
    chooses = len(task.flows) > 1 and task.split is not Gate.AND
    found = {
        "name": (task.name or task.id, task.documentation),
        "join": (len(task.inputs) > 1 and task.join, [name(one) for one in task.inputs]),
        "split": chooses and task.split,
        "flows": [
            (name(f.target), chooses and (_plain(f.predicate), f.default)) for f in task.flows
        ],
        "cancels": {name(one) for one in (*task.cancels_tasks, *task.cancels_conditions)},
        "in": {m.target: _plain(m.query) for m in task.input_mappings},
        "out": {m.target: _plain(m.query) for m in task.output_mappings},
        "rest": _plain((task.decomposition, task.instances, task.timer, task.custom_form)),
        "people": task.decomposition and _plain(task.resourcing),
        "ports": [
            ([name(one) for one in port.elements], port.value)
            for one in (task.configuration, task.default_configuration)
            for port in ((*one.join, *one.split) if one else ())
        ],
    }
    if gateway := spec.gateways.get(task.decomposition):
        form = sorted((gateway.inputs | gateway.outputs).values(), key=lambda one: one.index)
        found["form"] = [variable.name for variable in form]
        found["gateway"] = _plain(gateway, ("line", "name", "inputs", "outputs"))
        found["inputs"] = _variables(spec, dict(sorted(gateway.inputs.items())))
        found["outputs"] = _variables(spec, gateway.outputs)
    return found
