"""Reads running cases in the form in which YAWL exports them."""

from marina.core.commands import Adopt
from marina.core.documents import Element, parse, serialize
from marina.core.items import FINISHED, Item, Status
from marina.core.kernel.case import above
from marina.core.limits import CASE_DATA_BYTES, INSTANCES_PER_TASK
from marina.core.model import Net, Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import NetView
from marina_router.services.cases import whole_case

_REMOVED = (Status.CANCELLED, Status.CANCELLED_BY_CASE, Status.WITHDRAWN, Status.DISCARDED)


def cases_in(export: str) -> list[Element]:
    return parse(export, 3 * CASE_DATA_BYTES).findall("case")


class ExportedCase:
    def __init__(self, case: Element) -> None:
        self._case = case
        self._runners = sorted(case.findall("runners/runner"), key=lambda one: len(_id_of(one)))
        if not self._runners:
            raise _unreadable("it has no <runner>")
        root = self._runners[0]
        self.number = whole_case(_id_of(root))
        self.specification = root.findtext("specificationid/identifier") or root.findtext(
            "specificationid/uri", ""
        )
        self.version = root.findtext("specificationid/version", "")

    def participants(self) -> dict[str, list[str]] | None:
        """By task, who did it. YAWL's own export does not say, so `import-yawl` adds it."""
        if (listed := self._case.find("performers")) is None:
            return None
        found: dict[str, list[str]] = {}
        for one in listed.iterfind("performer"):
            found.setdefault(one.get("task", ""), []).append(one.text or "")
        return found

    def command(self, model: Specification) -> Adopt:
        return _CaseReader(model, str(self.number), self._runners, self._case).command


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


class _CaseReader:
    def __init__(
        self, model: Specification, case_id: str, runners: list[Element], case: Element
    ) -> None:
        self._model, self._case_id = model, case_id
        self._views: dict[str, NetView] = {}
        root = runners[0]
        suspended = root.findtext("executionstatus") in ("Suspending", "Suspended")
        self.command = Adopt([], [], suspended, root.findtext("observer", ""))
        self._ended: set[str] = set()  # the paths of subnets
        for runner in runners:
            path = self._path(_id_of(runner))
            own = _places(runner, "identifier/locations/location")
            if path and (above(path) in self._ended or not _is_running_instance(own)):
                self._ended.add(path)
            else:
                self._read_net(runner, path, own)
        for item in case.findall("workitems/item"):
            self._read_item(item)

    def _path(self, case_id: str) -> str:
        if not f"{case_id}.".startswith(f"{self._case_id}."):
            raise _unreadable(f"{case_id} is not a part of case {self._case_id}")
        return case_id.removeprefix(self._case_id)

    def _net_of(self, runner: Element, path: str) -> Net:
        if not path:
            return self._model.root
        outer, name = self._views.get(above(path)), runner.findtext("containingtask", "")
        task = outer and self._model.nets[outer.net].tasks.get(name)
        if not (outer and task and name in outer.busy and task.decomposition in self._model.nets):
            raise _unreadable(f"the subnet {self._case_id}{path} belongs to no busy composite task")
        outer.busy[name].append(path)
        return self._model.nets[task.decomposition]

    def _read_net(self, runner: Element, path: str, places: list[str]) -> None:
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
        if not self._is_left_over(item):
            self.command.items.append(item)

    def _is_left_over(self, item: Item) -> bool:
        """Whether an exported item was removed, or belongs to a task or net that is over."""
        is_child = item.path not in self._views and item.path not in self._ended
        net_path = above(item.path) if is_child else item.path
        if item.status in _REMOVED or net_path in self._ended:
            return True
        is_over = net_path in self._views and item.task not in self._views[net_path].busy
        return is_over and (item.status is Status.PARENT or item.status in FINISHED)


def _is_running_instance(places: list[str]) -> bool:
    """Whether a subnet still runs: YAWL also exports the runner of one that ended.

    It is marked as complete while its task is busy, and is in no place of that task afterwards.
    """
    stages = {place.partition("[")[0] for place in places if place.endswith("]")}
    return "mi_complete" not in stages and bool(stages & {"mi_active", "mi_executing"})


def _finished(task: Element) -> int:
    """The number of a task's instances that have finished.

    Marina's own export counts finished subnets, since it does not keep their ids.
    """
    count = task.findtext("finished", "")
    return min(int(count), INSTANCES_PER_TASK) if _is_small(count) else 0


def _is_small(number: str) -> bool:
    return number.isascii() and number.isdigit() and len(number) <= 6
