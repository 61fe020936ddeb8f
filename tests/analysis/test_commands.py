import json

import pytest
from typer.testing import CliRunner

from marina.cli.main import build
from marina.core.documents import parse
from testbed.corpus import ROOT
from testbed.models import load, model, net, task
from tests.analysis.test_configuring import NO_HERITAGE

STUCK = model(
    net(
        "Net",
        "start > Pick > A, B > Join > end",
        task("Pick", split="xor"),
        task("Join", join="and"),
    )
)
CLINIC, PERMIT = (ROOT / "examples" / f"{name}.yawl" for name in ("clinic", "permit"))


def marina(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)))


@pytest.mark.parametrize(
    ("text", "seconds", "code", "verdict"),
    [
        (CLINIC.read_text(), 600, 0, "sound"),
        (STUCK, 600, 1, "unsound"),
        ("<nonsense", 600, 2, "unreadable"),
        (STUCK, 0, 3, "undecided"),
    ],
    ids=range(4),
)
def test_check_exits_by_its_verdict(tmp_path, text, seconds, code, verdict):
    (tmp_path / "model.yawl").write_text(text)
    result = marina("check", tmp_path / "model.yawl", "--json", "--seconds", seconds)
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (code, verdict)


def test_check_prints_and_draws_the_run(tmp_path):
    (tmp_path / "model.yawl").write_text(STUCK)
    result = marina("check", tmp_path / "model.yawl", "--svg", tmp_path / "a.svg", "--seconds", 600)
    assert '1. Start "Pick"' in result.stdout
    assert parse((tmp_path / "a.svg").read_bytes()).tag.endswith("svg")


def test_partitions_are_listed_drawn_and_explained(tmp_path):
    result = marina("partitions", CLINIC, "--json", "--max-tasks", 4, "--svg", tmp_path / "a.svg")
    [found] = json.loads(result.stdout)["partitions"]
    assert found["tasks"] == ["Record_visit", "Test_viral_load", "Store_plasma", "Prescribe"]
    assert (tmp_path / "a.svg").read_text().count("Group 1") >= 4
    assert "One person" in str(
        marina("partitions", CLINIC, "--why", "Schedule_visit,Look_up_client").exception
    )


def test_configure_reads_choices_as_an_editor_on_windows_saves_them(tmp_path):
    (tmp_path / "ours.json").write_text(json.dumps(NO_HERITAGE, indent=2), "utf-16", newline="\r\n")
    assert (
        "Heritage"
        not in load(marina("configure", PERMIT, tmp_path / "ours.json").stdout).root.tasks
    )
    assert "Zoning+Heritage" in marina("configure", PERMIT).stdout
