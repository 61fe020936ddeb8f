"""Runs a batch of calls, in the main thread of a worker process."""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from time import monotonic
from typing import NoReturn

from marina.core.refusals import Cause, Refusal
from marina.runtime import tracing
from marina.schemas.errors import BusinessError
from marina_engine.automation.calls import CallResult, Codelet, CodeletCall
from marina_engine.automation.library import find_codelet

_NICENESS = 10
_BATCH_SECONDS = 0.1  # then the rest goes back, for other workers and other tenants
_GRACE_SECONDS = 5


class _TimedOut(BaseException):
    """Stops a codelet at its timeout. It is no `Exception`, so a codelet does not swallow it."""


def _time_out(*_: object) -> NoReturn:
    raise _TimedOut


def run_batch(calls: list[CodeletCall]) -> list[CallResult]:
    if any(call.traceparent for call in calls):
        tracing.start("marina-codelets", for_user_code=True)
    os.nice(max(0, _NICENESS - os.nice(0)))
    signal.signal(signal.SIGALRM, _time_out)
    # Native code hears no signal, so in the end the process goes.
    longest = max(call.timeout for call in calls) + _BATCH_SECONDS + _GRACE_SECONDS
    faulthandler.dump_traceback_later(longest, exit=True, file=sys.__stderr__ or 2)
    results, until = [], monotonic() + _BATCH_SECONDS
    try:
        for call in calls:
            results.append(_run_timed(call))
            if monotonic() > until:
                break
    finally:
        faulthandler.cancel_dump_traceback_later()
    return results


def _run_timed(call: CodeletCall) -> CallResult:
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, call.timeout)
            return run_call(call)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _TimedOut:
        return CallResult(
            failure=f"It did not end within {call.timeout:g} s.", seconds=call.timeout
        )


def run_call(call: CodeletCall, find: Callable[[str], Codelet] = find_codelet) -> CallResult:
    if not (call.traceparent and tracing.tracer):
        return _result_of(call, find)
    case = call.item.partition(":")[0].partition(".")[0]
    about: tracing.Attributes = {"marina.tenant": call.tenant, "marina.case": case}
    about |= {"marina.item": call.item, "marina.attempt": call.attempt}
    with tracing.span(f"codelet {call.codelet}", about, call.traceparent, "CONSUMER"):
        if (result := _result_of(call, find)).failure:
            tracing.fail("failed")
        return result


def _result_of(call: CodeletCall, find: Callable[[str], Codelet]) -> CallResult:
    started = monotonic()
    try:
        codelet = find(call.codelet)
        started = monotonic()
        result = CallResult(call.document(codelet(call)))
    except BusinessError as thrown:
        result = CallResult(thrown.message, error=thrown.name)
    except Refusal as refusal:
        result = CallResult(failure=refusal.message, final=refusal.cause is not Cause.UNAVAILABLE)
    except (Exception, SystemExit) as error:
        result = CallResult(failure=f"{type(error).__name__}: {error}")
    result.seconds = monotonic() - started
    return result
