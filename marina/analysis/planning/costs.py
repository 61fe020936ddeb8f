"""What tasks cost, as a person's file or a tenant's history gives it."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from marina.core.json_text import parse_json
from marina.core.limits import INSTANCES_PER_TASK, SPECIFICATION_BYTES
from marina.core.model import Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import fold, read_table, refusal_at, text_of_table

Time = Annotated[float, msgspec.Meta(ge=0, le=1e15)]

_NUMBERS = ("cost", "cores", "overhead", "admin", "instances")
_COLUMNS = ("task", *_NUMBERS, "net", "to")


class Cost(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """On q > 1 cores the task takes `cost / q + overhead + admin * (q - 1)`.

    With `to`, this is instead the cost of re-arranging the task's data for that later task.
    """

    task: str  # its id or name
    cost: Time | None = None  # may be left out where only `instances` is given
    cores: Annotated[int, msgspec.Meta(ge=1)] = 1  # the most that it can use
    overhead: Time = 0.0
    admin: Time = 0.0
    instances: Annotated[int, msgspec.Meta(ge=0, le=INSTANCES_PER_TASK)] = 0  # 0: as the model says
    net: str = ""
    to: str = ""
    line: int = 0


def read_costs(data: bytes) -> list[Cost]:
    """Reads costs from a workbook, CSV or JSON.

    JSON is a list of rows, or an object with a cost or a row for each task.
    """
    if len(data) > SPECIFICATION_BYTES:
        raise Refusal(Cause.LIMIT, f"A costs file may have at most {SPECIFICATION_BYTES:,} bytes.")
    text = text_of_table(data)
    return _from_json(text) if text.lstrip().startswith(("{", "[")) else _from_table(data)


def _from_table(data: bytes) -> list[Cost]:
    table = read_table(data, _COLUMNS, required=("task", "cost"))
    for column in table.columns:
        if column not in _COLUMNS and (meant := _nearest(fold(column), _COLUMNS, 0.8)):
            raise refusal_at(table.header_line, f'There is no column "{column}". {meant}', column)
    return [
        _cost(
            {name: str(row.cells[name]) for name in _COLUMNS if row.cells.get(name)} | numbers,
            row.line,
        )
        for row, numbers in zip(table.rows, table.numbers(_NUMBERS), strict=True)
    ]


def _from_json(text: str) -> list[Cost]:
    rows = parse_json(text)
    if isinstance(rows, dict):
        rows = [
            {"task": task} | (row if isinstance(row, dict) else {"cost": row})
            for task, row in rows.items()
        ]
    if not all(isinstance(row, dict) for row in rows):
        raise refusal_at(0, 'Each entry must be an object, such as {"task": "Check", "cost": 2}.')
    return [_cost({fold(key): v for key, v in row.items() if v is not None}, 0) for row in rows]


def _cost(fields: dict[str, Any], line: int) -> Cost:
    try:
        cost = msgspec.convert(fields | {"line": line}, Cost, strict=False)
    except msgspec.ValidationError as error:
        reason, _, column = str(error).partition(" - at `$.")
        column = column.rstrip("`")
        whose = f'For "{fields["task"]}"' if "task" in fields else "In this row"
        if column in _NUMBERS:
            wanted = "a whole number" if column in ("cores", "instances") else "a number"
            limit = "".join(re.findall(r"[<>]= [\d.e+]*\d", reason))
            reason = f"{column} must be {wanted} {limit}".strip() + f', but is "{fields[column]}"'
        elif "missing" in reason:
            reason = "the task is missing"
        raise refusal_at(line, f"{whose}, {reason}.", column) from None
    if cost.cost is None and (cost.to or not cost.instances):
        raise refusal_at(line, f'For "{cost.task}", the cost is missing.', "cost")
    return cost


def _nearest(name: str, names: Iterable[str], cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(name, names, 1, cutoff)
    return f'Did you mean "{close[0]}"?' if close else ""


@dataclass(slots=True)
class CostTable:
    tasks: dict[Task, Cost] = field(default_factory=dict)
    rearrangements: dict[tuple[Task, Task], Cost] = field(default_factory=dict)

    def work(self, task: Task) -> float | None:
        return self.tasks[task].cost if task in self.tasks else None


def assign(spec: Specification, costs: Iterable[Cost]) -> CostTable:
    """Finds the tasks that the rows mean. A row without a net is for that task in every net."""
    directory, cost_table = _TaskIndex(spec), CostTable()
    for cost in costs:
        tasks = directory.find(cost.task, cost)
        if not cost.to:
            for task in tasks:
                _check_consistent(cost_table.tasks.setdefault(task, cost), cost)
            continue
        pairs = [(a, b) for a in tasks for b in directory.find(cost.to, cost) if a.net == b.net]
        if not pairs:
            raise refusal_at(cost.line, f'"{cost.task}" and "{cost.to}" are not in the same net.')
        for pair in pairs:
            _check_consistent(cost_table.rearrangements.setdefault(pair, cost), cost)
    return cost_table


def _check_consistent(first: Cost, second: Cost) -> None:
    if any(getattr(first, name) != getattr(second, name) for name in _NUMBERS):
        where = f" on line {first.line}" if first.line else ""
        raise refusal_at(second.line, f'"{second.task}" already has another cost{where}.')


class _TaskIndex:
    def __init__(self, spec: Specification) -> None:
        self._by_id: dict[str, list[Task]] = defaultdict(list)
        self._by_likeness: dict[str, list[Task]] = defaultdict(list)
        for net in spec.nets.values():
            for task in net.tasks.values():
                self._by_id[task.id].append(task)
                for key in {fold(task.id), fold(task.name or task.id)}:
                    self._by_likeness[key].append(task)

    def find(self, name: str, cost: Cost) -> list[Task]:
        for found in (self._by_id.get(name, []), self._by_likeness.get(fold(name), [])):
            tasks = [task for task in found if not cost.net or fold(task.net) == fold(cost.net)]
            if len({task.id for task in tasks}) > 1:
                ids = ", ".join(task.id for task in tasks[:5])
                raise refusal_at(cost.line, f'"{name}" could be any of {ids}. Use the id.', "task")
            if tasks:
                return tasks
        where = f'The net "{cost.net}"' if cost.net else "The specification"
        advice = _nearest(name, self._by_id.keys() - {name})
        raise refusal_at(cost.line, f'{where} has no task "{name}". {advice}'.strip(), "task")
