import random
import zlib
from itertools import combinations

import pytest

from marina.analysis.partitions import find_partitions, why_not
from marina.analysis.soundness import check
from marina.core import commands
from marina.core.items import Actor, Status
from marina.core.reader import read_specifications
from marina.core.refusals import Refusal
from testbed.analysis_nets import tangle, wide
from testbed.corpus import ROOT, YAWL, needs_shared
from testbed.models import instances, list_type, load, net, offer, task, timer
from testbed.random_nets import random_model
from tests.analysis import exhaustive
from tests.analysis.definition import is_partition
from tests.kernel.driver import CLIENT, DAY, MONDAY, Driver, document

DEVICE = Actor("doctor1", "device:1")


def groups(spec, **options):
    return {frozenset(partition.tasks) for partition in find_partitions(spec, **options)}


def compare_with_every_subset(spec):
    names = list(spec.root.tasks)
    subsets = [frozenset(c) for size in range(2, len(names) + 1) for c in combinations(names, size)]
    try:
        _, states = exhaustive.explore(spec, spec.root, 400, all_wait=True)
        expected = {group for group in subsets if is_partition(spec, states, group)}
    except exhaustive.TooMany:
        return 0
    assert groups(spec) == expected
    assert {group for group in subsets if not why_not(spec, spec.root.id, group)} == expected
    return len(expected)


def test_the_partitions_are_the_subsets_that_meet_the_definition():
    specs = [tangle(seed, subnet=False) for seed in range(100)]
    specs += [load(random_model(s, sound=s % 2, size=7, without="subnet")) for s in range(30)]
    specs.append(load(random_model(1348, sound=False, size=7, without="subnet")))  # never starts
    assert sum(compare_with_every_subset(s) for s in specs if len(s.root.tasks) <= 10) > 150


def work_on(case, item, actor=CLIENT):
    """Results depend on what the item shows, so stale data would give another case."""
    if item.status is not Status.EXECUTING:
        case.do(commands.StartItem(item.id), actor)
        item = next(i for i in case.items(Status.EXECUTING) if i.task == item.task)
    outputs = case.spec.gateways[case.spec.find_task(item.task).decomposition].outputs
    data = document(**dict.fromkeys(outputs, zlib.crc32(item.data.encode()) % 59))
    case.do(commands.CompleteItem(item.id, data, merge=True), actor)
    return commands.CompleteItem(f"*:{item.task}", data, start=True, merge=True)


def open_items(case, wanted):
    ready = (Status.ENABLED, Status.EXECUTING)
    return sorted((i for i in case.items() if i.status in ready and wanted(i.task)), key=task_of)


def task_of(item):
    return item.task


def copy_of(case):
    twin = Driver(case.spec)
    twin.parts, twin.index = dict(case.parts), dict(case.index)
    twin.do(commands.ReadCase())
    return twin


def do_the_group(case, partition, actor):
    """One pass: a loop may bring the token straight back to the entry."""
    done = []
    while len(done) < 30 and (items := open_items(case, partition.tasks.__contains__)):
        if case.view().nets[0].tokens.get(partition.before):
            break
        done.append(work_on(case, items[0], actor))
    return done


def outcome(case):
    view = case.view()
    marking = [(one.net, one.tokens, sorted(one.busy)) for one in view.nets]
    return view.state, view.data, marking, sorted((i.task, i.status) for i in view.items)


def runs_apart_as_online(spec, partition, chance):
    online = Driver(spec).launch()
    for _ in range(20):
        if partition.entry in online.enabled() or not (items := open_items(online, bool)):
            break
        work_on(online, chance.choice(items))
    if partition.entry not in online.enabled():
        return False
    server = copy_of(online)
    server.do(commands.Reserve(partition.tasks, MONDAY + DAY), DEVICE)
    server.start(partition.entry, DEVICE)
    online.start(partition.entry)
    steps = do_the_group(copy_of(server), partition, DEVICE)
    for case in (server, online):
        for _ in range(5):
            if others := open_items(case, lambda name: name not in partition.tasks):
                work_on(case, others[0])
    server.do(commands.Together(steps), DEVICE)
    do_the_group(online, partition, CLIENT)
    assert outcome(server) == outcome(online)
    return True


def test_a_partition_that_runs_apart_gives_the_same_case_as_online():
    chance, compared = random.Random(1), 0
    specs = [tangle(seed, 8, subnet=False) for seed in range(50)]
    specs += [load(random_model(seed, size=9, without="subnet instances")) for seed in range(20)]
    for spec in specs:
        if check(spec, 600).verdict == "sound":
            for partition in find_partitions(spec):
                compared += runs_apart_as_online(spec, partition, chance)
    assert compared > 60


