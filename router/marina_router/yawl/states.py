"""Where a running case's tokens are, as YAWL tells it."""

from collections import defaultdict

from marina.core.items import FINISHED, Status
from marina.core.kernel.case import above
from marina.core.model import Net, Specification, Task
from marina.core.views import CaseView
from marina_router.services.cases import whole_case
from marina_router.services.yawl_xml.markup import attributes, element
from marina_router.yawl.calls import B, Call, action


class Marking:
    def __init__(self, model: Specification, number: int, case: CaseView) -> None:
        self.model, self.number, self.case = model, number, case
        self.nets = {net.path: net for net in case.nets}
        self.tasks: dict[str, Task] = {}  # of each instance, by its path
        self.stages: dict[str, str] = {}
        for net in case.nets:
            for task, paths in net.busy.items():
                self.tasks |= dict.fromkeys(paths, model.task(net.net, task))
                self.stages |= dict.fromkeys(paths, "executing")
        for item in case.items:
            if item.parent is not None:
                self.tasks[item.path] = model.task(item.net, item.task)
                started = "executing" if item.started_at and item.status is not Status.FIRED else ""
                self.stages[item.path] = (
                    "complete" if item.status in FINISHED else started or "entered"
                )

    def task_name(self, task: Task) -> str:
        kind = "CompositeTask" if task.decomposition in self.model.nets else "AtomicTask"
        return f"{kind}:{task.id}"

    def inner_places(self, path: str) -> list[str]:
        if (task := self.tasks.get(path)) is None:
            return []
        return [f"mi_{stage}[{self.task_name(task)}]" for stage in ("active", self.stages[path])]


def condition_name(net: Net, condition: str, prefix: str) -> str:
    prefixes = {net.start: "InputCondition:", net.end: "OutputCondition:"}
    return prefixes.get(condition, prefix) + condition


async def marking_of(call: Call, number: int) -> Marking:
    case = await call.running_case(number)
    return Marking(await call.model(case.specification_id), number, case.reply)


@action(B, "getCaseState")
async def case_state(call: Call) -> str:
    marking = await marking_of(call, whole_case(call.form["caseID"]))
    model, number = marking.model, marking.number
    pieces = []
    for view in marking.case.nets:
        net = model.nets[view.net]
        pieces += [
            _condition(net, name, f"{number}{view.path}", n) for name, n in view.tokens.items()
        ]
    inside: dict[tuple[str, str], dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for path, task in marking.tasks.items():
        for place in marking.inner_places(path):
            inside[above(path), task.id][place] += element("identifier", f"{number}{path}")
    for view in marking.case.nets:
        for task in (model.task(view.net, name) for name in view.busy):
            named = {"id": marking.task_name(task), "name": task.decomposition}
            places = "".join(
                f"<internalCondition{attributes({'id': place})}>{ids}</internalCondition>"
                for place, ids in inside[view.path, task.id].items()
            )
            pieces.append(f"<task{attributes(named)}>{places}</task>")
    named = {"caseID": str(number), "specID": f"{model.uri} - version {model.version}"}
    return f"<caseState{attributes(named)}>{''.join(pieces)}</caseState>"


def _condition(net: Net, name: str, case_id: str, tokens: int) -> str:
    condition = net.conditions[name]
    named = {
        "id": condition_name(net, name, "Condition:"),
        "name": condition.name or "null",
        "documentation": condition.documentation or "null",
    }
    flows = "".join(
        f"<nextElementRef{attributes({'id': task, 'documentation': ''})}/>"
        for task in condition.consumers
    )
    ids = element("identifier", case_id) * tokens
    return f"<condition{attributes(named)}>{ids}<flowsInto>{flows}</flowsInto></condition>"
