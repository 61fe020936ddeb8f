"""Unfolds activities that loop or have multiple instances."""

import re

from marina.core.documents import Element
from marina.core.limits import INSTANCES_PER_TASK
from marina.core.model import Gate
from marina.core.notations.bpmn import camunda
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import child, is_true, name_of, text_of
from marina.core.notations.bpmn.expressions import negation, path_query, translate
from marina.core.notations.bpmn.graph import (
    Each,
    Field,
    Kind,
    Node,
    add_after,
    add_before,
    connect,
    nodes_of,
    wrap,
    xml_name,
)
from marina.core.notations.bpmn.processes import ACTIVITIES

_ENOUGH = re.compile(
    r"(?:[$#]\{|=)?\s*(?:nrOf|numberOf)CompletedInstances\s*(>=|==|=|>)\s*([0-9]{1,5})\s*\}?"
)


def unfold_loops(translation: Translation) -> None:
    for node in (node for node in nodes_of(translation.top) if node.tag in ACTIVITIES):
        if (loop := child(node.element, "standardLoopCharacteristics")) is not None:
            _standard_loop(translation, node, loop)
        elif (loop := child(node.element, "multiInstanceLoopCharacteristics")) is not None:
            _instances(translation, node, loop)


def _loop(node: Node, test_first: bool) -> tuple[Node, Node, Node]:
    """Returns what comes before the loop, its choice (again, or on) and the start of a round."""
    if node.boundaries:
        wrap(node, "loop")  # they watch all rounds together
    before, done = add_before(node, "begin"), add_after(node, "done")
    each_round = add_before(node, "round")
    choice = add_before(each_round, "again") if test_first else add_after(node, "again")
    if test_first:
        done.incoming.clear()
        node.outgoing.clear()
        connect(node, choice)
        connect(choice, done)
    else:
        connect(choice, each_round)
        choice.outgoing.reverse()
    choice.split, choice.outgoing[1].default = Gate.XOR, True
    return before, choice, each_round


def _counter(translation: Translation, node: Node, before: Node, each_round: Node) -> str:
    """The variable that says how many rounds have begun."""
    name = translation.variables.add_private(f"{node.id} round", "long")
    before.kind = each_round.kind = Kind.ASSIGN
    before.assigns[name] = "0"
    each_round.assigns[name] = f"{path_query((name,))} + 1"
    each_round.needs.add(name)
    return name


def _standard_loop(translation: Translation, node: Node, loop: Element) -> None:
    text = text_of(child(loop, "loopCondition"))
    condition = translation.condition(node, text)
    before, choice, each_round = _loop(node, bool(condition) and is_true(loop, "testBefore"))
    again = choice.outgoing[0]
    if condition:
        again.predicate, choice.needs = condition.query, translation.variables.use(condition)
    else:
        choice.name = f"Do this again? ({text[:60]})" if text else "Do this again?"
        again.name, choice.outgoing[1].name = "Yes", "No"
    most = loop.get("loopMaximum", "").strip()
    if re.fullmatch("[1-9][0-9]{0,8}", most):
        count = _counter(translation, node, before, each_round)
        limit = add_before(choice, "limit")
        limit.split, limit.needs = Gate.XOR, {count}
        limit.outgoing[0].predicate = f"{path_query((count,))} < {most}"
        connect(limit, choice.outgoing[1].target, default=True)


def _instances(translation: Translation, node: Node, loop: Element) -> None:
    variables = translation.variables
    named = camunda.setting(loop, "loopCharacteristics", "inputElement")
    named = named or camunda.attribute(loop, "elementVariable")
    if named := named or name_of(child(loop, "inputDataItem")):
        parameter = xml_name(named.replace(".", "_"))
        variables.at((parameter,)).private = True
    else:
        parameter = variables.add_private("instance", label="For")
    node.shows_too.append(parameter)
    if node.boundaries:
        wrap(node, "all")  # they watch all instances together
    before = add_before(node, "list")
    entries = _entries(translation, node, loop, before, parameter)
    if is_true(loop, "isSequential"):
        _one_by_one(translation, node, loop, entries, parameter).needs |= before.needs
        return
    caller = wrap(node, "each")
    caller.each, caller.needs = Each(source=entries, parameter=parameter), set(before.needs)
    _collect_results(translation, node, loop, caller.each)
    if text := text_of(child(loop, "completionCondition")):
        if enough := _ENOUGH.fullmatch(text):
            caller.each.threshold = int(enough[2]) + (enough[1] == ">")
        else:
            _refuse_completion(translation, node, text)
    done, some = add_after(caller, "done"), add_before(caller, "any")
    some.split, some.needs = Gate.XOR, set(before.needs)
    some.outgoing[0].predicate = f"exists({entries})"
    connect(some, done, default=True)


