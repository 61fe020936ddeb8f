"""Turns each choice into predicates. One without readable conditions becomes a question."""

from marina.core.expressions.atoms import string_literal
from marina.core.model import Gate, Resourcing
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import child, text_of
from marina.core.notations.bpmn.expressions import Expression, negation, path_query
from marina.core.notations.bpmn.graph import (
    Arrow,
    Field,
    Kind,
    Node,
    add_after,
    add_before,
    connect,
    nodes_of,
    redirect,
)
from marina.core.notations.bpmn.processes import ACTIVITIES, GATEWAYS

_WAITING = (Kind.PERSON, Kind.WORKER, Kind.TIMER)
_LOOK_BACK = 20  # nodes


def prepare_gateways(translation: Translation) -> None:
    """Afterwards only gateways choose."""
    for node in nodes_of(translation.top):
        if node.tag == "eventBasedGateway":
            node.kind = Kind.RACE if len(node.outgoing) > 1 else Kind.EMPTY
            node.split = Gate.AND
            if node.element is not None and node.element.get("eventGatewayType") == "Parallel":
                node.kind = Kind.EMPTY
        elif node.tag == "complexGateway":
            if text_of(child(node.element, "activationCondition")):
                reason = "has an activation condition, which cannot be run. Use other gateways"
                translation.report.fault(node, reason)
            translation.report.note(node, "is run as an inclusive gateway")
        if node.split is Gate.AND and any(a.condition or a.default for a in node.outgoing):
            if node.tag in GATEWAYS:
                translation.report.note(node, "takes no notice of the conditions on its flows")
            elif any(arrow.condition is not None for arrow in node.outgoing) or node.outgoing[1:]:
                add_after(node, "split").split = Gate.OR
                continue
        if node.split is Gate.AND:
            for arrow in node.outgoing:
                arrow.default = False


def decide(translation: Translation) -> None:
    for node in nodes_of(translation.top):
        if node.split is not Gate.AND and not any(arrow.predicate for arrow in node.outgoing):
            _decide(translation, node)


def _decide(translation: Translation, node: Node) -> None:
    arrows = [arrow for arrow in node.outgoing if not arrow.default]
    written = [arrow for arrow in arrows if arrow.condition]
    read = {a: translation.condition(node, a.condition, a.name) for a in written}
    conditions = {arrow: expression for arrow, expression in read.items() if expression}
    open_flows = len(arrows) - len(written)
    may_be_open = len(arrows) if node.split is Gate.OR else int(len(arrows) == len(node.outgoing))
    if conditions and len(conditions) == len(written) and open_flows <= may_be_open:
        _by_conditions(translation, node, conditions)
    elif len(node.outgoing) > 1:
        _ask(translation, node, [arrow for arrow in written if not read[arrow]])
    else:
        node.split = Gate.AND
        for arrow in node.outgoing:
            arrow.default = False
            if arrow.condition:
                translation.report.note(node, f'always goes on, whatever "{arrow.condition[:60]}"')


def _by_conditions(translation: Translation, node: Node, read: dict[Arrow, Expression]) -> None:
    for arrow, expression in read.items():
        if not translation.variables.fits(expression):
            return _ask(translation, node, [arrow])
        node.needs |= translation.variables.use(expression)
        arrow.predicate = expression.query
    for arrow in node.outgoing:
        if not arrow.predicate and not arrow.default:
            if node.split is Gate.XOR:
                arrow.default = True
                translation.report.note(node, "takes its flow without a condition if no other fits")
            else:
                arrow.predicate = "true()"
    if any(arrow.default for arrow in node.outgoing):
        return
    predicates = {arrow.predicate for arrow in node.outgoing}
    if "true()" in predicates or not predicates.isdisjoint(map(negation, predicates)):
        node.outgoing[-1].default = True  # one always holds
    elif not node.tag:  # the conditional flows of an activity, where the token may end
        connect(node, node.scope.add(node, "end"), default=True)
    else:
        _offer_only_known_values(translation, list(read.values()))
        _add_correction(node)


def _offer_only_known_values(translation: Translation, expressions: list[Expression]) -> None:
    """Where every flow wants one value of the same text, the form can list those."""
    paths = {path for expression in expressions for path in expression.types}
    for path in paths if len(paths) == 1 else ():
        values = [value for one in expressions for value in one.constants.get(path, ())]
        if len(values) == len(expressions) and not any("not(" in one.query for one in expressions):
            translation.variables.at(path).exhaustive.update(values)


def _add_correction(node: Node) -> None:
    """BPMN calls it an error if no condition holds. Here somebody corrects the data."""
    if node.join is not Gate.XOR:
        add_before(node, "join")
    name = f"No condition holds: {node.name}" if node.name else "No condition holds"
    if node.split is Gate.OR:  # or an analysis would think that the correction runs beside a flow
        check = add_before(node, "check")
        check.split, check.needs = Gate.XOR, node.needs
        check.outgoing[0].predicate = " or ".join(arrow.predicate for arrow in node.outgoing)
        node.outgoing[-1].default, node = True, check
    task = node.scope.add(node, "correct", Kind.PERSON, name)
    task.documentation = "The case cannot choose its way with these values. Correct them."
    task.corrects = True
    task.fields = {variable: Field(required=True) for variable in sorted(node.needs)}
    connect(node, task, default=True)
    connect(task, node)


