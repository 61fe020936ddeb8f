"""A specification's version is two whole numbers, as in YAWL: 0.10 follows 0.9, and is not 0.1."""

import re

_VERSION = re.compile(r"([0-9]{1,18})(?:\.([0-9]{0,18}))?")


def normal_version(written: str) -> str:
    """Normalises a version: 1 is 1.0, and 1.05 is 1.5. Text that is no version stays as it is."""
    if found := _VERSION.fullmatch(written.strip()):
        return f"{int(found[1])}.{int(found[2] or 0)}"
    return written


def version_order(version: str) -> tuple[int, int]:
    """The sort key of a stored version."""
    major, _, minor = version.partition(".")
    return int(major), int(minor)


def next_version(version: str) -> str:
    major, minor = version_order(version)
    return f"{major}.{minor + 1}"
