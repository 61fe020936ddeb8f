"""Lays out texts, lists and mappings as YAML in the way that people write it."""

from typing import Any

import yaml

Fields = dict[str, Any]

_TAG = "tag:yaml.org,2002:"
_WIDTH = 100
_SPACED = ("types", "input", "output", "variables", "tasks", "subnets")


class Block(dict[str, Any]):
    """A mapping that gets a line for each key, however short it is."""


class _Dumper(yaml.SafeDumper):
    """The notation reads every scalar as text, so `1.0` and `no` need no quotes."""

    def resolve(self, kind: type[yaml.Node], value: Any, implicit: Any) -> str:
        return _TAG + {yaml.ScalarNode: "str", yaml.SequenceNode: "seq"}.get(kind, "map")

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def choose_scalar_style(self) -> str:
        event = self.event
        assert isinstance(event, yaml.ScalarEvent)
        if event.value == "" and not self.flow_level and not self.simple_key_context:
            return ""
        style: str = super().choose_scalar_style()
        return '"' if style == "'" and ("'" in event.value or "\n" in event.value) else style


def emit(model: Fields) -> str:
    """With an empty line before each section."""
    parts = []
    for key, value in model.items():
        node = _node(Block({key: value}), 0)
        parts.append("\n" * (key in _SPACED and not isinstance(value, list | str)))
        parts.append(yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=2**30))
    return "".join(parts).replace("\n...\n", "\n")


def _node(value: Any, indent: int) -> yaml.Node:
    if isinstance(value, str):
        return yaml.ScalarNode(_TAG + "str", value, style="|" if "\n" in value else None)
    flow = indent + _width(value) <= _WIDTH
    if isinstance(value, list):
        return yaml.SequenceNode(
            _TAG + "seq", [_node(v, indent + 2) for v in value], flow_style=flow
        )
    depth = indent + 2
    pairs = [
        (_node(key, 0), _node(one, depth if isinstance(one, Block) else depth + len(key)))
        for key, one in value.items()
    ]
    return yaml.MappingNode(_TAG + "map", pairs, flow_style=flow)


def _width(value: Any) -> int:
    """On one line. What must not be on one line is too wide."""
    if isinstance(value, str):
        return _WIDTH if "\n" in value or "{" in value else len(value) + 2
    if isinstance(value, list):
        return sum(map(_width, value))
    return _WIDTH + 1 if isinstance(value, Block) else sum(map(_width, [*value, *value.values()]))


def one_or_list(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 and values[0] else values


def entries(named: Fields) -> Any:
    """A list of names, in which a few may have a value, or else a mapping."""
    if sum(value == "" for value in named.values()) == 0:
        return Block(named)
    return [name if value == "" else {name: value} for name, value in named.items()]


def filled(**fields: Any) -> Fields:
    """Without the empty ones. A key may end in an underscore, to avoid Python's keywords."""
    return {
        key.rstrip("_"): "true" if value is True else value
        for key, value in fields.items()
        if value
    }
