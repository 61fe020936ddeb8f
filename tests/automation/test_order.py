"""On the kernel alone, where a test decides which codelet ends first."""

import random
import zlib

import pytest

from marina.core import commands
from marina.core.automation.codelets import CODELET, has_result, is_automatic, is_running
from marina.core.automation.loops import Mode, classify
from marina.core.documents import parse
from marina.core.items import Status
from marina.core.refusals import Refusal
from testbed import shapes
from testbed.models import copy, load, net, task, var
from testbed.shapes import robot
from tests.kernel.driver import ADMIN, Driver, listed


class Machine:
    runs = staticmethod(is_automatic)

    def __init__(self, cores=8):
        self.cores = cores

    def seconds(self, spec, net):
        return {}


class Automated(Driver):
    def __init__(self, spec, reload=True):
        super().__init__(spec, reload=reload)
        self.context.automation = Machine()

    def running(self, name=None):
        live = (item for _, item in sorted(self.index.items()))
        return [i for i in live if is_running(i) and not has_result(i) and name in (None, i.task)]

    def answer(self, item, /, **outputs):
        self.do(commands.Report([result_of(item, outputs)]), CODELET)

    def digest(self, *items):
        """Answers, in one batch, with numbers that depend on the task and on every input."""
        results = []
        for item in items:
            inputs = {one.tag: int(one.text) for one in parse(item.data)}
            outputs = dict.fromkeys(self.spec.gateways[item.task].outputs, mix(item.task, inputs))
            results.append(result_of(item, outputs))
        self.do(commands.Report(results), CODELET)

    def finish(self, pick):
        while running := self.running():
            self.digest(*pick(running))
        assert self.case.state == "completed", self.case.incidents
        return self


def result_of(item, outputs):
    data = "".join(f"<{name}>{value}</{name}>" for name, value in outputs.items())
    return commands.CodeletResult(item.id, item.started_at, f"<data>{data}</data>")


def any_batch(dice):
    return lambda running: dice.sample(running, dice.randint(1, min(3, len(running))))


def newest(running):
    return running[-1:]


def mix(name, inputs):
    return zlib.crc32(repr((name, sorted(inputs.items()))).encode())


def loop(*arguments, **options):
    return load(shapes.loop(*arguments, **options))


def article(attributes=""):
    stages = [
        robot("F0", reads="item", writes="o"),
        robot("F1", reads="before", writes="z"),
        robot("F2", reads="z item", writes="item"),
    ]
    return loop(stages, carried={"before": "z"}, attributes=attributes)


def random_loop(dice):
    plain = ["item", "a", "b", "c"]
    carried = {f"p{n}": dice.choice(plain) for n in range(dice.randint(0, 2))}
    if carried and dice.random() < 0.15:
        carried["p2"] = "p0"  # two iterations back
    stages = []
    for number in range(dice.randint(1, 5)):
        reads = dice.sample([*plain, *carried], dice.randint(0, 3))
        writes = dice.sample(plain, dice.randint(0, 2))
        stages.append(robot(f"S{number}", reads=" ".join(reads), writes=" ".join(writes)))
    stages.append(
        robot("Last", reads=" ".join([*plain, *carried][: dice.randint(2, 7)]), writes="item")
    )
    stages.append(robot("Unused", reads=" ".join(plain)))
    return stages, carried


def by_plain_python(stages, carried, items):
    results, last = [], None
    for item in items:
        values = {"item": item, "a": 1, "b": 1, "c": 1}
        values |= {name: last[source] if last else 7 for name, source in carried.items()}
        for stage in stages:
            result = mix(stage.id, {name: values[name] for name in stage.reads.split()})
            values |= dict.fromkeys(stage.writes.split(), result)
        results.append(values["item"])
        last = values
    return ",".join(map(str, results))


@pytest.mark.parametrize("seed", range(30))
def test_random_loop_bodies_give_the_sequential_result_in_every_mode(seed):
    dice = random.Random(seed)
    stages, carried = random_loop(dice)
    items = [dice.randrange(100) for _ in range(dice.randint(1, 7))]
    expected = by_plain_python(stages, carried, items)
    for mode in ("", "sequential", "doacross", "dopipe"):
        spec = loop(stages, carried=carried, attributes=f'loop="{mode}" queue="{seed % 3 + 1}"')
        for pick in (any_batch(dice), newest):
            case = Automated(spec, reload=seed % 2).launch(items=listed(*items)).finish(pick)
            assert case.value("results") == expected, mode


