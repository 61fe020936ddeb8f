"""The life of a node: claim the folder, the ports and a place in the database, then supervise."""

import asyncio
import contextlib
import hashlib
import os
import signal
import socket
import threading
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy.exc import DBAPIError

from engine_api.logs import log_as_json
from marina.hosting import joining
from marina.hosting.addresses import bind, own_address_towards, resolve, split_address, url_of
from marina.hosting.folder import DataFolder
from marina.hosting.machine import allow_many_connections, cores, short_folder
from marina.hosting.settings import Orders, Wishes
from marina.hosting.supervisor import Supervisor
from store.database import Database, DatabaseUnavailable, open_database
from store.nodes import Node, Role
from store.secrets import Vault
from store.servers import servers_of
from workflow.refusals import Cause, Refusal


def launch(wishes: Wishes) -> None:
    os.umask(0o077)
    allow_many_connections()
    folder = DataFolder(Path(wishes.data))
    with contextlib.ExitStack() as stack:
        wishes = _locate(wishes, folder)
        stack.enter_context(folder.lock())
        listeners = {role: stack.enter_context(one) for role, one in _bind(wishes).items()}
        stack.enter_context(short_folder(folder.ray / "sockets"))
        if Role.ROUTER in listeners and not wishes.policy.public_url:
            policy = replace(wishes.policy, public_url=url_of(listeners[Role.ROUTER]))
            wishes = replace(wishes, policy=policy)
        orders = Orders(
            wishes=wishes,
            key=folder.key(create=wishes.founds),
            admin_token=folder.admin_token() if Role.MANAGEMENT in wishes.roles else "",
            own_endpoints=_own_endpoints(wishes, listeners),
        )
        log_as_json("supervisor")
        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(_run(orders, folder, listeners))


def _locate(wishes: Wishes, folder: DataFolder) -> Wishes:
    if wishes.head and not wishes.database_url.startswith("postgres"):
        raise Refusal(Cause.INVALID, "The nodes of a cluster need --database postgresql://…")
    address = own_address_towards(*wishes.head) if wishes.head else "127.0.0.1"
    place = hashlib.sha256(bytes(folder.path)).hexdigest()[:4]
    return replace(
        wishes,
        data=str(folder.path),
        database_url=wishes.database_url or folder.database_url,
        address=resolve(wishes.address or address),
        name=wishes.name or f"{socket.gethostname()}-{place}",
    )


def _bind(wishes: Wishes) -> dict[Role, socket.socket]:
    if wishes.port and wishes.port == wishes.admin_port and Role.MANAGEMENT in wishes.roles:
        raise Refusal(Cause.INVALID, "The tenant port and the admin port must differ.")
    bind(wishes.address, 0).close()
    if wishes.head and Role.HEAD in wishes.roles:
        bind(*wishes.head).close()
    ports = {Role.ROUTER: wishes.port, Role.MANAGEMENT: wishes.admin_port}
    return {
        role: bind(wishes.host, port)
        for role, port in ports.items()
        if role in wishes.roles and port is not None
    }


def _own_endpoints(
    wishes: Wishes, listeners: dict[Role, socket.socket]
) -> tuple[tuple[str, int], ...]:
    """Those known at the start. Routers learn the ports of Ray and of other nodes as they go."""
    named = [("127.0.0.1", listener.getsockname()[1]) for listener in listeners.values()]
    named += [wishes.head] if wishes.head else []
    named += servers_of(wishes.database_url)
    if (balancer := wishes.policy.balancer) and "/" not in balancer:
        named.append(split_address(balancer))
    endpoints = []
    for host, port in named:
        with contextlib.suppress(OSError, UnicodeError, OverflowError):
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            endpoints += [(str(address[0]), port) for *_, address in found]
    return tuple(endpoints)


async def _run(orders: Orders, folder: DataFolder, listeners: dict[Role, socket.socket]) -> None:
    main = asyncio.current_task()
    assert main
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: main.cancelling() or main.cancel()
            )
    database = open_database(orders.wishes.database_url)
    try:
        node = await _enter(orders, database, listeners)
        supervisor = Supervisor(node, orders, database, folder, listeners)
        supervising = asyncio.create_task(supervisor.run())
        try:
            await supervisor.open_ports()
            _greet(orders, folder, listeners)
            await asyncio.shield(supervising)
        finally:
            supervising.cancel()
            await asyncio.wait([supervising])
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(database.close(), 2)


async def _enter(orders: Orders, database: Database, listeners: dict[Role, socket.socket]) -> Node:
    wishes = orders.wishes
    try:
        await database.write(joining.prepare_database, wishes, Vault(orders.key))
    except DBAPIError as error:  # such as a file that is no database, or a user without rights
        raise DatabaseUnavailable.because(error) from None
    await database.read(joining.check_way_in, wishes)
    if wishes.head and not wishes.founds and not await database.read(joining.is_known, wishes.name):
        joining.check_head(*wishes.head)
    ports = {role: listener.getsockname()[1] for role, listener in listeners.items()}
    node = Node(
        name=wishes.name,
        roles=wishes.roles,
        address=wishes.address,
        pid=os.getpid(),
        cores=cores(),
        engines=await database.read(joining.engines_meant_for, wishes),
        tenant_port=ports.get(Role.ROUTER, 0),
        ports=tuple(ports.values()),
    )
    await database.write(joining.enter, node)
    return node


def _greet(orders: Orders, folder: DataFolder, listeners: dict[Role, socket.socket]) -> None:
    urls = {role: url_of(listener) for role, listener in listeners.items()}
    lines = [f"Marina is up, as node {orders.wishes.name}."]
    if Role.ROUTER in urls:
        lines.append(f"  Tenants      {urls[Role.ROUTER]}")
    if Role.MANAGEMENT in urls:
        folder.remember_admin_url(urls[Role.MANAGEMENT])
        lines.append(f"  Dashboard    {urls[Role.MANAGEMENT]}")
        lines.append(f"  Admin token  in {folder.admin_token_source()}")
    print("\n".join(lines), flush=True)
    if orders.wishes.demo:
        from marina import demo

        arguments = (urls[Role.ROUTER], urls[Role.MANAGEMENT], orders.admin_token, folder.path)
        threading.Thread(target=demo.run, args=arguments, daemon=True).start()
