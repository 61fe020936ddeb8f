import random
from collections import Counter

import pytest
from msgspec.structs import replace

from marina.core import commands
from marina.core.items import Actor, Status
from marina.core.kernel import DamagedCase, firing, load_case, save_case, step
from marina.core.model import Timer
from marina.core.refusals import Refusal
from marina.core.views import ENDED, CaseState, NetView
from testbed.models import instances, list_type, load, net, task
from testbed.random_nets import random_model, random_output
from tests.kernel.driver import ADMIN, CLIENT, HOUR, Driver, document, listed

ACTORS = [CLIENT] * 5 + [ADMIN] * 3 + [Actor("clerk1", "person:1")]


def random_command(case, chance):
    view, soon = case.view(), case.context.now + HOUR
    if view.state is CaseState.SUSPENDED and chance.random() < 0.5:
        return commands.ResumeCase()
    if not view.items:
        return commands.Wake() if case.case.due else commands.CancelCase()
    item = chance.choice(view.items)
    name, output = item.id, random_output(case.spec, case.spec.task(item.net, item.task), chance)
    complete = commands.CompleteItem(name, output, start=True)
    if chance.random() < 0.45:
        return complete
    return chance.choice(
        [
            *[commands.Wake(), commands.StartItem(name), commands.ResumeItem(name)] * 3,
            commands.StartItem(name, soon),
            commands.Together([complete, commands.Wake(), commands.StartItem(":Nothing")]),
            commands.CompleteItem(name, "<wrong><pick>x</pick></wrong>", start=True),
            commands.SkipItem(name),
            commands.SuspendItem(name),
            commands.ReleaseItem(name),
            commands.RestartItem(name),
            commands.CancelItem(name, failed=chance.random() < 0.7),
            commands.AddInstance(name, "<item>more</item>"),
            commands.FailItem(name, "broken", retries=chance.randint(0, 1)),
            commands.RetryIncident(min(case.case.incidents, default=0)),
            commands.AssignItem(name, "person:1"),
            commands.SaveDraft(name, "x" * chance.choice([1, 9000])),
            commands.UpdateCaseData(document(items=listed("y" * chance.choice([1, 9000]), 2))),
            commands.Reserve((item.task,), soon, item.path),
            commands.EndReservation(CLIENT.holder),
            commands.SuspendCase(),
        ]
    )


def with_timers(spec, chance):
    for each in (t for n in spec.nets.values() for t in n.tasks.values()):
        if each.decomposition not in spec.nets and chance.random() < 0.2:
            each.timer = Timer(trigger=chance.choice(["OnEnabled", "OnExecuting"]), duration="PT2H")
    return spec


