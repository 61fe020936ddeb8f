"""The dialogue with a person at a terminal."""

import contextlib
import importlib
import re
from collections.abc import Iterator

import typer

from marina.cli import output
from marina.cli.case_data.arguments import Data, Variables, as_cells
from marina.cli.case_data.display import questions
from marina.cli.stepping.steps import StepInterpreter, moment
from marina.core.datatypes import json_from_cells
from marina.core.datatypes.cells import column_shape
from marina.core.datatypes.typed_numbers import readings_of, unambiguous_text
from marina.core.model import Specification
from marina.core.refusals import Refusal
from marina.core.views import ENDED


def ask(spec: Specification, variables: Variables, given: Data) -> Data:
    """Prompts for the values of variables.

    Enter keeps a value, or leaves out one that is optional.
    """
    data: Data = {}
    for name, variable in variables.items():
        one = {name: variable}
        cells = {column: text for column, text in as_cells({name: given.get(name)}) if text}
        for column, kind in questions(spec, one).items():
            _ask_for(spec, one, cells, column, kind)
        data |= json_from_cells(spec, one, cells, plain_numbers=True)
    return data


def _ask_for(
    spec: Specification, variable: Variables, cells: dict[str, str], column: str, kind: str
) -> None:
    default = cells.get(column, "")
    question = output.strip_controls(f"  {column} ({kind}){f' [{default}]' if default else ''}: ")
    while True:
        answer = input(question)
        cells[column] = answer or default
        try:
            json_from_cells(spec, variable, {column: cells[column]}, plain_numbers=not answer)
        except Refusal as refusal:
            output.tell(f"  {refusal}")
        else:
            readings = readings_of(answer, column_shape(spec, variable, column))
            if readings and readings[0] != answer.strip():
                cells[column] = readings[0]
                output.tell(f"  Read as {unambiguous_text(readings[0])}.")
            return


def _work(steps: StepInterpreter) -> Iterator[tuple[str, str, str]]:
    case = steps.case
    for number, item in enumerate(case.work(), 1):
        name = case.task(item).name
        notes = [name] if re.sub(r"\W", "_", name) not in ("", item.task) else []
        notes += [f"in {item.path[1:]}"] if item.path else []
        notes += ["started"] if item.started_at else []
        yield f"  {number}", item.task, ", ".join(notes) or " "
    if case.due:
        yield " ", "wait", f"until {moment(case.due)}"


def run_interactively(steps: StepInterpreter) -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # gives input() its arrow keys
    typer.echo("Type a task's number, Enter for the first, or help.")
    while steps.case.view.state not in ENDED:
        typer.echo()
        output.print_rows(list(_work(steps)) or [("Nothing can be done. Type undo or quit.",)])
        try:
            line = input("> ").strip() or ("1" if steps.case.work() else "wait")
        except EOFError:
            line = "quit"
        if line in ("quit", "exit", "q"):
            return
        try:
            steps.take(line)
        except Refusal as refusal:
            output.tell(str(refusal))
        except (KeyboardInterrupt, EOFError):
            output.tell("\nThe task is as it was.")
