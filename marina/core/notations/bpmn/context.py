"""What all steps of one specification's translation share."""

from dataclasses import dataclass, field

from marina.core.notations.bpmn.collaboration import Collaboration
from marina.core.notations.bpmn.document import Document
from marina.core.notations.bpmn.expressions import Expression, translate
from marina.core.notations.bpmn.graph import Field, Node, Report, Scope, nodes_of
from marina.core.notations.bpmn.variables import Variables


@dataclass(slots=True)
class Translation:
    document: Document
    report: Report
    collaboration: Collaboration
    top: Scope
    launch_form: dict[str, Field] = field(default_factory=dict)
    variables: Variables = field(default_factory=Variables)

    def sends(self, node: Node) -> bool:
        return node.element in self.collaboration.targets

    def written_by(self, node: Node) -> set[str]:
        """The variables that it sets, or that anything within it does."""
        names: set[str] = set()
        for one in (node, *(nodes_of(node.body) if node.body else ())):
            names.update(one.fields, one.assigns, [one.each.results] if one.each else ())
        return names - {""}

    def read(self, text: str, wanted: str) -> Expression | None:
        expression = translate(text, wanted)
        return expression if expression and self.variables.fits(expression) else None

    def query(self, node: Node, text: str, wanted: str) -> str | None:
        """Translates an expression that the node will evaluate."""
        expression = self.read(text, wanted)
        if expression is None:
            return None
        node.needs |= self.variables.use(expression)
        return expression.query

    def variable(self, node: Node, text: str, wanted: str = "") -> str | None:
        """The variable's name, if the expression is nothing else."""
        expression = self.read(text, wanted)
        if expression is None or len(expression.variable) != 1:
            return None
        node.needs |= self.variables.use(expression)
        return expression.variable[0]

    def condition(self, node: Node, text: str | None, label: str = "") -> Expression | None:
        """People type labels where conditions belong, so a bare word is not always a variable."""
        expression = self.read(text, "boolean") if text else None
        if expression is None or expression.is_marked or not expression.variable:
            return expression
        assert text
        if expression.variable[0] in self.variables:
            return expression
        is_name = text[0].islower() and " " not in text and text not in ("yes", "no", label)
        return expression if node.scope.executable and is_name else None
