"""The JSON Schema of the notation, with which editors complete and check a model."""

from typing import Any

from marina.core.notations.text import keys
from marina.core.notations.text.types import PLAIN_TYPES

Schema = dict[str, Any]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _either(*forms: str | Schema) -> Schema:
    return {"anyOf": [_ref(form) if isinstance(form, str) else form for form in forms]}


def _list_of(form: Schema) -> Schema:
    return {"type": "array", "items": form}


def _named(form: Schema) -> Schema:
    return {"type": "object", "additionalProperties": form}


def _object(table: dict[str, keys.Key]) -> Schema:
    properties = {
        name: {"description": key.help}
        | ({"allOf": [_ref(key.form)]} if isinstance(key.form, str) else {"enum": list(key.form)})
        for name, key in table.items()
    }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _entries(form: Schema) -> Schema:
    return _either("text", _named(form), _list_of(_either("text", _named(form))))


def model_schema() -> Schema:
    nothing = {"type": "null"}
    definitions = {
        # An editor takes `1.0` for a number and `no` for a boolean, where Marina reads text.
        "text": {"type": ["string", "number", "boolean", "null"]},
        "flag": _either({"type": "boolean"}, {"enum": ["yes", "no", "on", "off"]}),
        "anything": {},
        "names": _either("text", _list_of(_ref("text"))),
        "texts": _named(_ref("text")),
        "expression": _either("text", _object(keys.SOURCE)),
        "next": _either("names", _named(_ref("expression"))),
        "selector": _entries(_either("texts", nothing)),
        "type": _either({"enum": list(PLAIN_TYPES)}, "names", "types"),
        "types": _named(_ref("type")),
        "variables": _entries(
            _either({"enum": list(PLAIN_TYPES)}, "names", _object(keys.VARIABLE))
        ),
        "parameters": _entries(_either("text", _object(keys.PARAMETER))),
        "log": _object(keys.LOG),
        "instances": _object(keys.INSTANCES),
        "configuration": _either("flag", _object(keys.CONFIGURATION)),
        "decomposition": _either("text", _object(keys.DECOMPOSITION)),
        "tasks": _named(_either(_object(keys.CONDITION | keys.TASK), nothing)),
        "subnets": _named(_object(keys.SUBNET) | {"required": ["tasks"]}),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Marina model",
        **_object(keys.MODEL),
        "required": ["model", "tasks"],
        "definitions": definitions,
    }