def _ask(translation: Translation, node: Node, unreadable: list[Arrow]) -> None:
    has_plain_flows = not node.tag and any(a.condition is not None for a in node.outgoing)
    always = [a for a in node.outgoing if has_plain_flows and a.condition is None and not a.default]
    asked = [arrow for arrow in node.outgoing if arrow not in always]
    has_default = any(arrow.default for arrow in asked)
    several = node.split is Gate.OR and (bool(always) or len(asked) > 1 + has_default)
    answers = _answers(asked)
    question = node.name or ("Which of these apply?" if several else "What comes next?")
    name = translation.variables.add_private(node.name or "answer", label=question)
    datum = translation.variables[name]
    datum.options = list(answers.values())
    datum.least = int(not always) if several else None
    node.needs, node.split = {name}, Gate.OR if several else Gate.XOR
    for arrow in node.outgoing:
        value = path_query((name, "item") if several else (name,))
        arrow.predicate = (
            f"{value} = {string_literal(answers[arrow])}" if arrow in answers else "true()"
        )
        arrow.default = arrow is (always or asked)[-1]
    asker = _task_just_before(node)
    where = f"on the form of the {asker.title}" if asker else "as a task of its own"
    if asker is None:
        asker = node
        if node.join is not Gate.XOR:
            add_before(node, "join")
        node.kind, node.name = Kind.PERSON, question
        node.resourcing = _same_person(node) or node.resourcing
    asker.fields[name] = Field(required=not always, prefilled=False)
    why = (
        f'the unreadable condition "{unreadable[0].condition:.60}"'
        if unreadable
        else "flows without conditions"
    )
    shown = ", ".join(f'"{answer}"' for answer in datum.options[:10])
    translation.report.note(node, f"has {why}, so it is asked {where}. The answers are {shown}")


def _answers(arrows: list[Arrow]) -> dict[Arrow, str]:
    answers: dict[Arrow, str] = {}
    taken: set[str] = set()
    for number, arrow in enumerate(arrows, 1):
        answer = arrow.name or " ".join((arrow.condition or "").split()).removeprefix("_undefined")
        answer = (answer or _destination(arrow))[:100].strip()
        if answer in taken:
            answer = f"{answer}: {_destination(arrow)}"[:200].strip()
        while answer in taken:
            answer = f"{answer} ({number})"
        taken.add(answer)
        answers[arrow] = answer
    return answers


def _destination(arrow: Arrow) -> str:
    node = arrow.target
    for _ in range(_LOOK_BACK):
        if node.tag in ACTIVITIES:
            return node.name or node.id
        if node.name or not node.outgoing:
            break
        node = node.outgoing[0].target
    return node.name or ("Go on" if node.outgoing else "End")


def _task_just_before(gateway: Node) -> Node | None:
    """The person's task from which alone a token comes, and comes at once."""
    node = gateway
    for _ in range(_LOOK_BACK):
        if len(node.incoming) != 1 or node.host:
            return None
        node = node.incoming[0].source
        if len(node.outgoing) > 1:
            return None
        if node.kind is Kind.PERSON:
            return None if node.has_twin else node
        if node.kind not in (Kind.EMPTY, Kind.ASSIGN):
            return None
    return None


def _same_person(question: Node) -> Resourcing | None:
    """Only where one task must have come before, or the offer might reach nobody."""
    node = question
    for _ in range(_LOOK_BACK):
        if len(node.incoming) != 1 or node.host:
            return None
        node = node.incoming[0].source
        if node.kind is Kind.PERSON:
            return None if node.has_twin else Resourcing(system_offers=True, familiar_task=node.id)
    return None


def prepare_races(translation: Translation) -> None:
    """Afterwards whatever follows an event-based gateway waits, and follows nothing else."""
    for race in [node for node in nodes_of(translation.top) if node.kind is Kind.RACE]:
        for arrow in race.outgoing:
            rival = arrow.target
            waits = rival.kind in _WAITING or rival.codelet == "Receive" or rival.watches
            if waits and len(rival.incoming) == 1 and not rival.boundaries and not rival.host:
                continue
            name = arrow.name or _destination(arrow)
            choice = race.scope.add(race, "choose", Kind.PERSON, name)
            redirect(arrow, choice)
            connect(choice, rival).waypoints = arrow.waypoints
            translation.report.note(
                race, f'leads to no event of its own, so a person picks "{name}"'
            )


def copy_shared_events(translation: Translation) -> None:
    """An event behind an event-based gateway may have other flows too. Each race gets its own."""
    for race in [node for node in nodes_of(translation.top) if node.kind is Kind.RACE]:
        for arrow in race.outgoing:
            event = arrow.target
            if len(event.incoming) > 1 and event.tag in ("intermediateCatchEvent", "receiveTask"):
                copy = race.scope.add(event, "too", event.kind, event.name)
                copy.tag, copy.element = event.tag, event.element
                copy.trigger, copy.definition = event.trigger, event.definition
                after = event.outgoing[0].target if len(event.outgoing) == 1 else None
                if after is None or after.join is not Gate.XOR or after.tag:
                    after = add_after(event, "then")
                redirect(arrow, copy)
                connect(copy, after)