def test_the_doctor_can_take_the_whole_clinic_visit():
    [spec] = read_specifications((ROOT / "examples" / "clinic.yawl").read_bytes())
    visit, shorter = find_partitions(spec)
    assert (visit.entry, visit.exit, len(visit.tasks)) == ("Look_up_client", "Prescribe", 5)
    assert (visit.performers, shorter.entry) == (("role:Doctor",), "Record_visit")
    assert find_partitions(spec, max_tasks=4) == [shorter]


FOUR_EYES = offer("Clerk", constraints={"SeparationOfDuties": {"familiarTask": "A"}})
BESIDE = "start > Fork > A > B > Join > end; Fork > Other > Join"
JOIN = task("Join", join="and")


@pytest.mark.parametrize(
    ("flows", "tasks", "reason"),
    [
        (BESIDE, [task("B", reads="x"), task("Other", writes="x")], 'which "Other" can change'),
        (BESIDE, [task("Other", cancels="B")], '"Other" can cancel them'),
        (BESIDE, [task("A", cancels="Other")], '"A" cancels work outside'),
        (BESIDE, [task("B", timer=timer("PT1H"))], "has a timer"),
        (BESIDE, [task("B", automated=True)], "is automated"),
        (
            BESIDE,
            [task("A", resourcing=offer("X")), task("B", resourcing=offer("Y"))],
            "One person",
        ),
        (BESIDE, [task("B", resourcing=FOUR_EYES)], 'did not do "A"'),
        (f"{BESIDE}; Other > milestone > B", [], "must enter by one arc, but enter by 2"),
        (f"{BESIDE}; A > Other", [], "must leave by one arc, but leave by 2"),
        ("start > Fork > P, Q > c > A > B > Join > end; Fork > Join", [], "A second token"),
        (f"{BESIDE}; Other > end", [], "The net can end"),
        (BESIDE, [task("B", writes="x"), task("Other", reads="x")], None),
        (BESIDE, [task("Fork", cancels="B"), task("Other", timer=timer("PT1H"))], None),
        (BESIDE, [task("B", cancels="Other")], None),
        (BESIDE, [task("B", instances=instances("items"))], None),
    ],
)
def test_a_group_is_refused_with_its_reason_and_included_when_safe(flows, tasks, reason):
    variables = {"x": "long=1", "items": "List"}
    spec = load(net("Net", flows, JOIN, *tasks, locals=variables), schema=list_type())
    said = why_not(spec, "Net", ["A", "B"])
    assert reason in said if reason else said is None
    assert (frozenset("AB") in groups(spec)) == (reason is None)


def test_interleaved_routing_and_a_milestone_go_offline_only_as_a_whole():
    flows = "start > Fork > A, B > Join > done > Last > end; Fork > turn > A, B > turn > Join"
    spec = load(net("Net", flows, *(task(name, join="and") for name in ("A", "B", "Join"))))
    whole = frozenset({"Fork", "A", "B", "Join"})
    assert groups(spec) == {whole, whole | {"Last"}}


def test_tasks_of_a_subnet_stay_online_if_it_can_be_cancelled():
    def found(cancels):
        root = net("Net", BESIDE, JOIN, task("A", subnet="Sub"), task("Other", cancels=cancels))
        return why_not(load(root, net("Sub", "start > S > T > end")), "Sub", ["S", "T"])

    assert (found(""), found("A")) == (None, '"Other" can cancel "A", and them with it.')


def test_wide_and_long_nets_have_all_their_partitions():
    assert len(find_partitions(wide(66, length=3))) == 66 * 3 + 1
    row = load(f"start > {' > '.join(f'T{n}' for n in range(200))} > end")
    assert len(find_partitions(row)) == 200 * 199 // 2


@needs_shared
def test_every_real_model_gets_a_verdict_and_partitions_that_hold_up_alone():
    files = [path for path in YAWL.glob("specs/*/*.yawl") if path.parent.name != "refused"]
    for spec in (spec for path in files for spec in read_specifications(path.read_bytes())):
        assert check(spec, 600).verdict != "undecided", spec.uri
        for partition in find_partitions(spec, max_tasks=6):
            assert why_not(spec, partition.net, partition.tasks) is None


def test_an_unknown_task_is_named():
    with pytest.raises(Refusal, match='no task "Z"'):
        why_not(load("start > A > B > end"), "Net", ["A", "Z"])
