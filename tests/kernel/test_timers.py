import random
from datetime import datetime

import pytest

from marina.core import commands, events
from marina.core.calendars import Calendar
from marina.core.items import Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.models import instances, list_type, load, net, task, timer
from tests.kernel.driver import DAY, HOUR, MONDAY, Driver, document, listed

LATE = {"Late": "timer(A) = 'expired'"}


def timed(setting, *, variables=None, schema="", **options):
    first = task("A", timer=setting, when=LATE, **options)
    root = net("Net", "start > A > Late, InTime > end", first, inputs=variables)
    return Driver(load(root, schema=schema))


def test_an_enabled_item_is_skipped_when_its_timer_expires():
    case = timed(timer("PT1H")).launch()
    assert case.case.due == case.item("A").timer_expiry == MONDAY + HOUR
    assert not case.wait(HOUR - 1).last.changed
    assert [(type(e), e.item.id, e.item.status) for e in case.wait(1).last.events] == [
        (events.ItemChanged, ":A", Status.PARENT),
        (events.ItemChanged, ".1:A", Status.EXECUTING),
        (events.ItemChanged, ".1:A", Status.COMPLETE),
        (events.ItemEnabled, ":Late", Status.ENABLED),
        (events.TimerExpired, ":A", Status.PARENT),
    ]


def test_a_timer_on_start_waits_for_the_check_out_and_forces_completion():
    case = timed(timer("PT1H", trigger="OnExecuting")).launch().wait(DAY)
    assert case.start("A").timer_expiry == MONDAY + DAY + HOUR
    assert case.wait(9 * DAY).enabled() == ["Late"]
    assert [e.item.status for e in case.seen(events.TimerExpired)] == [Status.FORCED_COMPLETE]


def test_work_that_is_done_in_time_closes_its_timer():
    case = timed(timer(expiry=MONDAY + HOUR)).launch().complete("A")
    assert (case.enabled(), case.case.due) == (["InTime"], 0)
    assert case.view().nets[0].timers == {"A": "closed"}


def test_a_timer_is_named_by_its_label_also_within_a_larger_predicate():
    when = {"B": "timer(Ask twice) = 'closed' or timer(A) = 'active'", "C": "timer(A) != 'closed'"}
    first = task("A", name="Ask twice", split="or", timer=timer("PT1H"), when=when)
    spec = load(net("Net", "start > A > B, C, D > end", first))
    assert Driver(spec).launch().complete("A").enabled() == ["B"]
    assert Driver(spec).launch().wait(HOUR).enabled() == ["C"]


def test_a_timeout_ends_every_instance():
    each = instances("list", into="list")
    case = timed(timer("PT1H"), variables={"list": "List"}, schema=list_type(), instances=each)
    case.launch(list=listed(1, 2, 3)).start("A")
    case.do(commands.CompleteItem(".2:A", document(item="two"), start=True))
    assert (case.wait(HOUR).enabled(), case.value("list")) == (["Late"], "two,1,3")


def test_a_timeout_is_not_stalled_by_output_only_variables():
    variables = {"list": "List", "day": "date", "n": "long"}
    case = timed(timer("PT1H"), variables=variables, schema=list_type(), writes="list day n")
    case.launch(list=listed("kept"), day="2027-01-01", n=5).wait(HOUR)
    assert case.enabled() == ["Late"]
    assert [case.value(name) for name in variables] == ["kept", "2027-01-01", "0"]


@pytest.mark.parametrize("trigger", ["OnEnabled", "OnExecuting"])
def test_a_timer_in_a_loop_never_fires_for_an_earlier_round(trigger):
    looping = task("A", timer=timer("PT2H", trigger=trigger), when=LATE)
    case = Driver(load(net("Net", "start > A > Late, B; B > A; Late > end", looping))).launch()
    case.start("A")
    case.wait(HOUR).complete("A", "B").start("A")
    assert case.wait(HOUR).item("A").status is Status.EXECUTING
    assert case.wait(HOUR).enabled() == ["Late"]


