"""Text as analysts type it, run in the test kit."""

import pytest

from marina.testing import Workflow


def launched(tasks):
    workflow = Workflow()
    workflow.http("*", json={"area": "n/a"})
    workflow.load_text(f"model: m\nvariables: {{area: decimal = 5}}\ntasks:\n{tasks}")
    return workflow, workflow.launch("m")


@pytest.mark.parametrize(
    "term", ["5 working days", "5 business days", "5 workdays", "5\xa0workdays"]
)
def test_working_days_by_any_name_skip_the_weekend(term):
    workflow, case = launched(f"  A: {{due: {term}}}")
    workflow.advance(days=6)
    assert case.overdue == []
    workflow.advance(days=2)
    assert case.overdue == ["A"]


def test_a_response_that_is_no_number_is_quoted():
    _, case = launched("  A: {http: GET https://example.org/, writes: [area]}")
    assert 'but is "n/a"' in case.incidents[0]


def test_a_dollar_sign_before_a_value():
    _, case = launched("""  A: {reads: {note: {text: "Pay {'$'}{area}"}}}""")
    assert case.input("A") == {"note": "Pay $5"}


def test_a_query_that_fails_names_the_line_of_the_text():
    _, case = launched("  A:\n    set: {area: 1 / (area - 5)}")
    assert "at line 5 failed" in case.incidents[0]
