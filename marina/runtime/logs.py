"""Logs as one JSON object a line."""

import json
import logging
import os
import sys
import traceback
from datetime import UTC, datetime
from typing import TextIO

from marina.runtime import tracing

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_CHATTY_LIBRARIES = ("alembic", "httpx", "httpcore", "uvicorn", "ray")


class JsonLines(logging.Formatter):
    def __init__(self, process: str) -> None:
        super().__init__()
        self._process = process

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._process,
            "pid": os.getpid(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if tracing.tracer:
            entry |= tracing.log_fields(tracing.current())
        entry |= {name: one for name, one in vars(record).items() if _is_extra(name)}
        if record.exc_info and (error := record.exc_info[1]):
            entry["errors"] = _trace(error)
        return json.dumps(entry, default=str)


def _is_extra(field: str) -> bool:
    return field not in _STANDARD_FIELDS and not field.startswith("_")


def _trace(error: BaseException) -> list[dict[str, object]]:
    """Lists an error's types and frames, not its text, which may quote case data or a secret."""
    frames = traceback.walk_tb(error.__traceback__)
    stack = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
    causes = list(error.exceptions) if isinstance(error, BaseExceptionGroup) else []
    causes += [error.__cause__] if error.__cause__ else []
    deeper = (entry for cause in causes for entry in _trace(cause))
    return [{"type": type(error).__name__, "stack": stack}, *deeper]


def log_as_json(process: str, stream: TextIO | None = None) -> None:
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(JsonLines(process))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for library in _CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)