@pytest.mark.parametrize(
    ("value", "due"),
    [
        ("<expiry>P1M</expiry>", 31 * DAY),
        ("<expiry>P6D</expiry><workdays>true</workdays>", 8 * DAY),
        ("<expiry>P6D</expiry><workdays>false</workdays>", 6 * DAY),
        ("<expiry>2027-01-04T03:00:00+01:00</expiry>", 2 * HOUR),
        ("<expiry>2027-01-05T00:00:00</expiry>", DAY),
        (f"<expiry>{MONDAY + 7}</expiry>", 7),
        ("<expiry>PT{/Net/hours/text()}H</expiry>", 3 * HOUR),
    ],
)
def test_a_timer_can_come_from_a_variable(value, due):
    case = timed(timer(variable="limit"), variables={"limit": "YTimerType", "hours": "long"})
    case.launch(limit=f"<trigger>OnEnabled</trigger>{value}", hours=3)
    assert case.case.due == MONDAY + due


MOMENTS = {
    "2030-01-31": "2030-01-31T00:00Z",
    "2030-01-31Z": "2030-01-31T00:00Z",
    "2030-01-31+10:00": "2030-01-30T14:00Z",
    "2030-01-31-05:30": "2030-01-31T05:30Z",
    "2030-12-31T24:00:00": "2031-01-01T00:00Z",
    "2030-01-31T24:00:00.000+14:00": "2030-01-31T10:00Z",
    "2030-01-31T08:15:30.123456789Z": "2030-01-31T08:15:30.123Z",
    "2030-01-31T08:15:30.5-00:00": "2030-01-31T08:15:30.500Z",
    "2030-01-31 08:15": "2030-01-31T08:15Z",
    "2400-02-29": "2400-02-29T00:00Z",
    "12030-01-31": "9999-01-01T00:00Z",
    "-0044-03-15": "1970-01-01T00:00:00.001Z",
    "+1900000000000": "2030-03-17T17:46:40Z",
}
DURATIONS = {
    "P1Y2M3DT4H5M6.7S": "2028-03-07T04:05:06.700Z",
    "PT.5S": "2027-01-04T00:00:00.500Z",
    "PT1M5.S": "2027-01-04T00:01:05Z",
    "PT36H": "2027-01-05T12:00Z",
    "-P1M": "2027-01-04T00:00Z",
}
QUERIES = {
    "{current-date() + xs:dayTimeDuration('P3D')}": "2027-01-07T00:00Z",
    "{current-dateTime() + xs:yearMonthDuration('P1M')}": "2027-02-04T00:00Z",
}


def milliseconds(moment):
    return round(datetime.fromisoformat(moment).timestamp() * 1000)


@pytest.mark.parametrize(("written", "due"), (MOMENTS | DURATIONS | QUERIES).items())
def test_a_variable_may_hold_any_xsd_date_time_or_duration(written, due):
    case = timed(timer(variable="when"), variables={"when": "string"}).launch(when=f" {written}\n")
    assert case.case.due == milliseconds(due)


@pytest.mark.parametrize(("written", "due"), (MOMENTS | DURATIONS).items())
def test_so_may_the_file(written, due):
    setting = timer(written) if written in DURATIONS else timer(expiry=written)
    assert timed(setting).launch().case.due == milliseconds(due)


def test_a_file_with_an_expiry_that_is_no_time_is_refused():
    with pytest.raises(Refusal, match=r'<expiry> must be a date.*there is no "2030-02-30"'):
        timed(timer(expiry="2030-02-30"))


@pytest.mark.parametrize(
    "wrong", ["soon", "2030-01-31x10:00", "2030-01-31T24:00:01", "P99999999999Y", "P1.5M"]
)
@pytest.mark.parametrize("empty", [False, True])
def test_a_variable_that_is_no_time_is_an_incident_until_it_is_corrected(wrong, empty):
    case = timed(timer(variable="limit"), variables={"limit": "YTimerType"}, empty=empty)
    case.launch(limit=f"<trigger>OnEnabled</trigger><expiry>{wrong}</expiry>")
    (incident,) = case.view().incidents
    case.refused(commands.RetryIncident(incident.serial))
    right = "<trigger>OnEnabled</trigger><expiry>PT1H</expiry>"
    case.do(commands.UpdateCaseData(document(limit=right)))
    case.do(commands.RetryIncident(incident.serial))
    assert case.wait(HOUR).enabled() == ["Late"]


