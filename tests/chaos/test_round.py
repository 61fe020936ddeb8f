"""The chaos command itself, briefly."""

import re
import shutil
import subprocess
import sys
from collections import Counter
from random import Random

import pytest

from testbed.corpus import ROOT
from testbed.databases import postgresql_programs
from tests.chaos.environment import can_isolate
from tests.chaos.faults import FAULTS, deal
from tests.chaos.unfenced import copy_without_fencing

ANYWHERE = (
    *("kill-engine", "kill-router", "kill-management", "kill-worker", "freeze-engine"),
    *("freeze-engine-until-replaced", "freeze-router", "swap-engine", "fail-listener"),
    *("restart-database", "lose-commit-reply", "delay-commit", "lose-transaction-reply"),
)
AS_ROOT = ("cut-engine-link", "cut-engine-link-until-replaced", "fill-disk")


needs_postgresql = pytest.mark.skipif(
    not postgresql_programs(), reason="PostgreSQL is not installed"
)


def play(kinds, faults, *options):
    """The exit status and the report."""
    command = [
        sys.executable,
        "-m",
        "tests.chaos",
        "--seed",
        "1",
        "--faults",
        str(faults),
        *options,
    ]
    with subprocess.Popen([*command, "--only", *kinds], cwd=ROOT, stdout=subprocess.PIPE) as played:
        try:
            report = played.communicate()[0].decode()
        finally:
            played.terminate()  # on which it stops all that it has started
    return played.returncode, report


@needs_postgresql
@pytest.mark.timeout(900)
def test_a_short_round_finds_no_violation():
    kinds = ANYWHERE + (AS_ROOT if can_isolate() else ())
    status, report = play(kinds, len(kinds))
    assert status == 0, report
    assert f"\n{len(kinds)} faults:" in report
    load = ("acknowledged", "refused", "Child", "Desk", "Endless", "noisy launches", "moves")
    for seen in (*load, "messages", "Inbox", "service", "webhook", "reads", "cases met"):
        assert re.search(rf"[1-9]\d* {seen}", report), report


@needs_postgresql
@pytest.mark.timeout(900)
def test_a_short_round_without_fencing_fails():
    """Only these faults leave an old epoch able to write. They go on until the damage shows."""
    kinds = ("freeze-engine-until-replaced", "delay-commit")
    status, report = play(kinds, 60, "--no-fencing", "--fail-fast")
    assert status == 1, report
    assert re.search(
        r"violations: .*(stale read|false announcement|lost|forked history)", report
    ), report
    shutil.rmtree(re.search("with logs in (.+)", report)[1])


def test_a_seed_fixes_the_faults_and_a_full_round_has_every_kind():
    dealt = deal(list(FAULTS), 200, Random(7))
    assert dealt == deal(list(FAULTS), 200, Random(7)) != deal(list(FAULTS), 200, Random(8))
    assert Counter(dealt) == {name: fault.weight for name, fault in FAULTS.items()}


def test_the_fence_can_still_be_removed_from_a_copy(tmp_path):
    commits = "marina/store/postgresql.py"
    assert (copy_without_fencing(tmp_path) / commits).read_text() != (ROOT / commits).read_text()
