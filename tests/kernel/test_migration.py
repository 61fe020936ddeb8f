"""Cases that move to another version of their model."""

import json

import pytest

from marina.core import commands, events
from marina.core.items import Actor, Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, offer, task, timer
from tests.kernel.driver import DAY, HOUR, MONDAY, Driver, document, listed
from tests.kernel.test_messages import deliver, payment, receive

ANNA = Actor("anna", "person:anna")


def second(*nets, **options):
    return load(*nets, version="0.2", **options)


def refused(driver, target, **options):
    """A dry run gives the same reason, and neither changes anything."""
    preview = driver.migrate(target, dry_run=True, **options)
    assert not driver.last.changed
    refusal = driver.refused(commands.Migrate(0, **options))
    assert preview.refusal == refusal.message
    return refusal


def test_a_case_does_the_new_steps_ahead_of_it_and_none_behind_it():
    driver = Driver(load("start > A > B > C > end")).launch().complete("A")
    before = driver.item("B")
    change = driver.migrate(second("start > A > Early > B > Late > C > end"), reason="New law")
    assert (change.can_finish, change.can_get_stuck, change.warnings) == (True, False, [])
    assert driver.items() == [before]
    assert driver.last.events == [events.CaseMigrated("0.1", "0.2", {}, {}, "New law")]
    assert driver.complete("B", "Late", "C").view().state is CaseState.COMPLETED


def test_a_token_that_waits_at_a_join_does_a_step_that_is_new_in_its_branch():
    join = task("J", join="and")
    driver = Driver(load(net("Net", "start > S > A, B > J > end", join))).launch()
    driver.complete("S", "A")
    change = driver.migrate(second(net("Net", "start > S > A, B; A > X > J; B > J > end", join)))
    assert change.enabled == [":X"]
    assert driver.complete("X", "B", "J").view().state is CaseState.COMPLETED


def test_a_renamed_task_keeps_its_holder_draft_timer_lease_and_old_id():
    def version(name, variable):
        work = task(name, reads=variable, writes=variable, timer=timer("P2D"))
        return net("Net", f"start > {name} > Z > end", work, locals={variable: "long=7"})

    driver = Driver(load(version("Check", "cost"))).launch()
    item = driver.start("Check", ANNA, until=MONDAY + DAY)
    draft = {
        "data/cost": "1.200",
        "data/cost!": "1200",
        "data/cost#": "1",
        "_given": json.dumps({"data/cost": "7"}),
    }
    driver.do(commands.SaveDraft(item.id, json.dumps(draft)), ANNA)
    driver.context.now += HOUR
    driver.migrate(
        second(version("Assess", "fee")), tasks={"Check": "Assess"}, variables={"cost": "fee"}
    )
    moved = driver.item("Assess")
    assert (moved.serial, moved.holder, moved.held_until) == (
        item.serial,
        ANNA.holder,
        MONDAY + DAY,
    )
    assert moved.data == "<Assess><fee>7</fee></Assess>"
    assert json.loads(moved.draft) == {
        "data/fee": "1.200",
        "data/fee!": "1200",
        "data/fee#": "1",
        "_given": '{"data/fee":"7"}',
    }
    assert moved.timer_expiry == MONDAY + 2 * DAY
    driver.do(commands.ExtendLease(item.id, MONDAY + 3 * DAY), ANNA)
    assert driver.wait(2 * DAY - HOUR).enabled() == ["Z"]
    assert driver.value("fee") == "7"


def test_two_tasks_can_swap_their_ids():
    flows = "start > S > A, B > J > end"
    timed = net("Net", flows, task("A", timer=timer("P1D")), task("B", timer=timer("P2D")))
    timed.tasks["J"].join = "and"
    driver = Driver(load(timed)).launch().complete("S")
    driver.migrate(second(timed), tasks={"A": "B", "B": "A"})
    assert driver.wait(DAY).enabled() == ["A"]


def test_a_timer_that_is_new_starts_and_one_that_is_gone_stops():
    plain, timed = "start > A > B > end", task("A", timer=timer("P1D"))
    driver = Driver(load(plain)).launch().wait(HOUR)
    driver.migrate(second(net("Net", plain, timed)))
    assert driver.case.due == MONDAY + HOUR + DAY
    driver.migrate(load(plain, version="0.3"))
    assert (driver.case.due, driver.item("A").timer_expiry) == (0, 0)


