import json

import pytest
import typer
from typer.testing import CliRunner

from marina.analysis.planning import plan, read_costs
from marina.cli.commands.plan import register
from marina.core.refusals import Refusal
from testbed.models import load, model, net, task

NET = net("Net", "start > A > B > C > end", task("A", name="Check café"), task("C", name="b"))


def makespan(text):
    return plan(load(NET), 2, read_costs(text.encode())).makespan


@pytest.mark.parametrize(
    "text",
    [
        "task,cost,cores\nA,5,2\nB,4,",
        "Costs for 2024\r\n\r\nTask;Cost;Remark\r\nCHECK CAFÉ;2,5;slow\r\n;;\r\nB;4\r\n",
        "task,to,cost\nA,,2\nA,B,0.5\nB,,4\nB,,4",
        '{"A": 2.5, "B": {"Cost": "4"}}',
        '\ufeff[{"task": "A", "cost": 2.5, "net": "Net"}, {"task": "B", "cost": 4, "to": null}]',
    ],
)
def test_costs_can_be_written_in_many_ways(text):
    assert makespan(text) == 7.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,cost\nAa,1", 'Line 2: The specification has no task "Aa". Did you mean "A"?'),
        ("task,cost\nA,1\nA,2", 'Line 3: "A" already has another cost on line 2.'),
        ("task,cost\nb,1", '"b" could be any of B, C.'),
        ("task,cost\nA,-1", 'Line 2: For "A", cost must be a number >= 0'),
        ("task,cost\nA,soon", 'Line 2: cost must be a number, but is "soon".'),
        ("task,cost\nA,", 'Line 2: For "A", the cost is missing.'),
        ("task,cost\n,1", "Line 2: In this row, the task is missing."),
        ("task,cost,cores\nA,1,1.5", 'cores must be a whole number, but is "1.5"'),
        ("task,cost,core\nA,1,2", 'There is no column "core". Did you mean "cores"?'),
        ("task,to,cost\nB,A,1", '"A" does not come after "B"'),
        ("task,net,cost\nA,Other,1", 'The net "Other" has no task "A".'),
        ('{"A": 1, "A": 2}', '"A" is given more than once'),
        ('[{"\\ud800": 1}]', "half a character"),
        ('{"A": NaN}', "cost must be a number"),
        ('{"A": [1]}', "cost must be a number"),
        ('{"A": {"cost": 1, "speed": 2}}', "speed"),
        ('{\n"A": }', "Expecting value at line 2"),
        ("[1]", "Each entry must be an object"),
        ("[" * 100_000, "levels deep"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_costs_file_is_refused_with_the_cause(text, message):
    with pytest.raises(Refusal) as refused:
        makespan(text)
    assert message in refused.value.message


def test_the_command_prints_a_table_or_json_and_draws_a_chart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.yawl").write_text(model(NET), encoding="utf-8")
    (tmp_path / "costs.csv").write_text("task,cost\nA,2.5\n")
    app = typer.Typer()
    register(app)

    def run(*more):
        return CliRunner().invoke(app, ["net.yawl", "--cores", "2", "--costs", "costs.csv", *more])

    assert "Net takes 4.5 on 2 cores." in run().stdout
    assert "A > B > C (4.5)" in run().stdout
    assert json.loads(run("--json", "--svg", "plan.svg").stdout)["makespan"] == 4.5
    assert "Check café" in (tmp_path / "plan.svg").read_text(encoding="utf-8")
    assert "Cannot write" in str(run("--svg", "missing/plan.svg").exception)
