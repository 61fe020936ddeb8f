import pytest

from marina.analysis.soundness import check, draw_finding
from marina.core.documents import parse
from marina.core.reader import read_specifications
from testbed.analysis_nets import tangle, wide
from testbed.corpus import ROOT
from testbed.models import instances, list_type, load, net, task, timer
from testbed.random_nets import random_model
from tests.analysis import exhaustive
from tests.analysis.replaying import assert_replays

UNHURRIED = 600


def checked(spec):
    report = check(spec, UNHURRIED)
    for finding in report.findings:
        if finding.kind != "dead-task":
            assert_replays(spec, finding)
    return report


def kinds(spec):
    return [finding.kind for finding in checked(spec).findings]


def compare_with_exhaustive_search(spec):
    report = checked(spec)
    try:
        expected = exhaustive.faults(spec)
    except exhaustive.TooMany:
        return "large"
    assert report.verdict == ("unsound" if expected else "sound")
    if len(spec.nets) == 1:
        assert {finding.kind: len(finding.run) for finding in report.findings} == expected
    return report.verdict


@pytest.mark.parametrize("first", (0, 100))
def test_verdicts_and_run_lengths_on_tangled_nets_are_those_of_an_exhaustive_search(first):
    verdicts = [compare_with_exhaustive_search(tangle(first + seed)) for seed in range(100)]
    assert min(verdicts.count("sound"), verdicts.count("unsound")) > 10


def test_verdicts_on_nets_built_from_blocks_are_those_of_an_exhaustive_search():
    specs = (load(random_model(seed, sound=seed % 3 == 0, size=9)) for seed in range(60))
    verdicts = list(map(compare_with_exhaustive_search, specs))
    assert min(verdicts.count("sound"), verdicts.count("unsound")) > 8


def test_a_deadlock_names_who_waits_and_is_drawn():
    flows = "start > Pick > Left, Right > Join > end"
    spec = load(net("Net", flows, task("Pick", split="xor"), task("Join", join="and")))
    deadlock, dead = checked(spec).findings
    assert deadlock.message == 'A case can deadlock: "Join" waits for ever.'
    assert [step.sentence(spec) for step in deadlock.run] == [
        'Start "Pick"',
        'Finish "Pick", choosing "Right"',
        'Start "Right"',
        'Finish "Right"',
    ]
    assert dead.tasks == ("Join",)
    assert "Join" in "".join(parse(draw_finding(spec, deadlock)).itertext())


def test_a_loop_that_cannot_be_left_is_a_livelock():
    flows = "start > Pick > Spin > c > Again > Spin; Pick > Other > Join > end; c > Join"
    spec = load(net("Net", flows, task("Pick", split="xor"), task("Join", join="and")))
    assert "livelock" in kinds(spec)


def test_the_run_of_an_unbounded_net_can_be_repeated():
    flows = "start > Begin > c > Make > c, pile; c > Stop > Join > end; pile > Join"
    spec = load(net("Net", flows, task("Join", join="and")))
    [pump] = [finding for finding in checked(spec).findings if finding.kind == "unbounded"]
    again = pump.run + pump.run[pump.repeats_from :] * 5
    tokens = pump.tokens | {"pile": pump.tokens["pile"] + 5}
    assert_replays(spec, type(pump)(pump.kind, pump.net, "", (), again, True, 0, tokens, pump.busy))


def test_an_empty_task_beats_a_work_item_to_a_token_unless_it_comes_later():
    assert kinds(load(net("Net", "start > Fast, Slow > end", task("Fast", empty=True)))) == [
        "dead-task"
    ]
    timeout = task("Late", empty=True, timer=timer("PT1H"), cancels="Reply Ask>Reply")
    race = net("Net", "start > Ask > Late, Reply > end", timeout, task("Reply", cancels="Late"))
    assert kinds(load(race)) == []


def test_a_fault_in_a_subnet_comes_with_a_run_from_the_launch():
    many = task("Each", subnet="Sub", instances=instances("items"))
    root = net("Net", "start > First > Each > end", many, locals={"items": "List"})
    sub = net("Sub", "start > Fork > Quick, Slow > end", inputs={"item": "string"})
    [finding] = checked(load(root, sub, schema=list_type())).findings
    assert (finding.kind, finding.net) == ("work-left", "Sub")
    assert [step.task for step in finding.run[:4]] == ["First", "First", "Each", "Fork"]