def test_working_time_equals_counting_hours_on_weekdays():
    chance = random.Random(1)
    for _ in range(200):
        start, hours = chance.randrange(24 * 14), chance.randint(1, 400)
        weekdays = [hour for hour in range(start, 2000) if hour // 24 % 7 < 5]
        expected = MONDAY + weekdays[hours] * HOUR
        assert Calendar().after_working_time(MONDAY + start * HOUR, hours * HOUR) == expected


def test_a_timer_on_an_empty_task_is_a_delay_that_can_be_cancelled():
    waiting = task("Wait", empty=True, timer=timer("PT1H"))
    root = net("Net", "start > A > Wait, B > Z > end", waiting, task("B", cancels="Wait"))
    case = Driver(load(root)).launch().complete("A")
    assert case.wait(HOUR).enabled() == ["B", "Z"]
    assert Driver(load(root)).launch().complete("A", "B").case.due == 0


def test_an_automated_task_waits_for_its_timer():
    case = timed(timer("PT1H"), automated=True).launch()
    assert case.item("A").blocked
    assert not case.wait(HOUR).item("A").blocked
    assert len(case.seen(events.TimerExpired)) == 1


def test_a_delayed_launch_starts_when_it_is_due_unless_it_is_cancelled():
    started, cancelled = Driver(load("start > A > end")), Driver(load("start > A > end"))
    for case in started, cancelled:
        case.do(commands.Launch(start_at=MONDAY + DAY, reference="r1"))
        assert (case.view().state, case.items()) == (CaseState.SCHEDULED, [])
    cancelled.do(commands.CancelCase())
    assert cancelled.case.due == 0
    assert (started.wait(DAY).enabled(), started.view().reference) == (["A"], "r1")
    assert started.seen(events.CaseStarted)[0].delayed


def test_a_suspended_case_refuses_work_and_holds_its_timers():
    case = timed(timer("PT1H")).launch()
    case.do(commands.SuspendCase())
    assert case.refused(commands.StartItem(":A")).cause is Cause.CONFLICT
    assert (case.wait(DAY).enabled(), case.case.due) == (["A"], 0)
    case.do(commands.ResumeCase())
    assert case.case.due == MONDAY + HOUR
    assert case.wait(0).enabled() == ["Late"]


def two_timers(offload):
    slow = task("A", timer=timer("PT1H"), completed={"n": "<n>{sum(1 to 3)}</n>"})
    flows = "start > S > B, A; A > A2 > end; B > B2 > end"
    root = net("Net", flows, slow, task("B", timer=timer("PT1H")), locals={"n": "long"})
    case = Driver(load(root), reload=False).launch().complete("S")
    case.context.offload = offload
    return case


def test_a_timeout_that_fails_is_undone_alone_and_becomes_an_incident():
    def too_slow(function, *args):
        raise Refusal(Cause.LIMIT, "The query took too long.")

    case = two_timers(too_slow).wait(HOUR)
    (incident,) = case.view().incidents
    assert (case.enabled(), incident.task, case.case.due) == (["A", "B2"], "A", 0)
    case.context.offload = lambda function, *args: function(*args)
    case.do(commands.RetryIncident(incident.serial))
    assert (case.enabled(), case.value("n")) == (["A2", "B2"], "6")


def test_a_wake_that_is_abandoned_can_be_done_again():
    def abandon(function, *args):
        raise KeyboardInterrupt

    case = two_timers(abandon)
    before = case.view()
    with pytest.raises(KeyboardInterrupt):
        case.wait(HOUR)
    assert case.view() == before
    case.context.offload = lambda function, *args: function(*args)
    assert case.wait(0).enabled() == ["A2", "B2"]


def test_a_loop_of_timers_that_are_always_past_ends_in_an_incident():
    spin = task("A", timer=timer(expiry=1), when={"B": "true()"})
    root = net("Net", "start > A > B, end; B > A", spin, task("B", empty=True))
    case = Driver(load(root)).launch().wait(0)
    assert "never ends" in case.view().incidents[0].message
