"""Reads who is to do a task."""

from collections.abc import Collection

from marina.core.model import ALLOCATORS, Net, Privilege, Resourcing, Selector
from marina.core.notations.text import keys
from marina.core.notations.text.attributes import id_of
from marina.core.notations.text.nodes import Node, quoted, suggestion
from marina.core.notations.text.variables import variable_named

FOUR_EYES, OTHER_TASK = "SeparationOfDuties", "familiarTask"


def read_people(fields: dict[str, Node], net: Net, tasks: Collection[str]) -> Resourcing | None:
    """`tasks` are the ids in all nets."""
    if keys.PEOPLE.keys().isdisjoint(fields):
        return None
    people = Resourcing()
    people.roles, people.role_variables = _named(fields.get("role"), net)
    people.participants, people.participant_variables = _named(fields.get("user"), net)
    people.filters = _selectors(fields.get("filters"))
    people.constraints = _selectors(fields.get("constraints"))
    for other in fields["not_by"].each() if "not_by" in fields else ():
        people.constraints += (
            Selector(name=FOUR_EYES, parameters={OTHER_TASK: _task(other, tasks)}),
        )
    if node := fields.get("same_as"):
        people.familiar_task = _task(node, tasks)
    people.system_offers = offers_by_itself(people)
    if node := fields.get("offer"):
        people.system_offers = node.choice({"system": True, "user": False})
    if node := fields.get("allocate"):
        people.system_allocates, people.allocator = True, _allocator(node)
    if node := fields.get("auto_start"):
        people.system_starts = node.flag()
    for word, node in fields["may"].entries().items() if "may" in fields else ():
        people.privileges[Node(word, node.line, "may").choice(keys.PRIVILEGES)] = _privilege(node)
    if node := fields.get("needs"):
        needed = node.fields(keys.SECONDARY, '"needs"')
        people.secondary = tuple(
            (kind, name) for key, kind in keys.SECONDARY.items() for name in _texts(needed.get(key))
        )
    return people


def offers_by_itself(people: Resourcing) -> bool:
    named = (
        people.roles + people.participants + people.role_variables + people.participant_variables
    )
    return bool(named or people.filters or people.constraints or people.familiar_task)


def _texts(node: Node | None) -> tuple[str, ...]:
    return tuple(entry.filled() for entry in node.each()) if node else ()


def _named(node: Node | None, net: Net) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names, and the variables that hold names. `$$` is a dollar sign."""
    if node is None:
        return (), ()
    names, variables = [], []
    for text in _texts(node) or node.expected("filled in"):
        if text.startswith("$") and not text.startswith("$$"):
            variables.append(variable_named(text[1:], node, net).name)
        else:
            names.append(text.removeprefix("$"))
    return tuple(names), tuple(variables)


def _task(node: Node, tasks: Collection[str]) -> str:
    name = id_of(node.filled())
    if name not in tasks:
        node.fail(f"There is no task {quoted(node.filled())}.{suggestion(name, tasks)}")
    return name


def _selectors(node: Node | None) -> tuple[Selector, ...]:
    return tuple(
        Selector(name=name, parameters={key: v.text() for key, v in settings.mapping().items()})
        for entry in (node.each() if node else ())
        for name, settings in entry.entries().items()
    )


def _allocator(node: Node) -> Selector | None:
    if node.value == "system":
        return None
    if isinstance(node.value, str) and node.value not in ALLOCATORS:
        cure = f"{suggestion(node.value, ALLOCATORS)} Write another worklist's as {{Name: {{}}}}."
        node.fail(f"There is no allocator {quoted(node.value)}.{cure}")
    found = _selectors(node)
    return found[0] if len(found) == 1 else node.expected("one allocator")


def _privilege(node: Node) -> Privilege:
    if node.is_empty:
        return Privilege(everyone=True)
    some = node.fields(("role", "user"), "a privilege")
    return Privilege(roles=_texts(some.get("role")), participants=_texts(some.get("user")))