def test_a_recursion_is_sound_only_if_it_can_stop():
    again = task("Again", subnet="Net")
    stops = net("Net", "start > Ask > Again, Done > end", task("Ask", split="xor"), again)
    assert kinds(load(stops)) == []
    report = check(load(net("Net", "start > Ask > Again > end", again)))
    assert (report.verdict, report.findings[0].kind) == ("unsound", "livelock")


@pytest.mark.parametrize(("split", "join"), [("and", "and"), ("or", "or"), ("and", "or")])
def test_thirty_parallel_branches_are_folded_instead_of_searched(split, join):
    report = checked(wide(30, split, join, 3))
    assert (report.verdict, report.markings < 100) == ("sound", True)


def test_thirty_branches_that_one_task_cancels_are_folded_too():
    region = " ".join(f"B{b}_0 Split>B{b}_0 B{b}_0>Join" for b in range(30))
    flows = ";".join(f"Split > B{b}_0 > Join" for b in range(30))
    abort = task("Abort", cancels=f"Split Join Open>Split {region}")
    join = task("Join", join="and", cancels="Abort Open>Abort")
    spec = load(net("Net", f"start > Open > Split, Abort; {flows}; Join, Abort > end", abort, join))
    assert checked(spec).verdict == "sound"


def test_faults_among_thirty_branches_are_found():
    assert kinds(wide(30, "and", "xor")) == ["work-left"]
    assert "deadlock" in kinds(wide(30, "or", "and"))
    leak = wide(30, "and", "and", 1, "B7_0 > Aside > B8_0", task("B7_0", split="xor"))
    deadlock = checked(leak).findings[0]
    assert (deadlock.kind, deadlock.shortest, len(deadlock.run)) == ("deadlock", True, 66)


@pytest.mark.parametrize(("loop", "verdict"), [("", "sound"), ("Again > Outer", "unsound")])
def test_nested_or_joins_wait_for_each_other_only_in_a_loop(loop, verdict):
    flows = "start > Outer > Inner > A, B > Near > Far > Again > end; Outer > C > Far"
    splits = [task("Outer", split="or"), task("Inner", split="or"), task("Again", split="xor")]
    joins = [task("Near", join="or"), task("Far", join="or")]
    spec = load(net("Net", f"{flows}; {loop}", *splits, *joins))
    assert compare_with_exhaustive_search(spec) == verdict


def test_with_no_time_the_verdict_is_undecided():
    report = check(wide(30), seconds=0)
    assert (report.verdict, report.findings) == ("undecided", ())


def test_a_variable_that_one_path_leaves_unwritten_is_warned_of():
    def warnings(gate):
        tasks = [task("Fork", split=gate), task("Join", join=gate, reads="cost given preset")]
        variables = {"inputs": {"given": "long"}, "locals": {"cost": "long", "preset": "long=1"}}
        flows = "start > Fork > Price, Other > Join > end"
        return check(load(net("Net", flows, task("Price", writes="cost"), *tasks, **variables)))

    assert warnings("and").warnings == ()
    assert warnings("xor").verdict == "sound"
    assert warnings("xor").warnings == (
        '"Join" can read the variable "cost" of "Net" before it is written.',
    )


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yawl")), ids=lambda p: p.name)
def test_the_examples_are_sound(path):
    assert check(read_specifications(path.read_bytes())[0], UNHURRIED).verdict == "sound"


@pytest.mark.parametrize("after", ["end", "good"])
def test_a_throw_ends_its_subnet_with_the_work_that_is_left(after):
    def verdict(codelet):
        flows = f"start > Fork > Pick, Other; Pick > Stop, good; Stop > {after}"
        flows += "; good > Join; Other > Join > end"
        tasks = task("Pick", when={"Stop": "true()"}), task("Join", join="and")
        subnet = net("Sub", flows, task("Stop", codelet=codelet), *tasks)
        return check(
            load(net("N", "start > Call > end", task("Call", subnet="Sub")), subnet)
        ).verdict

    assert verdict("Throw") == "sound"
    assert verdict("Wait") == ("unsound" if after == "end" else "sound")
