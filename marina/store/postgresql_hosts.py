"""The servers that a PostgreSQL URL names, and finding the primary among them."""

import asyncio
from collections.abc import Awaitable, Callable

import asyncpg

from marina.store.postgresql_url import ConnectionOptions, read_url


def servers_of(url: str) -> list[tuple[str, int]]:
    """Lists the servers in a URL that are reached over TCP."""
    servers = read_url(url).servers if url.startswith(("postgresql://", "postgres://")) else []
    return [(host, port) for host, port in servers if not host.startswith("/")]


async def connect_to_any(
    options: ConnectionOptions, connect: Callable[..., Awaitable["asyncpg.Connection"]]
) -> "asyncpg.Connection":
    """Tries all servers at once. asyncpg tries them in turn, and never gets past a lost one."""
    if not options.servers:
        return await connect(options.dsn)
    attempts = [
        asyncio.ensure_future(connect(options.dsn, host=host, port=port))
        for host, port in options.servers
    ]
    chosen = None
    try:
        for attempt in asyncio.as_completed(attempts):
            try:
                chosen = await attempt
                return chosen
            except Exception as error:
                failure = error
        raise failure
    finally:
        for loser in attempts:
            if not loser.cancel() and not loser.exception() and loser.result() is not chosen:
                loser.result().terminate()