@pytest.mark.parametrize("seed", range(40))
def test_random_parallel_branches_give_one_result_whichever_is_quicker(seed):
    dice, names = random.Random(seed), ["a", "b", "c", "d"]
    tasks, flows = (
        [task("Fork", empty=True), robot("Join", join="and", reads="a b", writes="d")],
        [],
    )
    for branch in "ABC"[: dice.randint(2, 3)]:
        chain = [f"{branch}{place}" for place in range(dice.randint(1, 3))]
        flows.append(" > ".join(["Fork", *chain, "Join"]))
        for name in chain:
            reads, writes = (" ".join(dice.sample(names, dice.randint(0, 2))) for _ in "rw")
            tasks.append(robot(name, reads=reads, writes=writes))
    flows = ";".join(["start > Fork", *flows, "Join > end"])
    spec = load(net("Net", flows, *tasks, locals=dict.fromkeys(names, "long=1")))
    picks = [lambda running: running[:1], newest, list, *[any_batch(dice)] * 4]
    assert len({Automated(spec).launch().finish(pick).view().data for pick in picks}) == 1


@pytest.mark.parametrize("seed", range(20))
def test_loop_bodies_with_branches_and_choices_give_the_same_result_in_every_mode(seed):
    dice, names = random.Random(seed), ["item", "a", "b", "c"]

    def stage(name, **options):
        reads = " ".join(dice.sample([*names, "p"], dice.randint(1, 2)))
        return robot(name, reads=reads, writes=dice.choice(names), **options)

    choice = {"when": {"A": f"/Body/{dice.choice([*names, 'p'])} mod 2 = 0"}} if seed % 2 else {}
    stages = [stage("Split", **choice), stage("A"), stage("A2"), stage("B")]
    stages.append(robot("Last", join="xor" if choice else "and", reads="a b c", writes="item"))
    flows, carried = "start > Split > A > A2 > Last > end; Split > B > Last", dice.choice(names)
    results = set()
    for mode in ("sequential", "dopipe", "doacross"):
        spec = loop(stages, flows, {"p": carried}, f'loop="{mode}" queue="2"')
        case = Automated(spec, reload=False).launch(items=listed(*range(5)))
        results.add(case.finish(any_batch(dice)).value("results"))
    assert len(results) == 1


def branches(first, second, flows="start > Fork > A, B > Join > end"):
    ends = task("Fork", empty=True), task("Join", empty=True, join="and")
    spec = load(net("Net", flows, first, second, *ends, locals={"x": "long=0", "y": "long=0"}))
    return Automated(spec).launch()


def test_the_later_branch_has_the_last_word_even_if_it_ends_first():
    case = branches(robot("A", writes="x"), robot("B", writes="x"))
    case.answer(*case.running("B"), x=2)
    assert case.value("x") == "0"
    case.answer(*case.running("A"), x=1)
    assert (case.case.state, case.value("x")) == ("completed", "2")


def test_branches_that_share_no_variable_do_not_wait_for_each_other():
    case = branches(robot("A", writes="x"), robot("B", writes="y"))
    case.answer(*case.running("B"), y=2)
    assert case.value("y") == "2"


def test_a_result_goes_on_when_the_branch_before_it_is_skipped():
    case = branches(robot("A", writes="x"), robot("B", writes="x"))
    case.answer(*case.running("B"), x=2)
    case.do(commands.SkipItem(case.running("A")[0].id), ADMIN)
    assert (case.case.state, case.value("x")) == ("completed", "2")


def test_a_task_that_cancels_its_rival_does_not_wait_for_it():
    case = branches(robot("A", writes="x"), robot("B", writes="x", cancels="A"))
    case.answer(*case.running("B"), x=2)
    assert (case.value("x"), case.running()) == ("2", [])


def test_a_branch_that_polls_a_variable_gets_to_see_it():
    polling = robot("A", when={"A": "/Net/x = 0"})
    case = branches(polling, robot("B", writes="x"), "start > Fork > A, B > Join > end; A > A")
    case.answer(*case.running("B"), x=1)
    case.answer(*case.running("A"))
    assert case.case.state == "completed"


def atomic(threshold=10_000, dynamic=False, **options):
    each = shapes.each_item(threshold=threshold, dynamic=dynamic)
    return Automated(load(shapes.over_items(robot("Each", instances=each, **options))))


