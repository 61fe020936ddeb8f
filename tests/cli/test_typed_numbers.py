from decimal import Decimal

from marina.cli.stepping.interactive import ask
from tests.client.background import HELLO
from tests.datatypes.kinds import typed


def test_an_argument_with_two_readings_is_refused(command):
    assert "could be 1000 or 1." in command("run", HELLO, "applicant=Ada", "cost=1.000", code=1)


def test_an_answer_is_read_back_and_a_kept_value_is_not_asked_about(monkeypatch, capsys):
    spec, variables = typed(fee="decimal", rate="decimal")
    answers = iter(["1.250", "1,25", ""])
    monkeypatch.setattr("builtins.input", lambda _: next(answers))
    data = ask(spec, variables, {"rate": Decimal("1.125")})
    assert data == {"fee": Decimal("1.25"), "rate": Decimal("1.125")}
    told = capsys.readouterr().err
    assert "could be 1250 or 1.25" in told and "Read as 1.25." in told
