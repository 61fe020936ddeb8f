"""What a reference model lets its users choose, and how each option is set."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Literal, NoReturn

from msgspec import Struct
from msgspec.structs import replace

from marina.analysis.configuring.choices import Choices, InstanceChoice, Setting, TaskChoice
from marina.core.model import Configuration, Gate, Net, Port, Query, Specification, Task
from marina.core.refusals import Cause, Refusal

_SETTINGS: dict[str, Setting] = {"activated": "allowed", "blocked": "blocked", "hidden": "hidden"}
_MOST_LISTED_FLOWS = 6  # a wider OR-split has only the combinations that its file lists
_BOUNDS = ("minimum", "maximum", "threshold")


class PortOption(Struct, frozen=True):
    name: str
    elements: tuple[str, ...]
    setting: Setting


class Options(Struct, frozen=True):
    """The options of one configurable task."""

    key: str  # its name in `Choices`
    net: str
    task: str
    name: str
    join: tuple[PortOption, ...]
    split: tuple[PortOption, ...]
    cancellation: Literal["allowed", "blocked"] | None  # None if it cancels nothing
    instances: InstanceChoice | None  # a bound that is a query is None, and cannot be set


def options_of(spec: Specification, choices: Choices | None = None) -> list[Options]:
    """The options of each configurable task, as set by the file and then by `choices`."""
    tasks = [
        task
        for net in spec.nets.values()
        for task in net.tasks.values()
        if task.configuration or task.default_configuration
    ]
    namesakes = Counter(task.id for task in tasks)
    keyed = {t.id if namesakes[t.id] == 1 else f"{t.net}/{t.id}": t for t in tasks}
    for key in (choices or {}).keys() - keyed.keys():
        _refuse(f"There is no configurable task {key!r}.", keyed)
    return [
        _chosen(_preset(key, spec.nets[task.net], task), task, (choices or {}).get(key))
        for key, task in keyed.items()
    ]


def neighbours_before(net: Net, task: Task) -> list[str]:
    """What the file shows at the far end of each flow into the task."""
    inputs = (net.conditions[name] for name in task.inputs)
    return [condition.producers[0] if condition.implicit else condition.id for condition in inputs]


def _refuse(problem: str, known: Iterable[str]) -> NoReturn:
    raise Refusal(Cause.INVALID, f"{problem} Choose from: {', '.join(known) or 'none'}.")


def _preset(key: str, net: Net, task: Task) -> Options:
    own = task.configuration or Configuration()
    default = task.default_configuration or Configuration()
    sources, targets = neighbours_before(net, task), [flow.target for flow in task.flows]
    blocked = (own.cancellation or default.cancellation) == "blocked"
    cancels = task.cancels_tasks or task.cancels_conditions
    return Options(
        key,
        net.id,
        task.id,
        task.name or task.id,
        _ports(sources, task.join is Gate.XOR, False, (*default.join, *own.join)),
        _ports(
            targets, task.split is not Gate.AND, task.split is Gate.OR, (*default.split, *own.split)
        ),
        ("blocked" if blocked else "allowed") if cancels else None,
        _preset_instances(task, own if own.instances else default),
    )


def _ports(
    ends: list[str], singly: bool, combined: bool, written: tuple[Port, ...]
) -> tuple[PortOption, ...]:
    """The ports of a join or split, derived from the net: a file can hold stale ones."""
    settings: dict[tuple[str, ...], Setting]
    settings = dict.fromkeys(zip(ends) if singly else [tuple(ends)], "allowed")
    if combined and len(ends) <= _MOST_LISTED_FLOWS:
        sizes = range(1, len(ends) + 1)
        settings = {port: "allowed" for size in sizes for port in combinations(ends, size)}
    for port in written:
        elements = tuple(end for end in ends if end in port.elements)
        if len(elements) == len(set(port.elements)) > 0 and (combined or elements in settings):
            settings[elements] = _SETTINGS.get(port.value, settings.get(elements, "allowed"))
    return tuple(PortOption("+".join(port), port, setting) for port, setting in settings.items())


def constant(query: Query) -> int | None:
    digits = query.text.strip()
    return int(digits) if digits.isdecimal() and len(digits) < 20 else None


def _preset_instances(task: Task, configuration: Configuration) -> InstanceChoice | None:
    """The instance bounds that the file's configuration sets.

    The editor writes the new bounds themselves, although its tags speak of increases.
    """
    if task.instances is None:
        return None
    least, most, enough = (constant(getattr(task.instances, bound)) for bound in _BOUNDS)
    static = not task.instances.dynamic
    if preset := configuration.instances:
        least = least and max(least, preset.minimum_increase)
        most = most and min(most, preset.maximum_decrease if preset.maximum_decrease > 0 else most)
        enough = enough and max(enough, preset.threshold_increase)
        static = static or preset.restrict_to_static
    return InstanceChoice(least, most, enough, static)


def _chosen(preset: Options, task: Task, choice: TaskChoice | None) -> Options:
    if choice is None:
        return preset
    if choice.cancellation and not preset.cancellation:
        raise Refusal(Cause.INVALID, f'"{preset.name}" cancels nothing.')
    return replace(
        preset,
        join=_set_ports(preset.join, choice.join, f'The join of "{preset.name}"'),
        split=_set_ports(preset.split, choice.split, f'The split of "{preset.name}"'),
        cancellation=choice.cancellation or preset.cancellation,
        instances=_tightened(preset, task, choice.instances),
    )


def _set_ports(
    ports: tuple[PortOption, ...], settings: Mapping[str, Setting], side: str
) -> tuple[PortOption, ...]:
    known = {frozenset(port.elements): port for port in ports}
    for name, setting in settings.items():
        elements = frozenset(part.strip() for part in name.split("+"))
        if elements not in known:
            _refuse(f"{side} has no port {name!r}.", (port.name for port in ports))
        known[elements] = replace(known[elements], setting=setting)
    return tuple(known.values())


def _tightened(preset: Options, task: Task, wanted: InstanceChoice) -> InstanceChoice | None:
    if wanted == InstanceChoice():
        return preset.instances
    if task.instances is None or preset.instances is None:
        raise Refusal(Cause.INVALID, f'"{preset.name}" does not have multiple instances.')
    if wanted.static is False and not task.instances.dynamic:
        raise Refusal(Cause.INVALID, f'"{preset.name}" is static, and cannot become dynamic.')
    given = {name: getattr(wanted, name) for name in (*_BOUNDS, "static")}
    for bound in (bound for bound in _BOUNDS if given[bound] is not None):
        limit, subject = constant(getattr(task.instances, bound)), f'The {bound} of "{preset.name}"'
        if limit is None:
            raise Refusal(Cause.INVALID, f"{subject} follows the case's data, and cannot be set.")
        if given[bound] > limit if bound == "maximum" else given[bound] < limit:
            side = "most" if bound == "maximum" else "least"
            raise Refusal(
                Cause.INVALID, f"{subject} must be at {side} {limit}, not {given[bound]}."
            )
    result = replace(preset.instances, **{n: v for n, v in given.items() if v is not None})
    if result.minimum and result.maximum and result.minimum > result.maximum:
        raise Refusal(
            Cause.INVALID,
            f'"{preset.name}" cannot have at least {result.minimum} instances'
            f" and at most {result.maximum}.",
        )
    return result