def test_instances_run_at_once_and_a_threshold_takes_the_first_in_split_order():
    case = atomic(threshold=2).launch(items=listed(1, 2, 3))
    for value, item in reversed(list(enumerate(case.running(), 1))):
        case.answer(item, item=value * 10)
    assert case.value("results") == "10,20"


def test_an_added_instance_takes_its_turn_last():
    case = atomic(dynamic=True).launch(items=listed(1))
    case.do(commands.AddInstance(":Each", "<item>2</item>"), ADMIN)
    first, added = case.running()
    case.answer(added, item=20)
    case.answer(first, item=10)
    assert case.value("results") == "10,20"


def test_an_atomic_task_can_read_its_previous_instance():
    total = var("long", attributes={"previous": "item"})
    case = atomic(inputs={"total": total}, starting={"total": "<total>100</total>"})
    case.launch(items=listed(1, 2, 3))
    while running := case.running():
        (item,) = running
        case.answer(item, item=sum(int(one.text) for one in parse(item.data)))
    assert case.value("results") == "101,103,106"


def test_the_loop_of_the_article_is_classified_as_the_article_does():
    spec = article()
    modes = classify(spec, spec.root.tasks["Loop"])
    assert modes == {"F0": Mode.DOALL, "F1": Mode.DOPIPE, "F2": Mode.DOPIPE}


def test_a_slow_stage_without_recurrence_favours_doacross_if_there_are_cores_for_it():
    spec = article()
    looping, costs = spec.root.tasks["Loop"], {"F2": 5}
    assert classify(spec, looping, cores=8, costs=costs)["F2"] is Mode.DOACROSS
    assert classify(spec, looping, cores=1, costs=costs)["F2"] is Mode.DOPIPE


@pytest.mark.parametrize(("mode", "consumers"), [("dopipe", 1), ("doacross", 4)])
def test_a_producer_stops_when_its_queue_is_full(mode, consumers):
    case = Automated(article(f'loop="{mode}" queue="3"')).launch(items=listed(*range(10)))
    assert len(case.running("F0")) == 10
    produced = 0
    while running := case.running("F0") or case.running("F1"):
        assert len(case.running("F1")) <= 1
        produced += running[0].task == "F1"
        case.digest(running[0])
    assert (produced, len(case.running("F2"))) == (4, consumers)
    assert all(item.holder for item in case.items(Status.ENABLED))  # no worker can lease them


def test_a_manual_body_with_a_carried_value_runs_one_iteration_at_a_time():
    spec = loop([task("Add", reads="sum", writes="item")], carried={"sum": "item"})
    case = Driver(spec).launch(items=listed(1, 2))
    assert case.enabled() == ["Add"]
    case.complete("Add", item=41)
    assert "41" in case.start("Add").data


def test_a_previous_that_names_nothing_is_refused_with_its_name():
    spec = loop([robot("A", reads="p", writes="item")], carried={"p": "zz"})
    with pytest.raises(Refusal, match='previous="zz"'):
        Automated(spec).launch(items=listed(1))


def test_a_wrong_result_is_an_incident_and_its_retry_runs_the_codelet_again():
    case = branches(robot("A", writes="x"), robot("B", writes="y"))
    case.answer(*case.running("A"), x="many")
    (incident,) = case.view().incidents
    assert "<x>" in incident.message and not case.running("A")
    case.do(commands.RetryIncident(incident.serial), ADMIN)
    assert case.running("A")


def test_a_suspended_case_keeps_results_until_it_is_resumed():
    case = branches(robot("A", writes="x"), robot("B", writes="y"))
    case.do(commands.SuspendCase())
    for item in case.running():
        case.digest(item)
    assert case.value("x") == "0"
    case.do(commands.ResumeCase())
    assert case.case.state == "completed"


def test_a_repeated_or_late_result_changes_nothing():
    case = branches(robot("A", writes="x"), robot("B", writes="x"))
    (item,) = case.running("B")
    case.answer(item, x=2)
    case.answer(item, x=3)
    assert not case.last.changed


def test_an_input_that_cannot_be_mapped_is_an_incident_and_does_not_refuse_the_launch():
    wrong = robot("A", inputs={"n": "long"}, starting={"n": copy("Net", "text", "n")})
    spec = load(net("Net", "start > A > end", wrong, locals={"text": "string=many"}))
    (incident,) = Automated(spec).launch().view().incidents
    assert "Cannot map the input n" in incident.message
