"""Deletes old logs of Ray's workers. Ray would keep those of every worker that it ever started."""

import contextlib
import re
from pathlib import Path

import psutil

_OF_A_WORKER = re.compile(r"(?:worker-|event_CORE_WORKER|event_EXPORT_TASK).*?[-_](\d+)\.")
_FILES_KEPT = 500


def delete_old_worker_logs(folder: Path) -> None:
    ended = [
        file
        for file in folder.rglob("*")
        if (named := _OF_A_WORKER.search(file.name)) and not psutil.pid_exists(int(named[1]))
    ]
    with contextlib.suppress(OSError):  # a successor has moved the folder
        for file in sorted(ended, key=lambda one: one.stat().st_mtime)[:-_FILES_KEPT]:
            file.unlink()
