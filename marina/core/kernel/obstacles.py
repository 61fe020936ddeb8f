"""Tells a failure of the model, on the case's data, from a mistake in a caller's input."""

from marina.core.commands import ReportObstacle
from marina.core.items import Attempt
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal

OF_THE_MODEL = (Cause.INVALID, Cause.LIMIT)


class Obstacle(Refusal):
    """A mapping, predicate or limit keeps a work item from going on, whoever tries.

    The command is refused like any other. The engine then applies `report`.
    """

    report: ReportObstacle


class ObstacleGuard:
    """Turns a refusal by the model into an `Obstacle`.

    It wraps the part of starting or completing an item that follows the checks of the caller's
    input.
    """

    __slots__ = ("item", "output", "unknown")

    def __init__(
        self, item: str, output: Values | None = None, unknown: frozenset[str] = frozenset()
    ) -> None:
        self.item, self.output, self.unknown = item, output, unknown

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, Refusal) and error.cause in OF_THE_MODEL:
            obstacle = Obstacle(error.cause, error.message, error.faults)
            attempt = Attempt(self.output, tuple(sorted(self.unknown)))
            obstacle.report = ReportObstacle(self.item, error.message, attempt)
            raise obstacle from None
