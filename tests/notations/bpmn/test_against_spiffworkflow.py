"""Random processes with conditions enable the same tasks here as in SpiffWorkflow."""

from itertools import count
from random import Random

import pytest
from SpiffWorkflow.bpmn import BpmnWorkflow
from SpiffWorkflow.bpmn.parser import BpmnParser
from SpiffWorkflow.util.task import TaskState

from testbed.bpmn import Run, definitions, element, flow, load, process

VARIABLES = ("a", "b", "c")


class RandomProcess:
    """Nested blocks. Some branches end early, and some forks merge without waiting."""

    def __init__(self, random):
        self.random, self.numbers = random, count()
        self.parts = []

    def node(self, tag, content="", **attributes):
        name = f"{tag}{next(self.numbers)}"
        self.parts.append(element(tag, name, content, **attributes))
        return name

    def link(self, source, target, condition=None, id=None):
        self.parts.append(flow(source, target, condition, id or f"flow{next(self.numbers)}"))

    def condition(self):
        random = self.random
        sign = random.choice(["<", ">", "==", "!=", ">="])
        test = f"{random.choice(VARIABLES)} {sign} {random.randint(0, 3)}"
        more = random.random() < 0.3
        return f"{test} {random.choice(['and', 'or'])} ({self.condition()})" if more else test

    def whole(self, depth):
        outer, self.parts = self.parts, []
        first, last = self.block(depth, alone=True)
        self.link(self.node("startEvent"), first)
        self.link(last, self.node("endEvent"))
        content, self.parts = "".join(self.parts), outer
        return content

    def block(self, depth, alone):
        """Returns its first and last node. Nothing that synchronises follows it if `alone`."""
        kinds = ["sequence", "exclusive", "parallel", "inclusive", "loop", "subprocess", "side"]
        kind = self.random.choice(kinds + ["merge"] * alone) if depth else "task"
        if kind == "task":
            return (self.node("userTask"),) * 2
        if kind == "subprocess":
            return (self.node("subProcess", self.whole(depth - 1)),) * 2
        if kind == "sequence":
            (first, left), (right, last) = (
                self.block(depth - 1, False),
                self.block(depth - 1, alone),
            )
            self.link(left, right)
            return first, last
        if kind == "loop":
            merge, (first, last) = self.node("exclusiveGateway"), self.block(depth - 1, False)
            default = f"flow{next(self.numbers)}"
            decide, after = self.node("userTask"), self.node("userTask")
            choice = self.node("exclusiveGateway", default=default)
            for source, target in (merge, first), (last, decide), (decide, choice):
                self.link(source, target)
            self.link(choice, merge, f"again_{decide} == True")
            self.link(choice, after, id=default)
            return merge, after
        if kind == "side":
            fork, side = self.node("parallelGateway"), self.node("userTask")
            first, last = self.block(depth - 1, alone)
            self.link(fork, first)
            self.link(fork, side)
            self.link(side, self.node("endEvent"))
            return fork, last
        return self.branches(kind, depth)

    def branches(self, kind, depth):
        default, conditional = f"flow{next(self.numbers)}", kind in ("exclusive", "inclusive")
        tag = "parallelGateway" if kind == "merge" else f"{kind}Gateway"
        split = self.node(tag, **{"default": default} if conditional else {})
        join = self.node("exclusiveGateway" if kind == "merge" else tag)
        for number in range(self.random.randint(2, 3)):
            first, last = self.block(depth - 1, False)
            condition = self.condition() if conditional and number else None
            self.link(split, first, condition, None if number else default)
            self.link(last, join)
        if kind != "merge":
            return split, join
        self.link(join, after := self.node("userTask"))
        return split, after


def ready(workflow):
    workflow.do_engine_steps()
    return workflow.get_tasks(state=TaskState.READY)


def compare(seed):
    random = Random(seed)
    document = definitions(process(RandomProcess(random).whole(random.randint(1, 3))))
    parser = BpmnParser()
    parser.add_bpmn_str(document.encode())
    theirs = BpmnWorkflow(parser.get_spec("P"), parser.get_subprocess_specs("P"))
    data = {name: random.randint(0, 3) for name in VARIABLES}
    theirs.get_next_task(state=TaskState.READY).data.update(data)
    (spec,) = load(document)
    ours = Run(spec, **{name: data[name] for name in data if name in spec.root.inputs})
    while waiting := ready(theirs):
        assert ours.enabled == sorted(task.task_spec.name for task in waiting)
        task = random.choice(sorted(waiting, key=lambda task: task.task_spec.name))
        name = task.task_spec.name
        outputs = spec.gateways[name].outputs
        given = {one: random.random() < 0.4 for one in outputs if one == f"again_{name}"}
        task.data.update(given)
        task.run()
        ours.do(name, **given)
    assert theirs.is_completed()
    assert ours.ended


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_the_same_tasks_are_enabled_after_every_step(first):
    for seed in range(first, first + 25):
        compare(seed)
