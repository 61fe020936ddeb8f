"""The test kit, used as its users would."""

import subprocess
import sys
import tomllib
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from marina import BusinessError, TaskFailed, Worker
from marina.testing import Refusal, Response
from testbed.corpus import ROOT

VEHICLES = "GET https://vehicles.example.org/plates/*"
SHIPPING = """
model: shipping
input: {weight: decimal, day: date}
output: {price: decimal = 0}
variables: {problem: text}
tasks:
  Quote:
    by: worker
    reads: [weight, day]
    writes: [price]
    catches: [too heavy]
    error_variable: problem
    next:
      Apologise: problem = 'too heavy'
      end: otherwise
  Apologise: {}
"""
SHOP = """
model: shop
input: {order: text}
output: {paid: boolean = false}
tasks:
  Ask: {send: bill, key: order, reads: [order]}
  Await:
    race: [Paid, Lapse]
  Paid: {receive: payment, key: order, writes: [paid], next: end}
  Lapse: {wait: 30 days}
---
model: bank
start_message: bill
input: {order: text}
variables: {paid: boolean = true}
tasks:
  Authorise: {}
  Tell: {send: payment, key: order, reads: [paid]}
"""


def parking(workflow):
    workflow.load("examples/parking.yaml")
    workflow.http(VEHICLES, json={"weight": 2100})
    workflow.add_person("ann", "Front office", "Inspector")
    workflow.add_person("bob", "Inspector")
    return workflow.launch("parking", plate="AB 12", address="Quay 1")


def shipping(workflow, function, raise_errors=True, **options):
    worker = Worker(**options)
    worker.task("Quote", retries=2, backoff_seconds=60)(function)
    workflow.load_text(SHIPPING)
    workflow.add_worker(worker, raise_errors=raise_errors)
    return workflow.launch("shipping", weight=2.5, day=date(2030, 1, 8))


def test_a_permit_with_a_look_up_a_payment_and_four_eyes(workflow):
    case = parking(workflow)
    with pytest.raises(Refusal, match="bob may not do Intake: it is offered to ann"):
        case.complete("Intake", by="bob")
    case.complete("Intake", by="ann")
    assert [one.url for one in workflow.requests] == ["https://vehicles.example.org/plates/AB%2012"]
    case.assert_enabled("Check space", "Check_address")
    case.complete("Check address", by="ann", resident=True)
    case.complete("Check space", {"space_free": True})
    assert case.awaited == [("payment", "AB 12")]
    assert [one.id for one in workflow.send("payment", "AB 12", {"amount": 120.5})] == [case.id]
    assert case.input("Decide")["fee"] == Decimal("120.5")
    assert case.offered_to("Decide") == {"bob"}
    with pytest.raises(Refusal, match="four eyes"):
        case.complete("Decide", by="ann", granted=True, reason="")
    case.complete("Decide", by="bob", granted=True, reason="Fine")
    case.assert_completed(granted=True)
    checks = "Check address", "Check space"
    case.assert_path("Intake", "Look up vehicle", "Work out fee", *checks, "Payment", "Decide")


def test_deadlines_follow_the_clock(workflow):
    case = parking(workflow)
    case.complete("Intake")
    workflow.advance(days=6)
    assert case.overdue == []
    workflow.advance(days=2)
    assert (case.overdue, case.reminders, case.is_overdue) == (["Check space"], [], False)
    workflow.advance(weeks=7)
    assert (case.reminders, case.is_overdue) == (["case"], True)
    assert workflow.now == datetime(2030, 3, 5, 9, tzinfo=UTC)
    with pytest.raises(ValueError, match="cannot go back"):
        workflow.advance(days=-1)


def test_overdue_work_is_offered_to_the_role_that_it_escalates_to(workflow):
    workflow.load_text("model: m\ntasks:\n  Do: {role: Clerk, due: 1 day, escalate_to: Boss}")
    workflow.add_person("eve", "boss")
    case = workflow.launch("m")
    assert case.offered_to("Do") == set()
    workflow.advance(hours=25)
    case.complete("Do", by="eve")
    case.assert_completed()


def test_a_call_is_retried_when_the_clock_moves_and_a_refused_one_is_an_incident(workflow):
    case = parking(workflow)
    answers = iter([Response(503), Response(404), Response(json={"weight": 900})])
    workflow.http(VEHICLES, lambda request: next(answers))
    case.complete("Intake")
    assert (len(workflow.requests), case.incidents) == (1, [])
    workflow.advance(seconds=2)
    assert "status 404" in case.incidents[0]
    case.retry()
    assert case.data["fee"] == 80


def test_a_call_without_a_stand_in_says_what_to_add(workflow):
    workflow.load("examples/parking.yaml")
    case = workflow.launch("parking", plate="X", address="Y")
    with pytest.raises(AssertionError, match=r'workflow.http\("GET https://vehicles.*/X"'):
        case.complete("Intake")


