"""From a reference model and a tenant's choices to a file that any YAWL engine runs."""

from lxml import etree
from msgspec import Struct

from marina.analysis.configuring import rewriting
from marina.analysis.configuring.choices import Choices
from marina.analysis.configuring.options import Options, options_of
from marina.analysis.configuring.pruning import pruned
from marina.analysis.soundness import SECONDS, Report, Verdict, check
from marina.core.documents import Element, parse
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Net, Specification
from marina.core.reader import read_specifications
from marina.core.reader.elements import attribute, child, children, required
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.task_variables import predicates

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


class Variant(Struct, frozen=True):
    document: str
    report: Report
    removed: dict[str, list[str]]  # tasks and conditions of the reference model, by net
    hidden: dict[str, list[str]]  # tasks that are now empty


def read_reference(document: bytes | str) -> Specification:
    spec, *others = read_specifications(document)
    if others:
        raise Refusal(
            Cause.INVALID, "A reference model must be the only specification in its file."
        )
    if not options_of(spec):
        raise Refusal(
            Cause.INVALID,
            f'"{spec.uri}" has nothing to configure. Make tasks configurable in the editor.',
        )
    return spec


def configure(document: bytes | str, choices: Choices, version: str = "") -> str:
    """Applies choices to a reference model and returns the file. Refuses an unsound result."""
    variant = make_variant(document, choices, version)
    if variant.report.verdict is Verdict.UNSOUND:
        raise unsound(variant.report)
    return variant.document


def unsound(report: Report) -> Refusal:
    faults = tuple(Fault(finding.message) for finding in report.findings)
    return Refusal(
        Cause.INVALID, f"These choices make the model unsound. {faults[0].message}", faults
    )


def make_variant(
    document: bytes | str, choices: Choices, version: str = "", seconds: float = SECONDS
) -> Variant:
    """Applies choices and checks the result.

    It returns an unsound one too, so its fault can be shown.
    """
    spec = read_reference(document)
    root = parse(document, SPECIFICATION_BYTES)
    removed, hidden = _rewrite(root, spec, options_of(spec, choices))
    if version:
        rewriting.set_version(required(root, "specification"), version)
    text = _DECLARATION + etree.tostring(root, encoding="unicode") + "\n"
    try:
        [result] = read_specifications(text)
    except Refusal as refusal:
        reason = refusal.faults[0].message if refusal.faults else refusal.message
        raise Refusal(refusal.cause, f"These choices make the model unsound. {reason}") from None
    return Variant(text, check(result, seconds), removed, hidden)


def _rewrite(
    root: Element, spec: Specification, options: list[Options]
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    specification = required(root, "specification")
    written = {attribute(e, "id"): e for e in children(specification, "decomposition")}
    removed, hidden = {}, {}
    used = [spec.root.id]
    for net in (spec.nets[name] for name in used if name in spec.nets):  # grows as it is read
        own = {one.task: one for one in options if one.net == net.id}
        left = pruned(net, own)
        edits = rewriting.NetRewriter(written[net.id], net, left)
        edits.apply(own)
        rewriting.tidy_layout(child(root, "layout"), left, edits)
        kept = left.tasks.keys() | left.conditions.keys()
        drawn = [*net.tasks, *(c.id for c in net.conditions.values() if not c.implicit)]
        removed[net.id], hidden[net.id] = [name for name in drawn if name not in kept], edits.hidden
        gone = {*removed[net.id], *edits.hidden}
        _check_timer_tests(net, left, gone)
        rewriting.remove_familiar_rules(specification, gone)
        called = (task.decomposition for task in left.tasks.values() if task.id not in gone)
        used += [name for name in dict.fromkeys(called) if name not in used]
    rewriting.remove(element for name, element in written.items() if name not in used)
    for layout in children(child(root, "layout"), "specification"):
        rewriting.remove(n for n in children(layout, "net") if attribute(n, "id") not in used)
    return removed, hidden


def _check_timer_tests(net: Net, left: Net, gone: set[str]) -> None:
    timed = [task for task in net.tasks.values() if task.timer and task.id in gone]
    for task in left.tasks.values():
        tests = [query.text for query in predicates(task) if "timer" in query.text]
        for lost in timed:
            if any(lost.id in text or (lost.name or lost.id) in text for text in tests):
                raise Refusal(
                    Cause.INVALID,
                    f'"{task.name or task.id}" chooses by the timer of "{lost.name or lost.id}",'
                    " which therefore cannot be left out.",
                )
