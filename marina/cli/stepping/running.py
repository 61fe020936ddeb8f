"""`marina run`: reads the file, steps through its case and prints the outcome."""

import sys
from dataclasses import dataclass
from functools import partial

from marina.cli import output
from marina.cli.case_data.arguments import given_data
from marina.cli.case_data.display import print_data
from marina.cli.stepping import interactive
from marina.cli.stepping.steps import StepInterpreter
from marina.core.automation.codelets import RECEIVE, THROW
from marina.core.calendars import Calendar
from marina.core.model import Gateway, Specification
from marina.core.notations.files import read_model
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_case import LocalCase
from marina.core.spreadsheets import decode
from marina.core.step_context import StepContext
from marina.core.views import CaseState
from marina.runtime.background import now_ms
from marina.runtime.sandbox import blocking_offload


@dataclass(frozen=True)
class RunOptions:
    specification: str
    pairs: list[str]
    data: str
    script: bytes | None
    auto: bool
    seed: int
    as_json: bool
    calendar: Calendar


class _KernelCodelets:
    """Lets the kernel run the codelets that it has rules for. The user does all others."""

    cores = 1

    def runs(self, gateway: Gateway) -> bool:
        return gateway.codelet in (RECEIVE, THROW)

    def seconds(self, spec: Specification, net: str) -> dict[str, float]:
        return {}


def run_file(document: bytes, options: RunOptions) -> None:
    spec = _chosen(read_model(document).specifications, options.specification)
    for warning in spec.warnings:
        output.tell(f"Warning: {warning}")
    typing = sys.stdin.isatty() and options.script is None and not (options.auto or options.as_json)
    now = now_ms()
    with blocking_offload() as offload:
        case = LocalCase(spec, StepContext(now, offload, automation=_KernelCodelets()))
        case.context.calendar = options.calendar
        ask = partial(interactive.ask, spec) if typing else None
        steps = StepInterpreter(case, options.seed, options.as_json, ask)
        steps.say(f"{spec.name or spec.uri}, version {spec.version}")
        given = given_data(spec, spec.root.inputs, options.pairs, options.data)
        missing = {name: one for name, one in spec.root.inputs.items() if name not in given}
        fill = ask or (steps.sample_data if options.auto else None)
        case.launch((fill(missing, {}) if fill else {}) | given)
        steps.print_new_events()
        if typing:
            interactive.run_interactively(steps)
        elif options.script is not None or not options.auto:
            _follow(steps, sys.stdin.buffer.read() if options.script is None else options.script)
        if options.auto:
            steps.go_to_end()
        _conclude(case, options.as_json)


def _chosen(specs: list[Specification], uri: str) -> Specification:
    fitting = [spec for spec in specs if uri in ("", spec.uri)]
    if len(fitting) != 1:
        held = ", ".join(spec.uri for spec in specs)
        raise Refusal(Cause.INVALID, f"Name one with --specification. The file holds: {held}.")
    return fitting[0]


def _follow(steps: StepInterpreter, script: bytes) -> None:
    for number, line in enumerate(decode(script).splitlines(), 1):
        if line.strip() == "quit":
            return
        try:
            steps.take(line)
        except Refusal as refusal:
            raise Refusal(refusal.cause, f"Line {number}: {refusal}") from None


def _conclude(case: LocalCase, as_json: bool) -> None:
    state, work = case.view.state, [item.task for item in case.work()]
    if as_json:
        course = {"state": state.value, "done": case.done, "work": work}
        output.print_json(course | {"data": case.data(), "output": case.output()})
    elif state is CaseState.COMPLETED:
        output.report({}, "The case is completed.", False)
        print_data("Output", case.output())
    if state is not CaseState.COMPLETED:
        rest = f" Still to do: {', '.join(work)}." if work else ""
        raise Refusal(Cause.CONFLICT, f"The case is {state.value}.{rest}")
