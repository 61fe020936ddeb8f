"""Interface X's updates of data.

YAWL stores any value, and its worklet service never reads the reply. So a value that does not fit
must neither take the others with it nor be known to the caller alone.
"""

import re
from collections.abc import Callable

from marina.core.commands import AnyCommand, RaiseIncident, Together
from marina.core.documents import join_values, split_values
from marina.core.refusals import Cause, Refusal
from marina.core.views import Reply
from marina.runtime.retry import ignoring_refusals
from marina_router.yawl.calls import Call

_STEP_OF_PATH = re.compile(r"[/\[]")


async def correct(call: Call, number: int, update: Callable[[str], AnyCommand]) -> str:
    """Store the values of the field `data` that fit. Any other gives a failure and an incident."""
    data = call.form["data"]
    try:
        await call.run(number, update(data), Reply)
        return "true"
    except Refusal as error:
        if error.cause not in (Cause.INVALID, Cause.LIMIT):
            raise
        refusal = error

    def incident(outcome: str) -> RaiseIncident:
        what = f"{call.actor.name} called {call.form['action']}"
        return RaiseIncident(call.form["action"], f"{what}. {refusal.message} {outcome}")

    kept = ""
    with ignoring_refusals():
        root, given = split_values(data)
        wrong = {_STEP_OF_PATH.split(fault.field)[0] for fault in refusal.faults}
        if rest := {name: value for name, value in given.items() if name not in wrong}:
            outcome = "The other values were stored."
            steps = [update(join_values(root, rest)), incident(outcome)]
            await call.run(number, Together(steps), Reply)
            kept = outcome
    if not kept:
        with ignoring_refusals():
            await call.run(number, incident("Nothing was stored."), Reply)
    raise Refusal(refusal.cause, f"{refusal.message} {kept or 'Nothing was stored.'}")
