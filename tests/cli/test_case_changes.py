"""`marina cases migrate` and `repair`, and with them the client's methods."""

from tests.rest.test_case_changes import FIRST, SECOND

MAPPING = ("--task", "Check=Assess", "--variable", "cost=fee")


def test_cases_are_sorted_moved_repaired_and_cancelled(marina, client):
    client.specifications.upload(FIRST.encode())
    one, two, early = (client.cases.launch("Permit").id for _ in range(3))
    for case in (one, two):
        client.items.complete(f"{case}:Register", {"cost": 120})
    client.specifications.upload(SECOND.encode())
    assert "Check is enabled" in marina("cases", "migrate", one, "--dry-run", code=4)
    assert "OLD=NEW" in marina("cases", "migrate", one, "--task", "Check", code=2)
    sorted_out = marina("cases", "migrate", one, two, early, *MAPPING, "--dry-run", code=4)
    assert "Would move 2 of 3 cases" in sorted_out
    assert f"Case {early}: Cannot move" in sorted_out
    unmapped = ("--task", "Check=Assess", "--dry-run")
    dropped = f"Case {one} and 1 more: The new version has no variable for cost"
    assert dropped in marina("cases", "migrate", one, two, *unmapped)
    assert "and 1 more: The new version has no variable for cost" in marina(
        "bulk", "migrate", "all", *unmapped, code=4
    )
    moved = marina("cases", "migrate", one, *MAPPING, "--set", "zone=North")
    assert f"Moved case {one} to version 0.2." in moved
    assert client.cases.data(one) == {"fee": 120, "zone": "North"}
    repair = ("cases", "repair", one, "--cancel", "Assess", "--enable", "Decide")
    assert "needs a reason" in marina(*repair, code=1)
    assert f"New work: {one}:Decide" in marina(*repair, "--reason", "Done on paper")
    marina("cases", "cancel", one, two, "--reason", "Withdrawn")
    history = marina("cases", "history", one)
    assert "Done on paper" in history
    assert "Withdrawn" in history
