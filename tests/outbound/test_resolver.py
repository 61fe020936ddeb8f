"""Name look-ups, in a network of their own whose name server on loopback never answers."""

import asyncio
import socket
import subprocess
import sys
import threading

import pytest
import uvloop

from marina.store.fair_share import current_tenant
from marina_router.outbound import Client, Rules, parse_networks
from marina_router.outbound.resolver import LOOKUPS_PER_TENANT
from testbed.cluster import can_make_namespaces
from testbed.corpus import ROOT
from testbed.fleet import eventually
from tests.outbound.test_client import OK, server

_SET_UP = 'ip link set lo up && mount --bind "$1" /etc/resolv.conf && exec "$2" -m "$3"'


@pytest.mark.skipif(not can_make_namespaces(), reason="network namespaces need root")
def test_names_that_hang_hold_up_neither_another_tenant_nor_marina(tmp_path):
    settings = tmp_path / "resolv.conf"
    settings.write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    arguments = ["sh", settings, sys.executable, "tests.outbound.test_resolver"]
    command = ["unshare", "--net", "--mount", "sh", "-c", _SET_UP, *arguments]
    # The look-ups hang for longer than this, so the process must also end without them.
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")


async def call_beside_names_that_hang():
    loop = asyncio.get_running_loop()
    client = Client(Rules(parse_networks("127.0.0.0/8")), current_tenant.get)
    with socket.socket(type=socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.0.1", 53))
        name_server.setblocking(False)
        current_tenant.set(1)
        hanging = [asyncio.create_task(client.check(f"http://n{n % 50}.test/")) for n in range(200)]
        await loop.sock_recv(name_server, 512)
        current_tenant.set(2)
        async with server(OK) as (url, _), asyncio.timeout(30):
            assert await loop.getaddrinfo("localhost", 5432)  # as the database driver does
            named = url.replace("127.0.0.1", "localhost")
            assert (await client.request("GET", named)).status == 200
            await eventually(lambda: look_ups() == LOOKUPS_PER_TENANT)
            current_tenant.set(1)
            assert (await client.request("GET", url)).status == 200  # an address needs no look-up
            client.close()
        for task in hanging:
            task.cancel()


def look_ups():
    return sum(thread.name == "name look-up" for thread in threading.enumerate())


if __name__ == "__main__":
    uvloop.run(call_beside_names_that_hang())