async def test_a_worker_gets_the_job_that_production_gives_also_within_an_event_loop(workflow):
    @dataclass
    class Parcel:
        weight: Decimal
        day: date

    async def quote(job):
        assert (job.item.id, job.data["day"]) == ("1.1:Quote", "2030-01-08")
        return {"price": job.data_as(Parcel).weight * 4}

    shipping(workflow, quote).assert_completed(price=10)


def test_a_business_error_takes_its_own_path(workflow):
    def quote(job):
        raise BusinessError("too heavy", "Over 2 kg")

    case = shipping(workflow, quote)
    assert (case.errors, case.enabled, case.path) == (["too heavy"], ["Apologise"], ["Quote"])


def test_a_worker_of_another_model_leaves_the_task_to_the_test(workflow):
    case = shipping(workflow, lambda job: {"price": 1}, specification="other")
    case.throw("Quote", "too heavy")
    case.assert_enabled("Apologise")


def test_a_failed_job_is_retried_with_back_off_and_then_an_incident(workflow):
    times = []

    def quote(job):
        times.append(f"{workflow.now:%H:%M}")
        raise TaskFailed("The carrier is away")

    case = shipping(workflow, quote)
    workflow.advance(hours=1)
    assert times == ["09:00", "09:01", "09:03"]
    assert "The carrier is away" in case.incidents[0]


def test_a_bug_in_a_worker_reaches_the_test_unless_that_wants_the_incident(workflow):
    with pytest.raises(KeyError, match="wieght"):
        shipping(workflow, lambda job: job.data["wieght"])
    other = type(workflow)()
    case = shipping(other, lambda job: {"price": "cheap"}, raise_errors=False)
    other.advance(hours=1)
    assert "The worker's result was refused" in case.incidents[0]


def test_models_exchange_messages_and_an_unanswered_one_lapses(workflow):
    workflow.load_text(SHOP)
    paid, unpaid = (workflow.launch("shop", order=order) for order in "AB")
    assert workflow.sent == [("bill", "A", {"order": "A"}), ("bill", "B", {"order": "B"})]
    workflow.cases[1].complete("Authorise")
    paid.assert_completed(paid=True)
    workflow.advance(days=30)
    unpaid.assert_path("Ask", "Lapse")
    unpaid.assert_completed(paid=False)


@pytest.mark.parametrize(("days", "awaited"), [(6, 0), (8, 1)])
def test_an_early_message_is_kept_for_a_week(workflow, days, awaited):
    case = parking(workflow)
    assert workflow.send("payment", "AB 12", {"amount": 1}) == []
    workflow.advance(days=days)
    case.complete("Intake")
    assert len(case.awaited) == awaited


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda c: c.assert_path("Intake", "Decide"), 'Expected "Decide" as step 2, but found "Lo'),
        (lambda c: c.assert_path("Intake"), "Expected nothing as step 2"),
        (lambda c: c.assert_passed("Work out fee", "Intake"), '"Intake" after "Work out fee"'),
        (lambda c: c.assert_not_passed("Intake"), 'not to have passed "Intake"'),
        (lambda c: c.assert_enabled("Decide"), r"but found \['Check address', 'Check space'\]"),
        (lambda c: c.assert_completed(), "but it is running"),
        (lambda c: c.complete("Decide"), '"Decide" cannot be done now'),
    ],
)
def test_a_failure_shows_the_path_and_what_the_case_waits_for(workflow, check, message):
    case = parking(workflow)
    case.complete("Intake", by="ann")
    with pytest.raises(AssertionError, match=message) as failure:
        check(case)
    assert "1. 2030-01-07 09:00  Intake, by ann" in str(failure.value)
    assert 'Waits for: the message "payment" with key "AB 12"' in str(failure.value)


def test_a_misspelt_task_never_passes(workflow):
    with pytest.raises(AssertionError, match='Did you mean "Decide"'):
        parking(workflow).assert_not_passed("Deside")


def test_yawl_and_bpmn_run_too(workflow):
    workflow.load(ROOT / "examples/pricing.yawl")
    workflow.load("examples/expenses.bpmn")
    assert workflow.launch("pricing", quantity=3).state == "completed"
    assert workflow.launch("expenses").enabled


def test_the_plugin_is_an_entry_point_and_loads_next_to_nothing():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (module,) = project["entry-points"]["pytest11"].values()
    code = f"""
import sys, {module}
print(sorted(name for name in sys.modules if name.startswith("marina")))
from marina.testing import Workflow
print(sorted({{"ray", "sqlalchemy", "fastapi", "saxonche"}} & set(sys.modules)))"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT)
    assert printed.splitlines() == [str(["marina", "marina.testing", module]), "[]"]


def test_the_manuals_test_passes(workflow):
    page = (ROOT / "docs/testing-models.md").read_text()
    defined = {}
    exec(page.partition("<<'END'\n")[2].partition("\nEND\n")[0], defined)
    defined["test_a_resident_who_pays_gets_a_permit"](workflow)
    assert workflow.cases[0].state == "completed"
