"""Which tasks an adopted case may have done."""

import random

import pytest

from marina.core import commands
from marina.core.items import Status
from marina.core.kernel.earlier_work import possibly_done
from testbed.models import load, net, task
from testbed.random_nets import random_model, random_output
from tests.kernel.driver import Driver


def guessed(case):
    view, adopted = case.view(), Driver(case.spec)
    adopted.do(commands.Adopt(view.nets, view.items))
    return possibly_done(case.spec, adopted.case, view.nets)


@pytest.mark.parametrize("seed", range(40))
def test_no_task_that_was_done_is_missed(seed):
    chance, spec = random.Random(seed), load(random_model(seed, size=14))
    case, done = Driver(spec, reload=False).launch(), set()
    while items := [i for i in case.items() if i.status not in (Status.PARENT, Status.COMPLETE)]:
        assert done <= guessed(case)
        item = chance.choice(items)
        if item.status is Status.EXECUTING:
            output = random_output(spec, spec.task(item.net, item.task), chance)
            case.do(commands.CompleteItem(item.id, output))
            done.add(item.task)
        else:
            case.do(commands.StartItem(item.id))


def test_tasks_that_are_still_to_come_are_not_suspected():
    flows = "start > A > B > D > end; A > C > D"
    case = Driver(load(net("Net", flows, task("A", split="and"), task("D", join="and")))).launch()
    assert guessed(case) == set()
    case.complete("A").start("C")
    assert guessed(case.complete("B")) == {"A", "B"}
