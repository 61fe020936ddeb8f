"""Moves and repairs at random steps: of the recorded runs, and of random nets with random edits."""

import pickle
import random
import re
from collections import Counter

import pytest

from marina.core import commands
from marina.core.items import Status
from marina.core.refusals import Refusal
from marina.core.views import ENDED, CaseState
from testbed.corpus import needs_shared
from testbed.models import load
from testbed.random_nets import edited_model, random_model, random_output
from tests.analysis import exhaustive
from tests.kernel.driver import Driver
from tests.kernel.test_recorded_runs import TRACES, assert_announced, observe, play, read_trace

_STATES = 3000


@needs_shared
@pytest.mark.parametrize("path", TRACES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_recorded_run_gives_the_same_result_after_a_move_to_a_copy(path):
    spec, runs = read_trace(path)
    copy, chance = pickle.loads(pickle.dumps(spec)), random.Random(path.name)
    for run in runs:
        steps, trial = run["steps"], Driver(spec, reload=False)
        open_after, item_ids = [], ()
        for number, step in enumerate(steps, 1):
            if step["action"] == "launchCase" and "refused" in step:
                break
            play(trial, [step], item_ids)
            item_ids = observe(trial)[1]
            if trial.case.state is CaseState.RUNNING:
                open_after.append(number)
        if not open_after:
            continue
        driver, moment = Driver(spec), chance.choice(open_after)
        play(driver, steps[:moment])
        before = driver.view()
        driver.migrate(copy)
        assert driver.view() == before
        play(driver, steps[moment:], observe(driver)[1])
        if "announced" in run:
            assert_announced(copy, run["announced"], driver.events)


def walk(driver, chance, steps):
    for _ in range(steps):
        workable = (Status.ENABLED, Status.FIRED, Status.EXECUTING)
        if not (items := [item for item in driver.items() if item.status in workable]):
            return
        item = chance.choice(items)
        if item.status is Status.EXECUTING:
            output = random_output(driver.spec, driver.spec.task(item.net, item.task), chance)
            driver.do(commands.CompleteItem(item.id, output, merge=True))
        else:
            driver.do(commands.StartItem(item.id))


def outlook(driver):
    """Whether some run ends, and whether every run can, by a search of the whole case's states."""
    view, spec = driver.view(), driver.spec
    if view.state in ENDED:
        return True, True
    nets = {one.path: one for one in view.nets}

    def state_of(one):
        busy = (
            (task, state_of(nets[paths[0]]) if paths and paths[0] in nets else None)
            for task, paths in one.busy.items()
        )
        return frozenset(one.tokens.items()), frozenset(busy)

    first = state_of(nets[""])
    _, graph = exhaustive.explore(spec, spec.root, _STATES, first=first)
    able = exhaustive.can_reach(graph, [s for s in graph if (spec.root.end, 1) in s[0]])
    return first in able, able == graph.keys()


def started(seed, chance, sound):
    driver = Driver(load(random_model(seed, sound=sound, size=8, without="instances")))
    walk(driver.launch(), chance, chance.randrange(12))
    return driver


def try_change(driver, change):
    """The reply or the refusal's message. A refusal must have changed nothing."""
    before = driver.view()
    try:
        return change()
    except Refusal as refusal:
        assert driver.view() == before
        return refusal.message


def test_no_accepted_move_leaves_a_case_unable_to_finish():
    seen = Counter()
    for seed in range(250):
        chance = random.Random(seed)
        try:
            driver = started(seed, chance, sound=True)
            if driver.case.state in ENDED:
                continue
            target = load(edited_model(seed, size=8, without="instances"))
            result = try_change(driver, lambda: driver.migrate(target))  # noqa: B023
            if isinstance(result, str):
                seen["stuck" if "stuck" in result else "other"] += 1
                continue
            can_finish, always = outlook(driver)
        except exhaustive.TooMany:
            continue
        seen["moved"] += 1
        assert can_finish, seed
        assert always or result.can_get_stuck is None, seed
    assert seen["moved"] > 80
    assert seen["stuck"] > 10


def test_no_accepted_repair_leaves_a_case_unable_to_finish():
    seen = Counter()
    for seed in range(300):
        chance = random.Random(seed)
        try:
            driver = started(seed, chance, sound=seed % 3 > 0)
        except Refusal:  # an unsound net can fire for ever
            continue
        if driver.case.state in ENDED:
            continue
        view = driver.view()
        tasks = [task for one in view.nets for task in driver.spec.nets[one.net].tasks]
        live = sorted({item.task for item in view.items})
        cancel = tuple(chance.sample(live, min(len(live), chance.randrange(3))))
        command = commands.Repair(cancel, (chance.choice(tasks),), reason="Random")
        if seed % 4 == 0:
            command = commands.Repair(back_to=chance.choice(tasks), reason="Random")
        try:
            was_certain = outlook(driver)[1]
            result = try_change(driver, lambda: driver.do(command))  # noqa: B023
            if isinstance(result, str):
                seen["stuck" if re.search("stuck|never finish", result) else "other"] += 1
                continue
            can_finish, always = outlook(driver)
        except exhaustive.TooMany:
            continue
        seen["repaired"] += 1
        assert can_finish, seed
        assert always or not was_certain or result.can_get_stuck is None, seed
        assert result.can_get_stuck in (None, not always), seed
    assert seen["repaired"] > 80
    assert seen["stuck"] > 10
