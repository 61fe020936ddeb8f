"""Looks up the names in tenants' URLs, each tenant in threads of its own.

A look-up blocks until the name server answers, and cannot be cancelled. uvloop runs only two at a
time, and needs those for the database and the engines, so a tenant's names never go through it.
"""

import asyncio
import contextlib
import socket
from collections import defaultdict
from concurrent.futures import Future
from ipaddress import ip_address
from threading import Thread

LOOKUPS_PER_TENANT = 16


class Resolver:
    def __init__(self) -> None:
        self._running: dict[int, dict[str, asyncio.Future[list[str]]]] = defaultdict(dict)

    async def resolve(self, tenant_id: int, host: str) -> list[str]:
        """The IP addresses of a host. Raises `OSError` or `UnicodeError`.

        Callers of one name share a look-up, so a name that hangs takes up only one thread.
        """
        with contextlib.suppress(ValueError):
            return [str(ip_address(host))]
        running = self._running[tenant_id]
        while host not in running and len(running) >= LOOKUPS_PER_TENANT:
            await asyncio.wait(running.values(), return_when=asyncio.FIRST_COMPLETED)
        if host not in running:
            running[host] = asyncio.wrap_future(_start_lookup(host))
            # Reading the exception keeps it out of the log when every caller has given up.
            running[host].add_done_callback(lambda _: running.pop(host).exception())
        return await asyncio.shield(running[host])


def _start_lookup(host: str) -> Future[list[str]]:
    """Look a name up in a daemon thread, so that a hang cannot keep the process alive."""
    addresses: Future[list[str]] = Future()

    def look_up() -> None:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            addresses.set_result([str(endpoint[0]) for *_, endpoint in found])
        except (OSError, UnicodeError) as error:
            addresses.set_exception(error)

    Thread(target=look_up, name="name look-up", daemon=True).start()
    return addresses
