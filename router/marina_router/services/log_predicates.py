"""Fills in the texts that a model wants in its log, such as `Started ${item:id} at ${now}`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from marina.core.documents import parse
from marina.core.items import Item
from marina.core.model import Decomposition, Specification, Variable
from marina.core.refusals import Refusal

Terms = Mapping[str, object]

_TERM = re.compile(r"\$\{([^}]*)\}")


class Sent(NamedTuple):
    name: str
    value: str
    descriptor: str = "Predicate"
    type: str = "string"


def sent_items(text: str, name: str) -> list[Sent]:
    """Parse the log data that a service sent.

    A service sends YAWL's `<logdataitem>` elements, or else one text, which gets `name`.
    """
    if text.lstrip().startswith("<logdataitem"):
        with suppress(Refusal):
            parts = ("name", "value", "descriptor", "datatype")
            items = parse(text).iter("logdataitem")
            return [Sent(*(item.findtext(part, "") for part in parts)) for item in items]
    return [Sent(name, text)] if text else []


def fill_in(predicate: str, at: int, terms: Terms) -> str:
    """Fill in the terms of a log predicate. As in YAWL, one without a value becomes `n/a`."""
    now = _in_words(at)
    known = {**terms, "now": now, "date": now[:10], "time": now[11:]}
    return _TERM.sub(lambda term: str(known.get(term[1]) or "n/a"), predicate)


def of_item(spec: Specification, number: int, item: Item, at: int) -> Terms:
    task = spec.task(item.net, item.task)
    gateway = spec.gateways[task.decomposition]
    timer = "Active" if at < item.timer_expiry else "Expired" if item.timer_expiry else "Dormant"
    return {
        "item:id": f"{number}{item.id}",
        "item:status": item.status,
        "item:codelet": gateway.codelet,
        "item:customform": task.custom_form,
        "item:handlingservice:name": item.started_by,
        "item:handlingservice:uri": gateway.service,
        "item:enabledtime": _in_words(item.enabled_at),
        "item:firedtime": _in_words(item.fired_at),
        "item:startedtime": _in_words(item.started_at),
        "item:timer:status": timer if task.timer else "Nil",
        "item:timer:expiry": _in_words(item.timer_expiry) or "Nil",
        "task:id": task.id,
        "task:name": task.name,
        "task:doco": task.documentation,
        "task:decomposition:name": gateway.id,
        "spec:name": spec.uri,
        "spec:version": spec.version,
        "spec:key": spec.identifier,
        **_attributes("item", gateway.attributes),
    }


def of_net(spec: Specification, net: Decomposition) -> Terms:
    return {
        "decomp:name": net.id,
        "decomp:spec:name": spec.name,
        "decomp:inputs": ", ".join(net.inputs),
        "decomp:outputs": ", ".join(net.outputs),
        **_attributes("decomp", net.attributes),
    }


def of_parameter(owner: str, variable: Variable, is_input: bool) -> Terms:
    return {
        "parameter:name": variable.name,
        "parameter:datatype": variable.type,
        "parameter:namespace": variable.namespace,
        "parameter:doco": variable.documentation,
        "parameter:usage": "inputParam" if is_input else "outputParam",
        "parameter:ordering": str(variable.index),
        "parameter:decomposition": owner,
        "parameter:initialvalue": variable.initial_value,
        "parameter:defaultvalue": variable.default_value,
        **_attributes("parameter", variable.attributes),
    }


def _attributes(kind: str, attributes: dict[str, str]) -> Terms:
    return {f"{kind}:attribute:{name}": value for name, value in attributes.items()}


def _in_words(at: int) -> str:
    if not at:
        return ""
    return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%d %H:%M:%S}.{at % 1000:03}"
