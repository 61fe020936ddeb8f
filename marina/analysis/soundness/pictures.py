"""Draws a finding on its net: the run's steps by number, and where that leaves the tokens."""

from marina.analysis.drawing import Overlay, State, draw_net
from marina.analysis.soundness.reports import Finding
from marina.core.model import Specification


def draw_finding(spec: Specification, finding: Finding) -> str:
    steps: dict[str, list[int]] = {}
    states = {}
    for number, step in enumerate(finding.run, 1):
        if step.net == finding.net and step.action != "finish":
            steps.setdefault(step.task, []).append(number)
            states[step.task] = State.DONE
    states |= dict.fromkeys(finding.busy, State.BUSY) | dict.fromkeys(finding.tasks, State.FAILED)
    return draw_net(spec, finding.net, Overlay(tokens=finding.tokens, states=states, steps=steps))
