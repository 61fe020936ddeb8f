"""Keys with one scope, and acting as a person, on the command line."""

from marina.client import NewPerson

GRANT = b"""
model: grant
input:
  cost: decimal
tasks:
  Check: {role: Clerk, may: [delegate]}
  Sign: {role: Clerk, not_by: Check}
"""


def test_one_key_launches_and_another_works_as_people(marina, client, monkeypatch):
    client.specifications.upload(GRANT)
    client.people.put([NewPerson(login, roles=["Clerk"]) for login in ("ann", "bob")])

    def key(scope):
        options = ("--scope", scope, "--model", "grant", "--days", 30, "--json")
        return marina("keys", "create", scope, *options)["key"]

    launcher, worker = key("launch"), key("work")
    assert "grant" in marina("keys", "list")
    monkeypatch.setenv("MARINA_API_KEY", launcher)
    case = marina("cases", "launch", "grant", "--data", '{"cost": 5}', "--json")["id"]
    assert "scope read or work" in marina("items", "list", code=5)

    monkeypatch.setenv("MARINA_API_KEY", worker)
    check, sign = f"{case}:Check", f"{case}:Sign"
    assert check in marina("items", "worklist", "ann", "--queue", "offered")
    assert f"ann has {check}" in marina("items", "claim", check, "--as", "ann")
    vouched = ("items", "delegate", check, "bob", "--as", "ann", "--override-four-eyes")
    assert "Only an administrator" in marina(*vouched, code=5)
    assert f"bob has {check}" in marina("items", "delegate", check, "bob", "--as", "admin")
    marina("items", "complete", check, "--as", "bob")
    for who in ((), ("--as", "bob")):
        assert "four eyes" in marina("items", "complete", sign, *who, code=5)
    marina("items", "complete", sign, "--override-four-eyes")
    assert client.cases.get(case).state == "completed"
