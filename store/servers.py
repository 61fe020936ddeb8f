"""The servers that a PostgreSQL URL names, and finding the primary among them."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs, urlsplit

import asyncpg

_PORT = "5432"


def servers_of(url: str) -> list[tuple[str, int]]:
    """Those that are reached over TCP. Raises `ValueError`."""
    parts = urlsplit(url)
    query = {name: values[-1] for name, values in parse_qs(parts.query).items()}
    hosts = (parts.netloc.rpartition("@")[2] or query.get("host", "")).split(",")
    ports = query.get("port", _PORT).split(",")
    addresses = (urlsplit(f"//{host}") for host in hosts)
    return [
        (address.hostname, address.port or int(ports[position % len(ports)]))
        for position, address in enumerate(addresses)
        if address.hostname and "%" not in address.hostname
    ]


async def connect_to_any(
    url: str, connect: Callable[..., Awaitable["asyncpg.Connection"]]
) -> "asyncpg.Connection":
    """Asks all at once. The driver asks in turn, and so never gets past a machine that is lost."""
    if len(servers := servers_of(url)) < 2:
        return await connect(url)
    attempts = [asyncio.ensure_future(connect(url, host=host, port=port)) for host, port in servers]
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