@pytest.mark.parametrize("batch", range(6))
def test_reloading_after_every_step_changes_nothing_and_neither_does_a_refusal(batch, monkeypatch):
    monkeypatch.setattr(step, "HEAD_RECORDS", 3 if batch % 2 else 48)
    monkeypatch.setattr(firing, "_WIDE", 1 if batch < 2 else 64)
    tally = Counter()
    for seed in range(batch * 25, batch * 25 + 25):
        chance = random.Random(seed)
        spec = with_timers(load(random_model(seed, sound=seed % 3 > 0)), chance)
        kept, reloaded = Driver(spec, reload=False).launch(), Driver(spec).launch()
        for _ in range(80):
            if kept.case.state in ENDED:
                assert (list(reloaded.parts), kept.index, kept.case.due) == ([0], {}, 0)
                break
            kept.context.now = reloaded.context.now = kept.context.now + chance.randrange(HOUR // 2)
            command, actor = random_command(kept, chance), chance.choice(ACTORS)
            try:
                reply = kept.do(command, actor)
            except Refusal:  # only `kept` has seen it, so any trace of it shows as a difference
                assert not isinstance(command, commands.Wake)
                tally["refused"] += 1
            else:
                assert reloaded.do(command, actor) == reply, seed
                assert reloaded.last.events == kept.last.events, seed
                tally["done"] += 1
            assert (kept.view(), kept.case.due) == (reloaded.view(), reloaded.case.due), seed
            assert sorted(kept.index.values(), key=lambda item: item.serial) == kept.items()
            assert save_case(kept.case).keys() == reloaded.parts.keys()
    assert min(tally["done"], tally["refused"]) > 100


@pytest.mark.parametrize("seed", range(25))
def test_a_case_adopted_from_its_own_view_goes_on_alike(seed):
    chance = random.Random(seed)
    spec = load(random_model(seed, size=16))
    original = Driver(spec, reload=False).launch()

    def shown(case):
        return sorted((i.id, i.status, i.data) for i in case.items()), case.view().data

    while original.items():
        view, adopted = original.view(), Driver(spec)
        items = [replace(item, serial=0, parent=None) for item in reversed(view.items)]
        adopted.do(commands.Adopt(view.nets, items))
        assert len(adopted.events) == 1
        item = chance.choice([i for i in view.items if i.status not in ("Is parent", "Complete")])
        output = random_output(spec, spec.task(item.net, item.task), chance)
        started = item.status is Status.EXECUTING
        command = commands.CompleteItem(item.id, output) if started else commands.StartItem(item.id)
        for case in original, adopted:
            case.do(command)
        assert shown(adopted) == shown(original)


@pytest.mark.parametrize(
    "nets",
    [
        [],
        [NetView("", "Other", {}, {}, "<Net/>")],
        [NetView("", "Net", {"nowhere": 1}, {}, "<Net/>")],
        [NetView("", "Net", {}, {"A": [".1"]}, "<Net/>")],
        [NetView("", "Net", {}, {}, "<Net/>"), NetView(".x", "Net", {}, {}, "<Net/>")],
    ],
)
def test_a_state_that_does_not_fit_the_specification_is_not_adopted(nets):
    with pytest.raises(Refusal, match="Cannot take over"):
        Driver(load("start > A > end")).do(commands.Adopt(nets, []))


def many_instances(count):
    each = task("M", instances=instances("list", into="list"))
    root = net("Net", "start > M > end", each, inputs={"list": "List"})
    case = Driver(load(root, schema=list_type()), reload=False).launch(list=listed(*range(count)))
    case.start("M")
    return case


def written(case):
    return sum(len(stored or b"") for stored in case.last.parts.values())


def test_a_step_writes_no_more_for_ten_times_the_instances():
    sizes = []
    for count in 500, 5000:
        case = many_instances(count)
        case.do(commands.CompleteItem(".400:M", start=True, merge=True))
        sizes.append(written(case))
    assert sizes[1] < 1.2 * sizes[0]


def test_a_step_writes_no_more_for_ten_times_the_branches():
    sizes = []
    for count in 100, 1000:
        branches = " ".join(f"T{number}" for number in range(count))
        case = Driver(load(f"start > A > {branches} > Z > end")).launch().complete("A", "T77")
        sizes.append(written(case))
        assert len(case.view().nets[0].tokens) == count
    assert sizes[1] < 1.5 * sizes[0]


def test_a_large_variable_is_written_only_when_it_changes():
    variables = {"plan": "string", "n": "long"}
    root = net("Net", "start > A > B > end", task("A", writes="n"), inputs=variables)
    case = Driver(load(root)).launch(plan="x" * 1_000_000, n=1).complete("A", n=2)
    assert written(case) < 1000
    assert len(case.value("plan")) == 1_000_000


def test_a_damaged_snapshot_is_reported_as_such():
    parts = many_instances(100).parts
    without_one = {part: stored for part, stored in parts.items() if part != max(parts)}
    for damaged in {}, {0: b""}, {0: b"\x63" + parts[0][1:]}, {0: parts[0][:90]}, without_one:
        with pytest.raises(DamagedCase):
            load_case(damaged)
