import re
import subprocess
import sys
import time

from marina.cli import tenant
from testbed.corpus import ROOT
from testbed.databases import free_port
from testbed.models import instances, list_type, model, net, task
from tests.client.background import HELLO, REQUEST

LAUNCH = ("cases", "launch", "hello", "applicant=Ada", "cost=120")


def test_a_case_is_taken_from_launch_to_end(marina):
    assert marina(*LAUNCH) == "Case 1 is running. Its work: 1:Check\n"
    assert re.search(
        r"cost +120\n\nAsks for\n  complete +true or", marina("items", "show", "1:Check")
    )
    marina("cases", "correct", "1", "cost=7")
    started = marina("items", "start", "1:Check", "--json")
    assert started["data"]["cost"] == 7
    assert "is suspended" in marina("items", "suspend", started["id"])
    marina("items", "resume", started["id"])
    marina("items", "release", started["id"])
    marina("items", "complete", started["id"], "complete=yes")
    assert "still running" in marina("cases", "wait", "1", "--timeout", "0", code=4)
    marina("items", "complete", "1:Approve", "--data", "@-", stdin='{"approved": true}')
    assert marina("cases", "wait", "1", "--json")["output"] == {"approved": True}
    assert "case.completed" in marina("cases", "history", "1")
    assert "<trace" in marina("cases", "xes", "1")


def test_cases_and_items_are_listed_by_content(marina, client):
    client.cases.launch("hello", REQUEST)
    client.cases.launch("hello", {"applicant": "Jansen", "cost": 1200})
    until = time.monotonic() + 30
    while len(list(client.cases.search(where="cost>0"))) < 2:
        assert time.monotonic() < until
        time.sleep(0.1)
    assert [one["id"] for one in marina("cases", "list", "-q", "JANS", "--json")] == ["2"]
    found = marina("items", "list", "--where", "cost>100", "--where", "cost<200", "--json")
    assert [one["id"] for one in found] == ["1:Check"]


def test_lists_filter_and_say_when_they_are_cut_short(marina, client):
    for _ in range(3):
        client.cases.launch("hello", REQUEST)
    assert "Case 9: There is no case 9." in marina("cases", "cancel", "1", "9", code=3)
    marina("cases", "suspend", "2")
    listed = marina("cases", "list", "--state", "open", "--since", "2020-01-01", "--json")
    assert [(one["id"], one["state"]) for one in listed] == [("3", "running"), ("2", "suspended")]
    assert "There are more" in marina("cases", "list", "--limit", "2")
    assert "There are more" not in marina("cases", "list", "--limit", "3")
    assert [one["id"] for one in marina("items", "list", "--case", "3", "--json")] == ["3:Check"]


def test_specifications_come_and_go(marina, tmp_path):
    marina("specifications", "download", "hello", "-o", tmp_path / "back.yawl")
    assert re.search("Approve +Hello +manual", marina("specifications", "show", "hello"))
    assert '"approved"' in marina("specifications", "schema", "hello", "Approve")
    assert marina("specifications", "draw", "hello").startswith("<svg")
    marina("specifications", "unload", "hello")
    assert marina("specifications", "list", "--json") == []
    assert "Uploaded hello 1.0.\n" in marina("specifications", "upload", tmp_path / "back.yawl")
    (tmp_path / "bad.yawl").write_bytes(HELLO.read_bytes()[:900])
    assert "line" in marina("specifications", "upload", tmp_path / "bad.yawl", code=1).lower()


def test_an_instance_is_added_and_an_incident_retried(marina, client):
    each = task("Each", instances=instances("entries", dynamic=True))
    root = net("List", "start > Each > end", each, inputs={"entries": "List"})
    client.specifications.upload(model(root, uri="list", schema=list_type()).encode())
    marina("cases", "launch", "list", "entries.item=a")
    marina("items", "start", "1:Each")
    assert marina("items", "add", "1.1:Each", "item=b") == "Added 1.2:Each.\n"
    [lease] = client.leases.take("Each")
    client.leases.fail(lease.id, "No paper", retries=0)
    [incident] = marina("incidents", "list", "--json")
    marina("incidents", "retry", incident["id"])
    assert marina("incidents", "list") == "There are no incidents.\n"


def test_keys_webhooks_and_people_are_managed(marina, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/"
    hook = marina("webhooks", "create", url, "--event", "case.completed", "--json")["id"]
    changed = marina("webhooks", "change", hook, "--description", "Billing", "--json")
    assert (changed["url"], changed["events"]) == (url, ["case.completed"])
    marina("webhooks", "delete", hook)
    assert marina("webhooks", "list", "--json") == []
    marina("people", "import", "-", stdin="login,roles\nclerk1,Clerk\n")
    shown = marina("people", "import", "-", "--dry-run", stdin="login,roles\nclerk1,Head\n")
    assert re.search("clerk1 +roles +Clerk +Head", shown)
    assert re.search("clerk1 .* Clerk", marina("people", "list"))
    marina("people", "remove", "clerk1")
    key = marina("keys", "create", "reports", "--read-only", "--json")
    monkeypatch.setenv("MARINA_API_KEY", marina("keys", "rotate", key["id"], "--json")["key"])
    assert "reports" in marina("keys", "list")
    assert "scope administer" in marina("keys", "revoke", "1", code=5)


def test_the_exit_code_tells_the_kind_of_failure(marina, monkeypatch, tmp_path):
    assert "<cost> must be a whole number" in marina(*LAUNCH[:4], "cost=1,5", code=1)
    assert "more than once" in marina(*LAUNCH, "cost=2", code=1)
    assert "not JSON" in marina(*LAUNCH, "--data", "{cost", code=1)
    assert "UTF-8" in marina(*LAUNCH, "--reference", "\udcff", code=1)
    assert "Cannot read" in marina(*LAUNCH[:3], "--from", tmp_path / "none.csv", code=1)
    marina(*LAUNCH, "--dry-run", code=2)
    marina("cases", "show", "1", code=3)
    monkeypatch.setattr(tenant.connect, "__defaults__", (0,))
    nowhere = f"http://127.0.0.1:{free_port()}"
    assert nowhere in marina("cases", "--url", nowhere, "list", code=6)
    monkeypatch.delenv("MARINA_API_KEY")
    assert "MARINA_API_KEY" in marina("cases", "list", code=5)


def test_others_text_stays_text(marina, client):
    text = "\x9b2J[bold]\u202e\nx"
    client.cases.launch("hello", REQUEST | {"applicant": text}, reference=f"\x1b]0;{text}")
    client.leases.fail(client.leases.take("Check")[0].id, f"\x1b[31m{text}", retries=0)
    for arguments in ("cases list", "cases show 1", "cases history 1", "incidents list"):
        printed = marina(*arguments.split())
        assert "2J[bold]  x" in printed and not set(printed) & set("\x1b\x9b\u202e")
    assert marina("cases", "show", "1", "--json")["data"]["applicant"] == text


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "marina", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"httpx", "lxml", "sqlalchemy", "fastapi", "ray", "asyncio", "pydantic"}
