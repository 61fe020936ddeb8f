"""A result that comes during a suspension is kept, and takes effect after it."""

import pytest

from marina.core import commands, events
from marina.core.items import Actor
from marina.core.refusals import Cause
from testbed.models import load, net, task
from tests.automation.test_order import Automated
from tests.kernel.driver import ADMIN, DAY, HOUR, MONDAY, Driver, document

WORKER = Actor("worker", "lease:1")
ITEM = ".1:A"
SWITCHES = [
    (commands.SuspendCase(), commands.ResumeCase()),
    (commands.SuspendItem(ITEM), commands.ResumeItem(ITEM)),
]


def counting(**options):
    first = task("A", reads="n", writes="n", **options)
    return load(net("Net", "start > A > B > end", first, locals={"n": "long=1"}))


def result(n):
    return commands.CompleteItem(ITEM, document(n=n), merge=True, keep=commands.Keep.IF_SUSPENDED)


def leased(suspend, **options):
    case = Driver(counting(**options)).launch()
    case.start("A", WORKER, MONDAY + HOUR)
    case.do(suspend, ADMIN)
    return case


@pytest.mark.parametrize(("suspend", "resume"), SWITCHES)
def test_a_workers_result_outlasts_its_lease(suspend, resume):
    case = leased(suspend)
    assert case.refused(result("x"), WORKER).cause is Cause.INVALID
    case.refused(result(3), Actor("other", "lease:2"))
    case.do(result(2), WORKER)
    case.refused(result(3), WORKER)
    assert (case.wait(DAY).value("n"), case.enabled()) == ("1", [])
    case.do(resume, ADMIN)
    assert (case.wait(0).value("n"), case.enabled()) == ("2", ["B"])
    assert case.seen(events.ItemFailed) == []


@pytest.mark.parametrize(("suspend", "resume"), SWITCHES)
def test_a_codelets_result_waits_too(suspend, resume):
    case = Automated(counting(codelet="Own")).launch()
    (item,) = case.running()
    case.do(suspend, ADMIN)
    case.answer(item, n=2)
    assert (case.wait(DAY).value("n"), case.running()) == ("1", [])
    case.do(resume, ADMIN)
    assert (case.value("n"), case.enabled(), case.seen(events.ItemFailed)) == ("2", ["B"], [])


@pytest.mark.parametrize(("suspend", "resume"), SWITCHES)
def test_a_workers_failure_is_recorded(suspend, resume):
    case = leased(suspend)
    case.do(commands.FailItem(ITEM, "No such account"), WORKER)
    case.do(resume, ADMIN)
    assert [one.message for one in case.view().incidents] == ["No such account"]


def test_a_later_correction_beats_a_kept_result_and_a_release_drops_it():
    for command, expected in [
        (commands.UpdateCaseData(document(n=9)), ("9", ["B"])),
        (commands.ReleaseItem(ITEM), ("1", [])),
    ]:
        case = leased(commands.SuspendCase())
        case.do(result(2), WORKER)
        case.do(command, ADMIN)
        case.do(commands.ResumeCase())
        assert (case.wait(0).value("n"), case.enabled()) == expected


def test_a_kept_result_that_the_model_refuses_becomes_an_incident():
    choice = task("A", writes="n", when={"B": "1 idiv xs:integer(/Net/n) > 0"})
    case = Driver(load(net("Net", "start > A > B, C > end", choice, locals={"n": "long"}))).launch()
    case.start("A", WORKER, MONDAY + HOUR)
    case.do(commands.SuspendCase())
    case.do(result(0), WORKER)
    case.do(commands.ResumeCase())
    (incident,) = case.wait(0).view().incidents
    case.do(commands.RetryIncident(incident.serial))
    assert case.complete("A", n=1).enabled() == ["B"]
