"""Writes small BPMN files, and runs what is made of them."""

from itertools import count, pairwise
from xml.sax.saxutils import escape, quoteattr

from marina.core.automation.messages import new_message
from marina.core.commands import DeliverMessage, ThrowError
from marina.core.datatypes import sample_value, shape_of
from marina.core.datatypes.shapes import Simple
from marina.core.notations.files import check_model
from marina.core.simulation.local_engine import EngineCase, LocalEngine
from marina.core.step_context import StepContext
from marina.core.views import CaseState

NOW = 1_900_000_000_000
CASE_NUMBERS = count(1)


def element(tag, id, content="", **attributes):
    pairs = "".join(
        f" {name.replace('_', ':')}={quoteattr(value)}" for name, value in attributes.items()
    )
    return f'<{tag} id="{id}"{pairs}>{content}</{tag}>\n'


def tasks(names, tag="userTask"):
    return "".join(element(tag, name) for name in names.split())


def flow(source, target, condition=None, id=None, **attributes):
    content = ""
    if condition is not None:
        content = f"<conditionExpression>{escape(condition)}</conditionExpression>"
    id = id or f"{source}-{target}"
    return element("sequenceFlow", id, content, sourceRef=source, targetRef=target, **attributes)


def path(*routes):
    """Flows along each route, such as "start A end"."""
    steps = (route.split() for route in routes)
    return "".join(flow(a, b) for names in steps for a, b in pairwise(names))


def process(content, id="P", executable=True):
    """With the events `start` and `end`, if a flow names them."""
    for name in ("start", "end"):
        if f'Ref="{name}"' in content and f'id="{name}"' not in content:
            content = element(f"{name}Event", name) + content
    return element("process", id, "\n" + content, isExecutable=str(executable).lower())


def definitions(*parts):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"'
        ' xmlns:camunda="http://camunda.org/schema/1.0/bpmn"'
        ' xmlns:zeebe="http://camunda.org/schema/zeebe/1.0"'
        ' xmlns:bpmndi="http://www.omg.org/spec/BPMN/20100524/DI"'
        ' xmlns:dc="http://www.omg.org/spec/DD/20100524/DC"'
        ' xmlns:di="http://www.omg.org/spec/DD/20100524/DI" id="D">\n'
        f"{''.join(parts)}</definitions>\n"
    )


def load(document):
    return check_model(document).specifications


class Run(EngineCase):
    """The only case of its engine, so that a test passes messages between pools itself."""

    def __init__(self, spec, **data):
        super().__init__(LocalEngine(StepContext(now=NOW)), spec, next(CASE_NUMBERS))
        self.engine.cases.append(self)
        self.sent = self.engine.sent
        self.launch(data)

    @property
    def waiting(self):
        return self.awaited()

    def deliver(self, message):
        self._do(DeliverMessage(message))
        return self.enabled

    def throw(self, task, error):
        self._do(ThrowError(self.find(task).id, error, ""))
        return self.enabled

    @property
    def enabled(self):
        return sorted(item.task for item in self.work())

    @property
    def ended(self):
        return self.view.state is CaseState.COMPLETED

    def do(self, task, **data):
        self.complete(self.find(task), data)
        return self.enabled


def answer(spec, variable, random):
    shape = shape_of(spec, variable)
    if isinstance(shape, Simple) and shape.enumeration:
        return random.choice(shape.enumeration)
    if variable.type == "boolean":
        return random.random() < 0.5
    return sample_value(spec, variable)


def play(spec, random, steps=400, watch=lambda run: None):
    """Does work at random, and returns the state in which that leaves the case."""
    run = Run(spec)
    for _ in range(steps):
        if run.view.state is not CaseState.RUNNING:
            break
        watch(run)
        work = run.work()
        if run.due and (not work or random.random() < 0.2):
            run.wait()
        elif work:
            item = random.choice(work)
            outputs = spec.parameters_of(run.task(item)).outputs
            run.complete(item, {name: answer(spec, one, random) for name, one in outputs.items()})
        elif run.waiting:
            run.deliver(new_message(*random.choice(run.waiting).awaits))
    return run.view.state
