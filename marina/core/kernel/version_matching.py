"""Matches a net's tasks, conditions and variables with those of another version."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Literal

from marina.core.model import Condition, Gate, Net, Specification
from marina.core.net_paths import back_arcs, downstream
from marina.core.refusals import Cause, Refusal

_NAMES_COMPARED = 200


def check_names(
    old: Specification, new: Specification, nodes: Mapping[str, str], variables: Mapping[str, str]
) -> None:
    """Refuses a mapping that names something which its version lacks."""
    for before, after in nodes.items():
        is_task = old.find_task(before) is not None
        if not is_task and not any(before in net.conditions for net in old.nets.values()):
            raise lacks(old, "task", before)
        if not any(after in (n.tasks if is_task else n.conditions) for n in new.nets.values()):
            raise lacks(new, "task" if is_task else "condition", after)
    for spec, names in ((old, variables.keys()), (new, variables.values())):
        for name in names:
            if not any(name in net.variables for net in spec.nets.values()):
                raise lacks(spec, "variable", name)


def lacks(
    spec: Specification, kind: Literal["task", "condition", "variable"], name: str
) -> Refusal:
    """Says that a version has nothing of this name, and names the nearest that it has."""
    known = (one for net in spec.nets.values() for one in getattr(net, f"{kind}s"))
    by_lower = {one[:100].lower(): one for one in islice(known, _NAMES_COMPARED)}
    near = get_close_matches(name[:100].lower(), by_lower, 1, 0.7)
    hint = f" Did you mean {by_lower[near[0]]}?" if near else ""
    return Refusal(Cause.INVALID, f"{spec.uri} version {spec.version} has no {kind} {name}.{hint}")


def counterpart(name: str, mapping: Mapping[str, str], known: Collection[str]) -> str:
    """The name in `known` that `name` maps to, or else the same name. Empty if there is none."""
    if mapping.get(name) in known:
        return mapping[name]
    return name if name in known else ""


def counterparts(
    names: Iterable[str], mapping: Mapping[str, str], known: Collection[str]
) -> dict[str, str]:
    """Maps each name that has a counterpart to it.

    An explicit mapping wins over a name that is merely the same.
    """
    found: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name not in mapping):
        if not (match := counterpart(name, mapping, known)):
            continue
        if match not in found:
            found[match] = name
        elif name in mapping:
            raise Refusal(Cause.INVALID, f"{found[match]} and {name} would both become {match}.")
    return {name: match for match, name in found.items()}


@dataclass(slots=True)
class NetMatch:
    old: Net
    new: Net
    mapping: Mapping[str, str]

    def task(self, name: str) -> str:
        return counterpart(name, self.mapping, self.new.tasks)

    def condition(self, name: str, enabled: Collection[str]) -> str:
        """The new version's condition for a token, or an empty text if that is ambiguous.

        A token that enables a work item stays before that task. Any other stays where it is or,
        if that place is gone, goes behind the task that it came from.
        """
        if self.mapping.get(name) in self.new.conditions:
            return self.mapping[name]
        condition = self.old.conditions[name]
        same = self._same(condition)
        open_tasks = [
            new for one in condition.consumers if one in enabled if (new := self.task(one))
        ]
        if open_tasks:
            return self._before(condition, open_tasks, same) or same
        waiting = [new for one in condition.consumers if (new := self.task(one))]
        return same or self._behind(condition, waiting) or self._before(condition, waiting, "")

    def _same(self, condition: Condition) -> str:
        old, new = self.old, self.new
        if condition.id in (old.start, old.end):
            return new.start if condition.id == old.start else new.end
        if not condition.implicit:
            return condition.id if condition.id in new.conditions else ""
        source, target = self.task(condition.producers[0]), self.task(condition.consumers[0])
        flows = new.tasks[source].flows if source else ()
        return next((flow.condition for flow in flows if flow.target == target), "")

    def _unclaimed(self, places: Iterable[str], neighbours: Iterable[str], own: str) -> list[str]:
        """Filters out the places that match one of the condition's neighbours."""
        taken = {self._same(self.old.conditions[name]) for name in neighbours if name != own}
        return [place for place in places if place not in taken]

    def _before(self, condition: Condition, tasks: list[str], same: str) -> str:
        if not tasks:
            return ""
        first, *others = (self.new.tasks[name] for name in tasks)
        places = [one for one in first.inputs if all(one in other.inputs for other in others)]
        if same in places:
            return same
        neighbours = (name for one in condition.consumers for name in self.old.tasks[one].inputs)
        places = self._unclaimed(places, neighbours, condition.id) or places
        if len(places) > 1:
            sources = [new for one in condition.producers if (new := self.task(one))]
            reached = downstream(self.new, sources, back_arcs(self.new))
            places = [place for place in places if place in reached] or places
        if len(places) > 1 and first.join is not Gate.AND:  # then any of them enables it
            return min(places, key=lambda place: len(self.new.conditions[place].consumers))
        return places[0] if len(places) == 1 else ""

    def _behind(self, condition: Condition, waiting: list[str]) -> str:
        if len(condition.producers) != 1 or not (source := self.task(condition.producers[0])):
            return ""
        places = self._unclaimed(
            (flow.condition for flow in self.new.tasks[source].flows),
            (flow.condition for flow in self.old.tasks[condition.producers[0]].flows),
            condition.id,
        )
        if len(places) > 1:
            loops = back_arcs(self.new)
            places = [p for p in places if not downstream(self.new, [p], loops).isdisjoint(waiting)]
        return places[0] if len(places) == 1 else ""
