"""`marina bulk` and `marina cases erase`."""

from tests.rest.test_case_changes import FIRST, SECOND

PERMITS = "specification=Permit"


def test_a_search_is_moved_cancelled_and_erased_after_a_question(marina, client):
    client.specifications.upload(FIRST.encode())
    one, two, early = (client.cases.launch("Permit").id for _ in range(3))
    for case in (one, two):
        client.items.complete(f"{case}:Register", {"cost": 120})
    client.specifications.upload(SECOND.encode())
    assert "is not FILTER=VALUE" in marina("bulk", "suspend", "colour=red", code=2)
    assert "2030-01-31" in marina("bulk", "suspend", "started_from=today", code=2)
    assert "3 done" in marina("bulk", "suspend", "state=running", "state=scheduled")
    job = marina("bulk", "resume", "started_from=2020-01-01T00:00:00Z", "--detach", "--json")
    assert "3 done" in marina("bulk", "wait", job["id"])
    mapping = ("--task", "Check=Assess", "--variable", "cost=fee", "--set", "zone=North")
    moved = marina("bulk", "migrate", PERMITS, *mapping, "--yes", code=4)
    assert "2 done" in moved and f"Case {early}: Cannot move" in moved
    assert "Cannot move" in marina("bulk", "results", 3, "--outcome", "failed")
    assert "will cancel 3 cases" in marina("bulk", "cancel", "all", stdin="n\n", code=1)
    assert marina("bulk", "list", "--json")[0]["state"] == "cancelled"
    assert "cancel it first" in marina("cases", "erase", one, "--yes", code=4)
    assert "3 done" in marina("bulk", "cancel", "all", stdin="y\n")
    marina("cases", "erase", one, stdin="n\n", code=1)
    assert "Erased 1 of 1" in marina("cases", "erase", one, stdin="y\n")
    assert "2 done" in marina("bulk", "erase", PERMITS, "--yes")
    assert len(marina("cases", "erasures", "--json")) == 3