def test_subnets_and_instances_move_with_their_results():
    def version(each, sub, inner):
        many = task(each, subnet=sub, instances=instances("items", into="done"))
        variables = {"items": f"List={listed('a', 'b', 'c')}", "done": "List"}
        root = net("Net", f"start > {each} > Z > end", many, locals=variables)
        return root, net(sub, inner, inputs={"item": "string"}, outputs={"item": "string"})

    driver = Driver(load(*version("Each", "Sub", "start > A > end"), schema=list_type()))
    driver.launch().complete("A").start("A")
    target = second(*version("All", "Part", "start > A > B > end"), schema=list_type())
    driver.migrate(target, tasks={"Each": "All"})
    assert [one.net for one in driver.view().nets] == ["Net", "Part", "Part"]
    assert driver.complete("A", "A", "B", "B").value("done") == "a,c,b"  # as they ended


def test_new_variables_get_values_and_reach_started_work():
    driver = Driver(load(net("Net", "start > A > end", locals={"old": "string=kept"}))).launch()
    driver.start("A")
    reads = task("A", reads="zone fee")
    target = second(
        net("Net", "start > A > end", reads, inputs={"zone": "string"}, locals={"fee": "long=5"})
    )
    assert "<zone> is new, and needs a value" in refused(driver, target).message
    change = driver.migrate(target, data={"Net": document(zone="north")})
    assert driver.item("A").data == "<A><zone>north</zone><fee>5</fee></A>"
    assert "no variable for old" in change.warnings[0]
    assert driver.last.events[0].previous == "<Net><old>kept</old></Net>"


def test_data_that_does_not_fit_is_refused_until_a_value_is_given():
    def version(kind):
        work = task("A", reads="cost", writes="cost")
        return net("Net", "start > A > B > end", work, inputs={"cost": kind})

    driver = Driver(load(version("string"))).launch(cost="a lot")
    driver.start("A")
    target = second(version("long"))
    refusal = refused(driver, target)
    assert (refusal.cause, refusal.faults[0].field) == (Cause.INVALID, "cost")
    assert "a lot" in refusal.message
    assert "much" in refused(driver, target, data={"Net": document(cost="much")}).message
    driver.migrate(target, data={"Net": document(cost=900)})
    assert driver.complete("A").value("cost") == "900"


def test_a_large_case_moves_and_is_stored_whole():
    def version(name, variable):
        many = task(name, instances=instances("items", into="done"))
        variables = {"items": f"List={listed(*range(80))}", "done": "List"}
        flows = f"start > {name} > Z > end"
        return net("Net", flows, many, inputs={variable: "string"}, locals=variables)

    driver = Driver(load(version("A", "text"), schema=list_type())).launch(text="x" * 20_000)
    driver.complete(*["A"] * 40)
    target = second(version("B", "body"), schema=list_type())
    driver.migrate(target, tasks={"A": "B"}, variables={"text": "body"})
    driver.complete(*["B"] * 40)
    assert driver.value("body") == "x" * 20_000
    assert driver.value("done") == ",".join(map(str, range(80)))


@pytest.mark.parametrize(
    ("started", "flows", "tasks", "cause"),
    [
        (False, "start > X > end", (), "A is enabled, and the new version has no such task"),
        (True, "start > X > end", (), "A is under way, and the new version has no such task"),
        (True, "start > A > end", (task("A", empty=True),), "would become an empty task"),
        (
            True,
            "start > S > A, X > B > end",
            (task("B", join="and"),),
            'could never finish. It would get stuck at "B"',
        ),
        (
            True,
            "start > A > c > B, X; X > J; B > end; B > J > end",
            (task("J", join="and"), task("B", when={"end": "true()"})),
            'some choices would then get it stuck at "J"',
        ),
    ],
)
def test_a_move_that_drops_work_or_strands_the_case_is_refused(started, flows, tasks, cause):
    driver = Driver(load("start > A > B > end")).launch()
    if started:
        driver.start("A")
    assert cause in refused(driver, second(net("Net", flows, *tasks))).message