def _refuse_completion(translation: Translation, node: Node, text: str) -> None:
    expression = translate(text)
    if expression and expression.constant == "false":
        return
    if expression is None and not node.scope.executable:
        return translation.report.note(node, f'ends with its last instance, not on "{text[:60]}"')
    advice = 'Use "nrOfCompletedInstances >= 2", or run the instances one after another'
    translation.report.fault(node, f'cannot end on the condition "{text[:60]}". {advice}')


def _entries(translation: Translation, node: Node, loop: Element, before: Node, each: str) -> str:
    """A query for one item per instance. `before` asks for them if the file does not say."""
    variables = translation.variables
    cardinality = text_of(child(loop, "loopCardinality"))
    collection = camunda.setting(loop, "loopCharacteristics", "inputCollection")
    collection = collection or camunda.attribute(loop, "collection")
    if collection and (name := translation.variable(before, collection)):
        datum = variables[name]
        if not (datum.type or datum.members) or datum.least is not None:
            datum.least, datum.entry = datum.least or 0, variables[each]
            return f"{path_query((name,))}/*"
    if cardinality and (count := translation.query(before, cardinality, "decimal")):
        return f"(1 to min((xs:integer(({count}, 0)[1]), {INSTANCES_PER_TASK + 1})))"
    what = node.name or node.id
    name = variables.add_private(f"{what} list", label="One entry for each time it is to be done")
    variables[name].least = 1
    before.kind, before.name = Kind.PERSON, f"{what}: for what or whom?"
    before.fields[name], before.needs = Field(required=True, prefilled=False), {name}
    translation.report.note(node, "does not say which instances it has, so a person lists them")
    return f"{path_query((name,))}/*"


def _one_by_one(
    translation: Translation, node: Node, loop: Element, entries: str, parameter: str
) -> Node:
    before, choice, each_round = _loop(node, test_first=True)
    count = _counter(translation, node, before, each_round)
    rounds = path_query((count,))
    entry = f"({entries})[xs:integer({rounds}) + 1]"
    each_round.assigns[parameter] = f"{entry}/node()" if entries.endswith("*") else entry
    again = choice.outgoing[0]
    again.predicate, choice.needs = f"{rounds} < count({entries})", {count}
    if text := text_of(child(loop, "completionCondition")):
        if enough := _ENOUGH.fullmatch(text):
            again.predicate += f" and {rounds} < {int(enough[2]) + (enough[1] == '>')}"
        elif "Instances" not in text and (condition := translation.condition(node, text)):
            again.predicate += f" and ({rounds} = 0 or {negation(condition.query)})"
            names = translation.variables.use(condition)
            choice.needs |= names
        else:
            _refuse_completion(translation, node, text)
    if camunda.setting(loop, "loopCharacteristics", "outputCollection"):
        translation.report.fault(node, "collects results one after another. Run it in parallel")
    each_round.needs = choice.needs
    return choice


def _collect_results(translation: Translation, node: Node, loop: Element, each: Each) -> None:
    results = camunda.setting(loop, "loopCharacteristics", "outputCollection")
    if not results:
        return
    element = camunda.setting(loop, "loopCharacteristics", "outputElement")
    if not (result := translation.variable(node, element)):
        reason = f'collects "{element[:60]}", which is too complex. Use one variable'
        return translation.report.fault(node, reason)
    each.result, each.results = result, xml_name(results)
    datum = translation.variables.at((each.results,))
    datum.least, datum.entry = 0, translation.variables[result]
    if node.kind in (Kind.PERSON, Kind.WORKER):
        node.fields.setdefault(result, Field())
