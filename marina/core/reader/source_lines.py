"""Lets the queries of a translated model name the lines of their author's text or BPMN.

Engines read only YAWL. So the stored document ends in a note, such as `<?marina-lines 145:11?>`,
of the source line behind each line that has a query. The note is never served.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from marina.core.model import Query, Specification

_START = "<?marina-lines"
_NOTE = re.compile(re.escape(_START) + r"((?> [0-9]{1,9}:[0-9]{1,9})*+)\?>")


def queries_in(specs: Iterable[Specification]) -> Iterator[Query]:
    for task in (
        task for spec in specs for net in spec.nets.values() for task in net.tasks.values()
    ):
        yield from (mapping.query for mapping in (*task.input_mappings, *task.output_mappings))
        yield from (flow.predicate for flow in task.flows if flow.predicate)
        if many := task.instances:
            bounds = many.minimum, many.maximum, many.threshold
            yield from filter(None, (*bounds, many.source, many.splitter, many.output, many.joiner))


def move_queries(specs: Iterable[Specification], lines: Mapping[int, int]) -> None:
    for query in set(queries_in(specs)) if lines else ():
        query.line = lines.get(query.line, query.line)


def with_note(document: str, lines: Mapping[int, int]) -> str:
    pairs = "".join(f" {line}:{source}" for line, source in sorted(lines.items()))
    return f"{document}{_START}{pairs}?>" if lines else document


def split_note(stored: str) -> tuple[str, dict[int, int]]:
    """The document without its note, and the source's lines by the document's."""
    if not (note := _NOTE.fullmatch(stored, max(0, stored.rfind(_START)))):
        return stored, {}
    pairs = (pair.split(":") for pair in note[1].split())
    return stored[: note.start()], {int(line): int(source) for line, source in pairs}
