"""The built-in codelets that need nothing but their work item: waits and queries."""

import random
from collections.abc import Mapping

from marina.core.automation.codelets import LONGEST_SECONDS, Settings, codelet_name
from marina.core.documents import local_name, parse
from marina.core.expressions import evaluate
from marina.core.items import Item
from marina.core.model import Gateway, Query
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext

WAITS = frozenset({"", "Wait", "RandomWait"})
QUERIES = frozenset({"XQuery", "XQueryEvaluator"})
_UNITS = {"S": 1, "M": 60, "H": 3600}


def planned_wait(gateway: Gateway, number: int, item: Item) -> tuple[int, str]:
    """Returns the milliseconds to wait from the item's start, and the output document."""
    codelet = codelet_name(gateway)
    if not codelet:
        return 0, ""
    settings = Settings(gateway, item.data)
    if codelet == "Wait":
        wait = round(1000 * settings.number("seconds", None, 0, LONGEST_SECONDS))
    else:
        unit = _UNITS.get(settings.text("interval", "S").upper(), 1)
        most = settings.number("max", None, 0, LONGEST_SECONDS // unit)
        # The same draw after a restart.
        draw = random.Random(f"{number}{item.id}{item.started_at}")
        wait = 1000 * unit * draw.randint(0, int(most))
    told = f"<waitTime>{wait}</waitTime>" if "waitTime" in gateway.outputs else ""
    return wait, f"<{gateway.id}>{told}</{gateway.id}>"


def query_output(attributes: Mapping[str, str], inputs: str, context: StepContext) -> str:
    """Runs the setting `query` on the input document, and returns the output document."""
    document = parse(inputs)
    text = document.findtext("query") or attributes.get("query")
    if not text:
        raise Refusal(Cause.INVALID, "It needs an input parameter or extended attribute query.")
    root = local_name(document)
    return f"<{root}><result>{evaluate(Query(text), root, inputs, context)}</result></{root}>"
