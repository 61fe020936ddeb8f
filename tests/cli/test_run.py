import os
import pty
import subprocess
import sys

import pytest

from testbed.corpus import ROOT
from testbed.models import model, net, task
from tests.client.background import HELLO

COMPLAINT = ROOT / "examples" / "complaint.yawl"
REQUEST = ("applicant=Ada", "cost=120")
ANSWERED = """
# The first inquiry is the clerk's, and the second is added on the way.
"Register complaint" questions.inquiry.department=Roads "questions.inquiry.question=Why {not}?"
add Investigate inquiry.department=Legal inquiry.question=Liable?
Look_into
Look_into
Review
1
Answer {"answer": "Sorry"}
"""


def test_a_script_takes_a_case_through_subnets_and_past_a_timer(command):
    script = f"{ANSWERED}Object objection=No\nundo\nwait\nLapse\nClose\n"
    ran = command("run", COMPLAINT, "citizen=A", "complaint=B", "--json", stdin=script)
    assert ran["done"][-3:] == ["Answer", "Lapse", "Close"] and ran["output"]["answer"] == "Sorry"
    asked = [inquiry["question"] for inquiry in ran["data"]["findings"]["inquiry"]]
    assert sorted(asked) == ["Liable?", "Why {not}?"]


def test_a_huge_file_is_refused_before_it_fills_the_memory(command, tmp_path):
    with (tmp_path / "dump").open("wb") as dump:
        dump.truncate(1 << 40)
    assert "Is it the right file?" in command("run", dump.name, code=1)


def test_a_script_stops_at_the_line_that_is_refused(command):
    def run(script, code):
        return command("run", HELLO, *REQUEST, stdin=script, code=code)

    assert 'Line 2: "Approve" cannot be done now. What can: Check.' in run("data\nApprove", 4)
    assert "Line 1: <complete> must be" in run("Check complete=perhaps", 1)
    assert "never closed" in run("Check 'complete", 1)
    assert "Still to do: Approve." in run("Check complete=no", 4)
    assert "<cost> is missing" in command("run", HELLO, "applicant=Ada", code=1)


@pytest.mark.parametrize("file", sorted((ROOT / "examples").glob("*.yawl")), ids=lambda f: f.stem)
def test_every_example_runs_to_its_end_by_itself(command, file):
    assert command("run", file, "--auto", "--json")["state"] == "completed"


def test_at_a_terminal_it_asks_for_each_value_and_forgives_mistakes():
    ours, theirs = pty.openpty()
    os.write(ours, b"much\n120\nApprove\n\nyes\nundo\n1\nno\nApprove approved=yes\n")
    command = [sys.executable, "-X", "importtime", "-m", "marina", "run", HELLO, "applicant=Ada"]
    done = subprocess.run(command, cwd=ROOT, stdin=theirs, capture_output=True, text=True)
    os.close(ours), os.close(theirs)
    assert done.returncode == 0 and done.stdout.endswith("Output\n  approved  true\n")
    assert done.stdout.count("cost (a whole number): ") == done.stdout.count("Completed Check") == 2
    assert "cannot be done now" in done.stderr
    assert not {"ray", "sqlalchemy", "httpx"} & set(done.stderr.split())


def test_running_or_checking_a_file_names_what_is_ignored(command, tmp_path):
    own_form = task("A", xml="<customForm>http://forms.example/a</customForm>")
    (file := tmp_path / "form.yawl").write_text(model(net("Net", "start > A > end", own_form)))
    assert "in place of a custom form" in command("run", file, "--auto")
    assert "in place of a custom form" in command("check", file)
