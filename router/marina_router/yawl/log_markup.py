"""Interface E's keys and records.

YAWL's keys are row numbers in its log. Marina keeps no such rows, so a key spells out where the
thing is: in which case or specification, and at which place within it.
"""

from zlib import crc32

from marina.core.caching import cached
from marina.core.documents import parse, serialize
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification
from marina_router.routing.router import Tenant
from marina_router.services.destinations import service_named
from marina_router.services.process_log import CaseLog, Datum, Entry, Instance
from marina_router.services.yawl_xml.markup import attributes, boolean, element, elements

NONE = -1


def key_of(owner: int, ordinal: int) -> int:
    """Join an owner and an ordinal into one key. The last digit counts the ordinal's digits."""
    return int(f"{owner}{ordinal}{len(str(ordinal))}")


def split_key(key: int) -> tuple[int, int]:
    rest, digits = divmod(max(key, 0), 10)
    owner, ordinal = divmod(rest, 10**digits)
    return (owner, ordinal) if digits and owner else (0, 0)


def service_key(name: str) -> int:
    return crc32(name.encode()) if name else NONE


class Catalogue:
    """The nets, tasks and data types of a specification, each at a fixed place."""

    def __init__(self, model: Specification) -> None:
        nets = [model.root, *(net for net in model.nets.values() if net is not model.root)]
        types = {"string"} | {variable.type for _, variable in model.declared_variables()}
        self.entries = [
            *(("net", net.id, "") for net in nets),
            *(("task", net.id, task) for net in nets for task in net.tasks),
            *(("type", name, "") for name in sorted(types)),
        ]
        self.places = {entry: place for place, entry in enumerate(self.entries)}
        schema = parse(model.schema, SPECIFICATION_BYTES) if model.schema else ()
        self.definitions = {one.get("name", ""): serialize(one) for one in schema}

    def data_type(self, specification_id: int, name: str) -> str:
        place = self.places.get(("type", name, ""))  # an earlier version may have had others
        key = NONE if place is None else key_of(specification_id, place)
        fields = elements(name=name, definition=self.definitions.get(name, name) if name else "")
        return f'<datatype key="{key}">{fields}</datatype>'


@cached
def catalogue_of(model: Specification) -> Catalogue:
    return Catalogue(model)


class Records:
    """Writes the parts of one case's log: as flat rows, or in full with all that they hold."""

    def __init__(self, tenant: Tenant, log: CaseLog) -> None:
        self.log = log
        self._tenant = tenant
        self._catalogue = catalogue_of(log.model)

    def key(self, part: Instance | Entry | Datum | None) -> int:
        return key_of(self.log.case.number, part.ordinal) if part else NONE

    def case_id(self, instance: Instance) -> str:
        return f"{self.log.case.number}{instance.path}"

    def _model_key(self, kind: str, name: str, task: str = "") -> int:
        place = self._catalogue.places.get((kind, name, task))
        return NONE if place is None else key_of(self.log.case.specification_id, place)

    def _task_key(self, instance: Instance) -> int:
        task = instance.task
        return self._model_key("task", task.net, task.id) if task else NONE

    def event_row(self, entry: Entry) -> str:
        fields = elements(
            instanceKey=self.key(entry.instance),
            descriptor=entry.descriptor,
            timestamp=entry.at,
            serviceKey=service_key(entry.actor),
            rootNetInstanceKey=self.key(self.log.root),
        )
        return f'<event key="{self.key(entry)}">{fields}</event>'

    def instance_row(self, instance: Instance) -> str:
        if instance.task:
            tag = "taskInstance"
            keys = elements(
                taskKey=self._task_key(instance),
                parentNetKey=self.key(instance.within),
                parentTaskKey=self.key(instance.parent),
            )
        else:
            tag = "netInstance"
            keys = elements(
                netKey=self._model_key("net", instance.net),
                parentTaskInstanceKey=self.key(instance.within),
            )
        case_id = element("caseid", self.case_id(instance))
        return f'<{tag} key="{self.key(instance)}">{case_id}{keys}</{tag}>'

    def datum_row(self, entry: Entry, datum: Datum) -> str:
        keys = elements(eventKey=self.key(entry), datatypeKey=self._model_key("type", datum.type))
        return self._datum(datum, keys)

    def _datum(self, datum: Datum, rest: str) -> str:
        fields = elements(name=datum.name, value=datum.value, descriptor=datum.descriptor)
        return f'<dataitem key="{self.key(datum)}">{fields}{rest}</dataitem>'

    def in_full(self, top: Instance) -> str:
        pieces = []
        pending: list[Instance | str] = [top]  # recursion may be deeper than Python's stack
        while pending:
            if isinstance(part := pending.pop(), str):
                pieces.append(part)
            else:
                pieces += [self._opening(part), *map(self._event, part.entries)]
                pending.append("</taskinstance>" if part.task else "</netinstance>")
                pending += reversed(part.contents)
        return "".join(pieces)

    def _opening(self, instance: Instance) -> str:
        key = self.key(instance)
        if (task := instance.task) is None:
            net = {"name": instance.net, "key": str(self._model_key("net", instance.net))}
            root = boolean(instance is self.log.root)
            return f'<netinstance key="{key}" root="{root}"><net{attributes(net)}/>'
        fields = elements(
            name=task.id,
            parentNetKey=self._model_key("net", task.net),
            childNetKey=self._model_key("net", task.decomposition),
        )
        return (
            f'<taskinstance key="{key}"><task key="{self._task_key(instance)}">{fields}</task>'
            + element("caseid", self.case_id(instance))
        )

    def _event(self, entry: Entry) -> str:
        pieces = [elements(descriptor=entry.descriptor, timestamp=entry.at)]
        if entry.actor:
            service = service_named(self._tenant, entry.actor)
            fields = elements(name=entry.actor, url=service.url if service else "")
            pieces.append(f'<service key="{service_key(entry.actor)}">{fields}</service>')
        for datum in entry.data:
            data_type = self._catalogue.data_type(self.log.case.specification_id, datum.type)
            pieces.append(self._datum(datum, data_type))
        return f'<event key="{self.key(entry)}">{"".join(pieces)}</event>'
