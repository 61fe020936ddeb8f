"""Comparisons in text take a date and time without a zone as the tenant's."""

import pytest

from marina.core.calendars import Calendar
from marina.core.expressions import holds
from marina.core.notations.files import as_text, check_model
from marina.core.step_context import StepContext

MODEL = """
model: m
input: {at: datetime}
tasks:
  A:
    next:
      B: %s
      end: otherwise
  B:
"""
MIDNIGHT_UTC = 1_799_020_800_000  # 4 January 2027


@pytest.mark.parametrize(
    ("zone", "condition", "at", "expected"),
    [
        ("Europe/Amsterdam", "at < now()", "2027-01-04T00:30:00", True),
        ("Europe/Amsterdam", "at < now()", "2027-01-04T00:30:00Z", False),
        ("Europe/Amsterdam", "at < now()", "", False),
        ("Europe/Amsterdam", "now() = at + days(1)", "2027-01-03T01:00:00", True),
        ("America/New_York", "at < now()", "2027-01-03T19:30:00", False),
        ("UTC", "at < now()", "2027-01-04T00:30:00", False),
        ("Asia/Tokyo", "at = '2027-01-04T09:00:00'", "2027-01-04T00:00:00Z", True),
    ],
)
def test_a_time_without_a_zone_is_local(zone, condition, at, expected):
    (spec,) = check_model(MODEL % condition).specifications
    (predicate,) = (flow.predicate for flow in spec.find_task("A").flows if flow.predicate)
    context = StepContext(MIDNIGHT_UTC, calendar=Calendar(zone))
    assert holds(predicate, "M", {"at": f"<at>{at}</at>"}, context) is expected


def test_such_a_comparison_converts_back_to_text():
    assert "B: at < now()" in as_text(check_model(check_model(MODEL % "at < now()").yawl))
