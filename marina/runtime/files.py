"""Reads and writes the files that users name."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from marina.core.refusals import Cause, Refusal

_FILE_BYTES = 256 * 1024 * 1024


def read_file(file: Path) -> bytes:
    try:
        with (
            contextlib.nullcontext(sys.stdin.buffer)
            if str(file) == "-"
            else file.open("rb") as stream
        ):
            content = stream.read(_FILE_BYTES + 1)
    except OSError as error:
        raise Refusal(Cause.INVALID, f"Cannot read {file}: {error.strerror}.") from None
    if len(content) > _FILE_BYTES:
        raise Refusal(Cause.LIMIT, f"{file} is over {_FILE_BYTES >> 20} MB. Is it the right file?")
    return content


@contextlib.contextmanager
def private_file(path: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    """Opens a file to write that only its owner can read.

    It gets its name only when it is whole and on the disk.
    """
    if path.exists() and not (overwrite and path.is_file()):
        advice = " Choose another name, or pass --force." if path.is_file() else ""
        raise Refusal(Cause.CONFLICT, f"{path} already exists.{advice}")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".marina-") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        directory = os.open(path.parent, os.O_RDONLY)
        os.fsync(directory)
        os.close(directory)
    except OSError as error:
        raise _unwritable(path, error) from None


def write_text(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> Refusal:
    return Refusal(Cause.INVALID, f"Cannot write {path}: {error.strerror}.")
