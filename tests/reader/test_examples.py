import random

import pytest

from marina.core import commands
from marina.core.datatypes import sample_document, to_json
from marina.core.items import Status
from marina.core.reader import read_specifications
from testbed.corpus import ROOT
from tests.kernel.driver import DAY, Driver


def launched(name):
    spec = read_specifications((ROOT / "examples" / f"{name}.yawl").read_bytes())[0]
    case = Driver(spec)
    case.do(commands.Launch(sample_document(spec, spec.root.inputs, spec.root.id)))
    return case


def work(case, chance, until=""):
    """Completes manual tasks with sample data and random answers. Returns their names."""
    done = []
    while items := [i for i in case.items(Status.ENABLED) if i.task != "Lapse"]:
        if any(item.task == until for item in items):
            break
        item = chance.choice(items)
        called = case.spec.gateways[case.spec.find_task(item.task).decomposition]
        data = sample_document(case.spec, called.outputs, called.id)
        data = data.replace("true", chance.choice(["true", "false"]))
        case.do(commands.CompleteItem(item.id, data, start=True))
        done.append(item.task)
    return done


@pytest.mark.parametrize("name", ["hello", "permit", "complaint"])
def test_every_task_of_an_example_can_be_done_and_its_cases_complete(name):
    done = set()
    for seed in range(8):
        case = launched(name)
        done.update(work(case, random.Random(seed)))
        assert case.case.state == "completed"
    assert done == case.spec.gateways.keys() - {"Lapse"}


def test_a_complaint_lapses_after_two_weeks():
    case = launched("complaint")
    work(case, random.Random(0), until="Accept")
    assert case.wait(13 * DAY).item("Lapse").blocked
    assert not case.wait(DAY).item("Lapse").blocked
    assert case.complete("Lapse").enabled() == ["Close"]
    data = to_json(case.spec, case.spec.root.variables, case.view().data)
    assert (data["outcome"], len(data["findings"]["inquiry"])) == ("lapsed", 1)
