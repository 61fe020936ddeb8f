"""Plays a finding's run on the kernel itself."""

from collections import deque
from copy import deepcopy

from marina.core import commands
from marina.core.items import Status
from marina.core.kernel.case import above
from testbed.models import load
from tests.kernel.driver import Driver


class RunIsOver(Exception):
    """The run ends in the midst of what the kernel does by itself."""


class Replay:
    def __init__(self, spec, finding):
        self.steps = deque(finding.run)
        self.spec = _with_delays_as_subnets(spec)
        self.driver = Driver(self.spec, reload=False, chooser=self)
        self.current = None
        self.marking = None  # the tokens and busy tasks of each running net, by its composite tasks
        try:
            self.driver.do(commands.Launch(None))
            while self.steps:
                step = self.steps.popleft()
                if not self._ends_a_subnet(step):
                    self._do(step)
            self._look()
        except RunIsOver:
            pass

    def _within(self, path):
        runs = self.driver.case.runs
        return (*self._within(above(path)), runs[path].task) if path else ()

    def _look(self):
        runs = self.driver.case.runs.items()
        self.marking = {self._within(p): (dict(r.tokens), tuple(sorted(r.busy))) for p, r in runs}

    def _do(self, step):
        self.current = step
        place = (*step.within, step.task)
        delay = self.spec.task(step.net, step.task).decomposition == "Delay"
        wanted = Status.ENABLED if step.action == "start" or delay else Status.EXECUTING
        works = self.driver.case.works.values()
        [item] = [
            item
            for item in (work.item for work in works)
            if item.status is wanted
            and (*self._within(self.driver.case.run_of(item).path), item.task)
            == ((*place, "Wait") if delay else place)
        ]
        if step.action == "start":
            self.driver.do(commands.StartItem(item.id))
        else:
            self.driver.do(commands.CompleteItem(item.id, "<data/>", start=delay))

    def _next(self):
        if not self.steps:
            self._look()
            raise RunIsOver
        return self.steps.popleft()

    def silent(self, enabled):
        while self.steps and self._ends_a_subnet(self.steps[0]):
            self.steps.popleft()
        self.current = step = self._next()
        places = [(self._within(path), task.id) for path, task in enabled]
        return places.index((step.within, step.task))

    def join(self, path, task, options):
        return self.current.takes

    def split(self, path, task):
        while (self.current.within, self.current.task) != (self._within(path), task.id):
            self.current = self._next()  # a composite task ends with its subnet
        return self.current.gives

    def instances(self, path, task):
        return 1, 1

    def _ends_a_subnet(self, step):
        called = self.spec.task(step.net, step.task).decomposition
        return step.action == "finish" and called != "Delay" and called in self.spec.nets


def _with_delays_as_subnets(spec):
    """With a chooser no timer runs. A subnet with one work item waits just as a delay does."""
    spec, delay = deepcopy(spec), load("start > Wait > end")
    delay.root.id = delay.root.tasks["Wait"].net = "Delay"
    for net in spec.nets.values():
        for task in net.tasks.values():
            if task.timer and not task.decomposition:
                task.timer, task.decomposition = None, "Delay"
    spec.nets["Delay"] = delay.root
    spec.gateways |= delay.gateways
    return spec


def assert_replays(spec, finding):
    replay = Replay(spec, finding)
    assert not replay.steps
    if finding.kind == "work-left":
        assert replay.driver.case.state == "completed" or finding.run[-1].within
        assert spec.nets[finding.net].end in finding.run[-1].gives
        assert len(finding.tokens) > 1 or finding.busy
        return
    assert (finding.tokens, finding.busy) in replay.marking.values()
    if finding.kind == "deadlock" and finding.net == spec.root.id:
        assert replay.driver.case.state == "deadlocked"