def test_force_withdraws_an_option_that_is_gone_but_never_strands_a_case():
    driver = Driver(load("start > A, B > end")).launch()
    change = driver.migrate(second("start > A > end"), force=True)
    assert (change.cancelled, driver.enabled()) == ([":B"], ["A"])
    driver.start("A")
    dead = load(net("Net", "start > S > A, X > J > end", task("J", join="and")), version="0.3")
    assert "never finish" in refused(driver, dead, force=True).message


def test_a_subnet_that_could_not_end_strands_its_case_unless_it_can_be_cancelled():
    sound = net("Sub", "start > A > B > end")
    broken = net("Sub", "start > S > A, X > B > end", task("B", join="and"))
    call = task("Call", subnet="Sub")
    driver = Driver(load(net("Net", "start > Call > end", call), sound)).launch()
    driver.start("A")
    target = second(net("Net", "start > Call > end", call), broken)
    assert 'stuck at "B"' in refused(driver, target).message
    racing = net("Net", "start > F > Call, Stop > end", call, task("Stop", cancels="Call"))
    driver = Driver(load(racing, sound)).launch().complete("F")
    driver.start("A")
    assert driver.migrate(second(racing, broken)).can_get_stuck is False


@pytest.mark.parametrize(("threshold", "possible"), [(1, True), (2, False)])
def test_an_instance_that_could_not_end_counts_only_if_the_threshold_needs_it(threshold, possible):
    many = task("Each", subnet="Sub", instances=instances("items", threshold=threshold))
    root = net("Net", "start > Each > end", many, locals={"items": f"List={listed(1, 2)}"})

    def version(flows, *tasks):
        return root, net("Sub", flows, *tasks, inputs={"item": "string"})

    driver = Driver(load(*version("start > A > B > C > end"), schema=list_type()))
    driver.launch().complete("A", "B").start("A")
    broken = version("start > S > A, X > B > C > end", task("B", join="and"))
    assert (
        bool(driver.migrate(second(*broken, schema=list_type()), dry_run=True).refusal) != possible
    )


def test_a_recursion_can_finish_only_if_it_has_a_way_out():
    def version(flows):
        root = net("Net", "start > First > Call > end", task("Call", subnet="Sub"))
        return root, net("Sub", flows, task("Again", subnet="Sub"))

    driver = Driver(load(*version("start > A > Again > end; start > B > end"))).launch()
    endless = second(*version("start > A > Again > end"))
    assert "never finish" in refused(driver, endless).message
    driver.complete("First", "A", "A")
    change = driver.migrate(second(*version("start > A > Again > C > end; start > B > end")))
    assert (change.can_finish, change.can_get_stuck) == (True, False)
    assert driver.complete("B", "C", "C").view().state is CaseState.COMPLETED


def test_a_wide_case_is_found_able_to_finish():
    flows = f"start > S > {', '.join(f'T{n}' for n in range(30))} > J > end"
    wide = net("Net", flows, task("J", join="and"))
    change = Driver(load(wide)).launch().complete("S").migrate(second(wide))
    assert (change.can_finish, change.can_get_stuck) == (True, None)
    assert "undecided" in change.warnings[0]


def test_an_undecided_move_is_refused_and_says_so_if_the_net_differs():
    driver = Driver(load("start > A > end")).launch()
    target, check = second("start > A > B > end"), driver.context.check_completion
    driver.context.check_completion = lambda spec, at: check(spec, at, -1 if spec is target else 7)
    assert "undecided whether it could finish" in refused(driver, target).message
    assert driver.migrate(target, force=True).can_finish is None
    target = load("start > A > B > end", version="0.3")
    assert "undecided" in driver.migrate(target).warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tasks": {"Nope": "A"}}, "version 0.1 has no task Nope"),
        ({"tasks": {"a": "A"}}, "has no task a. Did you mean A?"),
        ({"tasks": {"A": "Nope"}}, "version 0.2 has no task Nope"),
        ({"variables": {"x": "y"}}, "version 0.1 has no variable x"),
        ({"tasks": {"A": "X", "B": "X"}}, "A and B would both become X"),
    ],
)
def test_a_wrong_mapping_is_refused(options, cause):
    driver = Driver(load("start > A, B > end")).launch()
    with pytest.raises(Refusal, match=cause):
        driver.migrate(second("start > A, B, X > end"), **options)


