"""Puts the id of the request that is being served into every line that is logged meanwhile."""

import logging
from contextvars import ContextVar
from functools import cache
from typing import Any

current_request: ContextVar[str] = ContextVar("current_request", default="")


@cache
def log_request_ids() -> None:
    make_record = logging.getLogRecordFactory()

    def make_marked_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if request_id := current_request.get():
            record.msg = f"{record.msg} (request {request_id})"
        return record

    logging.setLogRecordFactory(make_marked_record)
