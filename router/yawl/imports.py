"""Takes over running cases in the form in which YAWL exports them."""

from router.operations import cases
from router.operations.cases import whole_case
from router.yawl.calls import B, Call, action, loaded_specification
from router.yawl.clients import service_named
from router.yawl.markup import element
from store.destinations import DEFAULT_WORKLIST
from workflow.commands import Adopt, Reannounce
from workflow.documents import Element, parse, serialize
from workflow.items import Item, Status
from workflow.limits import CASE_DATA_BYTES, INSTANCES_PER_TASK
from workflow.model import Net, Specification
from workflow.refusals import Cause, Refusal
from workflow.views import Items, NetView


@action(B, "importCases")
async def import_cases(call: Call) -> str:
    """Each case stands or falls by itself."""
    exported = parse(call.form["xml"], 3 * CASE_DATA_BYTES).findall("case")
    problems = []
    for position, case in enumerate(exported, 1):
        try:
            await _import(call, case)
        except Refusal as refusal:
            problems.append(
                f"Case {position} of the list: {refusal}" if exported[1:] else str(refusal)
            )
    if len(exported) > len(problems):
        await cases.skip_numbers_in_use(call.router, call.tenant)
    done = f"{len(exported) - len(problems)} case(s) imported successfully"
    if problems:
        raise Refusal(
            Cause.INVALID, " ".join([*problems, f"{done}."] if exported[1:] else problems)
        )
    return element("success", done)


async def _import(call: Call, case: Element) -> None:
    runners = sorted(case.findall("runners/runner"), key=lambda runner: len(_id_of(runner)))
    if not runners:
        raise _unreadable("it has no <runner>")
    root = runners[0]
    number = whole_case(_id_of(root))
    name = root.findtext("specificationid/identifier") or root.findtext("specificationid/uri", "")
    record = loaded_specification(call.tenant, name, root.findtext("specificationid/version", ""))
    command = _Reading(await call.model(record.id), str(number), runners, case).command
    await cases.launch_as(call.router, call.tenant, number, record.id, call.actor, command)
    if not service_named(call.tenant, DEFAULT_WORKLIST):  # Marina's own worklist has to offer them
        await call.run(number, Reannounce(status=Status.ENABLED), Items)


def _unreadable(reason: str) -> Refusal:
    return Refusal(Cause.INVALID, f"Cannot take over the case: {reason}.")


def _id_of(runner: Element) -> str:
    identifier = runner.find("identifier")
    return "" if identifier is None else identifier.get("id", "")


def _places(holder: Element, path: str) -> list[str]:
    return [location.text or "" for location in holder.findall(path)]


def _time(holder: Element, name: str) -> int:
    text = (holder.findtext(name) or "0").strip()
    if not (text.isascii() and text.isdigit() and len(text) <= 14):
        raise _unreadable(f'<{name}> must be a time in milliseconds, but is "{text[:40]}"')
    return int(text)


def _document(holder: Element, name: str) -> str | None:
    found = holder.find(f"{name}/*")
    return None if found is None else serialize(found)


class _Reading:
    def __init__(
        self, model: Specification, case_id: str, runners: list[Element], case: Element
    ) -> None:
        self._model, self._case_id = model, case_id
        self._views: dict[str, NetView] = {}
        root = runners[0]
        suspended = root.findtext("executionstatus") in ("Suspending", "Suspended")
        self.command = Adopt([], [], suspended, root.findtext("observer", ""))
        for runner in runners:
            # YAWL keeps the runner of a finished instance until its task ends.
            own = _places(runner, "identifier/locations/location")
            if not any(place.startswith("mi_complete[") for place in own):
                self._read_net(runner, own)
        for item in case.findall("workitems/item"):
            self._read_item(item)

    def _path(self, case_id: str) -> str:
        if not f"{case_id}.".startswith(f"{self._case_id}."):
            raise _unreadable(f"{case_id} is not a part of case {self._case_id}")
        return case_id.removeprefix(self._case_id)

    def _net_of(self, runner: Element, path: str) -> Net:
        if not path:
            return self._model.root
        above, name = (
            self._views.get(path.rpartition(".")[0]),
            runner.findtext("containingtask", ""),
        )
        task = above and self._model.nets[above.net].tasks.get(name)
        if not (above and task and name in above.busy and task.decomposition in self._model.nets):
            raise _unreadable(f"the subnet {self._case_id}{path} belongs to no busy composite task")
        above.busy[name].append(path)
        return self._model.nets[task.decomposition]

    def _read_net(self, runner: Element, places: list[str]) -> None:
        path = self._path(_id_of(runner))
        net = self._net_of(runner, path)
        data = _document(runner, "netdata") or f"<{net.id}/>"
        view = self._views[path] = NetView(path, net.id, {}, {}, data, _time(runner, "starttime"))
        self.command.nets.append(view)
        inner = _places(runner, "identifier/children/identifier/locations/location")
        for task in runner.findall("busytasks/task"):
            name = task.findtext("name", "")
            view.busy[name] = []
            if due := _time(task, "timerexpiry"):
                view.delays[name] = due
            results = [serialize(result) for result in task.findall("midata/*/*")]
            # Finished subnets count towards the threshold, even if they returned nothing.
            finished = inner.count(f"mi_complete[CompositeTask:{name}]") or _finished(task)
            view.results[name] = results + [""] * (finished - len(results))
        for place in places:
            if place not in net.tasks and not (place.startswith("mi_") and place.endswith("]")):
                name = place.removeprefix("InputCondition:").removeprefix("OutputCondition:")
                view.tokens[name] = view.tokens.get(name, 0) + 1
        ids = {task.name: task.id for task in net.tasks.values()} | {id: id for id in net.tasks}
        for timer in runner.findall("timerstates/timerstate"):
            task_id, state = ids.get(timer.findtext("taskname", "")), timer.findtext("state", "")
            if task_id and state in ("active", "closed", "expired"):
                view.timers[task_id] = state
        children = runner.findall("identifier/children/identifier")
        numbers = (child.get("id", "").rpartition(".")[2] for child in children)
        self.command.children[path] = max((int(n) for n in numbers if _is_small(n)), default=0)

    def _read_item(self, exported: Element) -> None:
        item_id = exported.findtext("id", "").rpartition("!")[0]
        case_id, _, task = item_id.partition(":")
        if (status := exported.findtext("status")) not in list(Status):
            raise _unreadable(f'{item_id} has the status "{status}"')
        path, expiry = self._path(case_id), _time(exported, "timerexpiry")
        never_started = exported.findtext("prevstatus") == Status.FIRED
        item = Item(
            path,
            task,
            "",
            0,
            Status(status),
            _time(exported, "enablement"),
            _time(exported, "firing"),
            0 if never_started and status == Status.SUSPENDED else _time(exported, "start"),
            exported.findtext("client", ""),
            _document(exported, "data"),
            timer_expiry=expiry,
            choice_group=exported.findtext("deferredgroupid", ""),
        )
        self.command.items.append(item)


def _finished(task: Element) -> int:
    """Marina's own export counts finished subnets, since it does not keep their ids."""
    count = task.findtext("finished", "")
    return min(int(count), INSTANCES_PER_TASK) if _is_small(count) else 0


def _is_small(number: str) -> bool:
    return number.isascii() and number.isdigit() and len(number) <= 6