def test_a_move_frees_a_deadlock_that_the_new_version_lacks():
    flows = "start > A, B > J > end"
    driver = Driver(load(net("Net", flows, task("J", join="and")))).launch().complete("A")
    assert driver.view().state is CaseState.DEADLOCKED
    driver.migrate(second(flows))
    assert (driver.view().state, driver.view().incidents) == (CaseState.RUNNING, [])
    assert driver.enabled() == ["J"]


def test_suspended_and_scheduled_cases_stay_so_and_incidents_follow_their_task():
    driver = Driver(load("start > A > end")).launch()
    driver.do(commands.FailItem(":A", "No answer"))
    driver.do(commands.SuspendCase())
    driver.migrate(second("start > B > end"), tasks={"A": "B"})
    [incident] = driver.view().incidents
    assert (driver.view().state, incident.item) == (CaseState.SUSPENDED, ":B")
    driver.do(commands.ResumeCase())
    driver.do(commands.RetryIncident(incident.serial))
    assert driver.item("B").is_free
    later = Driver(load("start > A > end"))
    later.do(commands.Launch(start_at=MONDAY + DAY))
    later.migrate(second("start > B > end"))
    assert (later.enabled(), later.wait(DAY).enabled()) == ([], ["B"])


def test_work_that_nobody_holds_is_offered_anew_if_its_rule_has_changed():
    def version(role):
        return net("Net", "start > A > end", task("A", resourcing=offer(role)))

    driver = Driver(load(version("Clerk"))).launch()
    driver.do(commands.OfferItem(":A", ("clerks",)))
    driver.migrate(second(version("Lawyer")))
    assert driver.last.events[-1] == events.ItemEnabled(driver.item("A"), again=True)
    assert (driver.item("A").offered, driver.item("A").status) == ((), Status.ENABLED)


def test_a_task_that_waits_for_a_message_follows_its_new_version():
    def version(number, waiting):
        flows, variables = f"start > {waiting.id} > Ship > end", {"amount": "long=0"}
        return load(
            net("N", flows, waiting, inputs={"key": "string"}, locals=variables), version=number
        )

    driver = payment()
    settle = receive("Settle", "settled", reads="key", writes="amount")
    driver.migrate(version("0.2", settle), tasks={"Pay": "Settle"})
    assert driver.item("Settle").awaits == ("settled", "k1")
    assert driver.refused(deliver("paid", amount=5)).cause is Cause.NOT_FOUND
    assert driver.do(deliver("settled", amount=5)) and driver.value("amount") == "5"
    by_hand = payment()
    by_hand.migrate(version("0.2", task("Pay", writes="amount")))
    assert (by_hand.item("Pay").awaits, by_hand.item("Pay").is_free) == (None, True)


def test_a_message_that_came_during_a_suspension_moves_with_its_case():
    driver = payment()
    driver.do(commands.SuspendCase())
    driver.do(deliver(amount=5))
    settle = receive("Settle", reads="key", writes="paid")
    root = net(
        "N",
        "start > Settle > Ship > end",
        settle,
        inputs={"key": "string"},
        locals={"paid": "long"},
    )
    driver.migrate(second(root), tasks={"Pay": "Settle"}, variables={"amount": "paid"})
    driver.do(commands.ResumeCase())
    assert (driver.enabled(), driver.value("paid")) == (["Ship"], "5")


def test_a_case_that_is_checked_out_waits_and_a_second_move_does_nothing():
    driver, target = Driver(load("start > A > end")).launch(), second("start > B > end")
    driver.do(commands.Reserve(("A",), MONDAY + DAY), ANNA)
    assert "offline work" in refused(driver, target, tasks={"A": "B"}).message
    driver.wait(DAY).migrate(target, tasks={"A": "B"})
    assert "already" in driver.migrate(target, tasks={"A": "B"}).warnings[0]
    assert not driver.last.changed
