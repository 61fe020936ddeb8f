import subprocess
import sys

from marina.core.notations.files import read_model
from testbed.corpus import ROOT
from tests.notations.meaning import meaning

PERMIT = ROOT / "examples/permit.yaml"


def convert(*arguments):
    command = [sys.executable, "-m", "marina", "convert", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_text_goes_to_yawl_and_back(tmp_path):
    yawl, text = tmp_path / "permit.yawl", tmp_path / "permit.yaml"
    assert convert(PERMIT, yawl).returncode == convert(yawl, text).returncode == 0
    models = [read_model(path.read_bytes()) for path in (PERMIT, yawl, text)]
    assert [model.notation for model in models] == ["yaml", "yawl", "yaml"]
    assert meaning(models[0].specifications[0]) == meaning(models[2].specifications[0])
    assert len(text.read_text().splitlines()) <= 150


def test_nothing_is_overwritten_or_written_in_an_unknown_notation(tmp_path):
    (mine := tmp_path / "mine.yawl").write_text("mine")
    assert "--force" in convert(PERMIT, mine).stderr
    assert ".yaml or .yawl" in convert(PERMIT, tmp_path / "permit.bpmn").stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
