"""Sets TCP keepalives on a connection to PostgreSQL.

This is the one use of asyncpg's private parts: it has neither a setting for keepalives nor a public
way to its socket. pyproject.toml bounds its version for that.
"""

import socket

import asyncpg

from marina.store.postgresql_url import Keepalives


def set_keepalives(connection: "asyncpg.Connection", keepalives: Keepalives) -> None:
    """Makes a query fail, not wait for good, when the server's machine is lost."""
    peer = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
    if peer.family == socket.AF_UNIX:
        return
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, keepalives.enabled)
    for name, value in (
        ("TCP_KEEPIDLE", keepalives.idle_seconds),
        ("TCP_KEEPINTVL", keepalives.interval_seconds),
        ("TCP_KEEPCNT", keepalives.count),
        ("TCP_USER_TIMEOUT", keepalives.user_timeout_ms),
    ):
        if value and hasattr(socket, name):
            peer.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
