"""Keeps HAProxy's servers equal to the routers, through its runtime API."""

import asyncio
import csv
import logging
from pathlib import Path

from marina.store.fleet import RouterRecord, State

_BACKEND = "routers"
_OPTIONS = "check inter 1s fall 3 rise 1"
_ANSWER_SECONDS = 2
_REMEMBERED = "remembered"
log = logging.getLogger(__name__)


class Balancer:
    def __init__(self, address: str) -> None:
        """Takes the path of HAProxy's socket, or HOST:PORT."""
        self._address = address
        self._failing = False
        self._remembered: list[str] = []

    async def match(self, routers: list[RouterRecord]) -> None:
        """Makes the servers match the routers. It asks each time, so a new HAProxy is filled."""
        self._remember(routers)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                for command in _commands(await self.servers(), routers):
                    await self._ask(command)
            self._failing = False
        except OSError as error:
            if not self._failing:
                log.warning("the balancer at %s does not answer: %r", self._address, error)
            self._failing = True

    def _remember(self, routers: list[RouterRecord]) -> None:
        """Lists the routers in a file, for a HAProxy that starts while no controller runs."""
        serving = (one for one in routers if one.state is State.SERVING and one.address)
        lines = [f"    server router-{one.id} {one.address}\n" for one in serving]
        if "/" in self._address and lines and lines != self._remembered:
            self._remembered = lines
            draft = Path(self._address).with_name(f"{_REMEMBERED}.draft")
            try:
                draft.write_text(f"backend {_REMEMBERED}\n{''.join(lines)}")
                draft.replace(draft.with_suffix(".cfg"))
            except OSError as error:
                log.warning("cannot leave the routers for the balancer's next start: %r", error)

    async def servers(self) -> dict[str, str]:
        """Returns the status of each server, such as UP, DOWN, DRAIN or MAINT."""
        table = (await self._ask(f"show stat {_BACKEND} 4 -1")).removeprefix("# ")
        if not table.startswith("pxname"):
            raise OSError(f'it has no backend "{_BACKEND}"')
        return {row["svname"]: row["status"] for row in csv.DictReader(table.splitlines())}

    async def _ask(self, command: str) -> str:
        if "/" in self._address:
            reader, writer = await asyncio.open_unix_connection(self._address)
        else:
            host, _, port = self._address.rpartition(":")
            reader, writer = await asyncio.open_connection(host, int(port))
        try:
            writer.write(f"{command}\n".encode())
            return (await reader.read()).decode()
        finally:
            writer.close()


def _commands(servers: dict[str, str], routers: list[RouterRecord]) -> list[str]:
    # A router that starts again has another port, and so becomes another server.
    wanted = {f"router-{one.id}-{one.address.rpartition(':')[2]}": one for one in routers}
    commands = []
    for name, router in wanted.items():
        server, status = f"{_BACKEND}/{name}", servers.get(name, "")
        if router.state is not State.SERVING:
            if status and status != "MAINT":
                commands.append(f"set server {server} state maint")  # calls under way go on
        elif router.address and status in ("", "MAINT"):
            commands += [] if status else [f"add server {server} {router.address} {_OPTIONS}"]
            commands += [f"enable health {server}", f"set server {server} state ready"]
    for name in servers.keys() - wanted.keys():
        commands += [f"set server {_BACKEND}/{name} state maint", f"del server {_BACKEND}/{name}"]
    return commands
