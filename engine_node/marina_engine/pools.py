"""Pools of nodes, as Ray's custom resources."""

from collections.abc import Iterable

EVERY_NODE = ""  # the pool of all that run codelets
_UNLIMITED = 10_000


def resource_of(pool: str) -> str:
    return f"pool:{pool}"


def pool_resources(pools: Iterable[str]) -> dict[str, float]:
    return {resource_of(pool): _UNLIMITED for pool in (EVERY_NODE, *pools)}
