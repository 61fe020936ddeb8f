"""Starts a node: locks the folder, binds the ports, registers in the database, and supervises."""

import asyncio
import contextlib
import hashlib
import os
import signal
import socket
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlalchemy.exc import DBAPIError

from marina.core.refusals import Cause, Refusal
from marina.node import registration
from marina.node.addresses import bind, own_address_towards, resolve, split_address, url_of
from marina.node.folder import DataFolder
from marina.node.machine import allow_many_connections, cores, short_folder
from marina.node.settings import NodeConfig, ProcessConfig
from marina.node.supervisor import Supervisor
from marina.runtime.logs import log_as_json
from marina.runtime.retry import with_retries
from marina.store.connect import open_database
from marina.store.database import Database, DatabaseUnavailable
from marina.store.nodes import Node, Role, list_nodes
from marina.store.postgresql_hosts import servers_of
from marina.store.secrets import Vault
from marina_engine.automation.library import installed_codelets

# Takes the tenants' URL, the dashboard's URL, the admin token and the data folder.
Alongside = Callable[[str, str, str, Path], None]

_CONNECT_ATTEMPTS = 3


def launch(node_config: NodeConfig, alongside: Alongside | None = None) -> None:
    os.umask(0o077)
    allow_many_connections()
    folder = DataFolder(Path(node_config.data))
    with contextlib.ExitStack() as stack:
        node_config = _locate(node_config, folder)
        stack.enter_context(folder.lock())
        listeners = {role: stack.enter_context(one) for role, one in _bind(node_config).items()}
        stack.enter_context(short_folder(folder.ray / "sockets"))
        if Role.ROUTER in listeners and not node_config.policy.public_url:
            policy = replace(node_config.policy, public_url=url_of(listeners[Role.ROUTER]))
            node_config = replace(node_config, policy=policy)
        config = ProcessConfig(
            node_config=node_config,
            key=folder.key(create=node_config.creates_deployment),
            admin_token=folder.admin_token() if Role.MANAGEMENT in node_config.roles else "",
            own_endpoints=_own_endpoints(node_config, listeners),
        )
        log_as_json("supervisor")
        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(_run(config, folder, listeners, alongside))


def _locate(node_config: NodeConfig, folder: DataFolder) -> NodeConfig:
    if node_config.head and not node_config.database_url.startswith("postgres"):
        raise Refusal(Cause.INVALID, "The nodes of a cluster need --database postgresql://…")
    address = own_address_towards(*node_config.head) if node_config.head else "127.0.0.1"
    place = hashlib.sha256(bytes(folder.path)).hexdigest()[:4]
    return replace(
        node_config,
        data=str(folder.path),
        database_url=node_config.database_url or folder.database_url,
        address=resolve(node_config.address or address),
        name=node_config.name or f"{socket.gethostname()}-{place}",
    )


def _bind(node_config: NodeConfig) -> dict[Role, socket.socket]:
    if (
        node_config.port
        and node_config.port == node_config.admin_port
        and Role.MANAGEMENT in node_config.roles
    ):
        raise Refusal(Cause.INVALID, "The tenant port and the admin port must differ.")
    bind(node_config.address, 0).close()
    if node_config.head and Role.HEAD in node_config.roles:
        bind(*node_config.head).close()
    ports = {
        Role.ROUTER: (node_config.host, node_config.port),
        Role.MANAGEMENT: (node_config.admin_host, node_config.admin_port),
    }
    return {
        role: bind(host, port)
        for role, (host, port) in ports.items()
        if role in node_config.roles and port is not None
    }


def _own_endpoints(
    node_config: NodeConfig, listeners: dict[Role, socket.socket]
) -> tuple[tuple[str, int], ...]:
    """Lists Marina's addresses known at the start. Routers learn Ray's and other nodes' later."""
    named = [("127.0.0.1", listener.getsockname()[1]) for listener in listeners.values()]
    named += [node_config.head] if node_config.head else []
    named += servers_of(node_config.database_url)
    if (balancer := node_config.policy.balancer) and "/" not in balancer:
        named.append(split_address(balancer))
    endpoints = []
    for host, port in named:
        with contextlib.suppress(OSError, UnicodeError, OverflowError):
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            endpoints += [(str(address[0]), port) for *_, address in found]
    return tuple(endpoints)


async def _run(
    config: ProcessConfig,
    folder: DataFolder,
    listeners: dict[Role, socket.socket],
    alongside: Alongside | None,
) -> None:
    main = asyncio.current_task()
    assert main
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: main.cancelling() or main.cancel()
            )
    database = open_database(config.node_config.database_url)
    try:
        node = await _register(config, database, listeners)
        supervisor = Supervisor(node, config, database, folder, listeners)
        supervising = asyncio.create_task(supervisor.run())
        try:
            await supervisor.open_ports()
            _print_banner(config, folder, listeners)
            if alongside:
                urls = (url_of(listeners[role]) for role in (Role.ROUTER, Role.MANAGEMENT))
                arguments = (*urls, config.admin_token, folder.path)
                threading.Thread(target=alongside, args=arguments, daemon=True).start()
            await asyncio.shield(supervising)
        finally:
            supervising.cancel()
            await asyncio.wait([supervising])
    finally:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(database.close(), 2)


def _retrying(run: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    return lambda *arguments: with_retries(lambda: run(*arguments))


async def _until_connected(database: Database) -> None:
    """Tries only a few times, so that a wrong URL or password is named at once."""
    for attempts_left in reversed(range(_CONNECT_ATTEMPTS)):
        try:
            await database.read(lambda connection: connection.exec_driver_sql("SELECT 1").all())
            return
        except DatabaseUnavailable:
            if not attempts_left:
                raise
        await asyncio.sleep(0.2)


async def _register(
    config: ProcessConfig, database: Database, listeners: dict[Role, socket.socket]
) -> Node:
    """Registers the node. Each step is safe to repeat, and is repeated if its reply is lost."""
    node_config = config.node_config
    read = _retrying(database.read)
    write = _retrying(database.write)
    try:
        await _until_connected(database)
        vault = Vault(config.key, DataFolder(Path(node_config.data)).keys)
        await write(registration.prepare_database, node_config, vault)
    except DBAPIError as error:  # such as a file that is no database, or a user without rights
        raise DatabaseUnavailable.because(error) from None
    await read(registration.check_routers_reachable, node_config)
    if (
        node_config.head
        and not node_config.creates_deployment
        and not await read(registration.is_known, node_config.name)
    ):
        registration.check_head(*node_config.head)
    ports = {role: listener.getsockname()[1] for role, listener in listeners.items()}
    runs_codelets = Role.ENGINE in node_config.roles
    node = Node(
        name=node_config.name,
        roles=node_config.roles,
        address=node_config.address,
        pid=os.getpid(),
        cores=cores(),
        engines=await read(registration.wanted_engines, node_config),
        tenant_port=ports.get(Role.ROUTER, 0),
        ports=tuple(ports.values()),
        pools=node_config.pools if runs_codelets else (),
        codelets=installed_codelets() if runs_codelets else (),
    )
    before = [one for one in await read(list_nodes) if one.name == node.name]
    await write(registration.register, node)
    await write(registration.record_start, node, any(one.state != "stopped" for one in before))
    return node


def _print_banner(
    config: ProcessConfig, folder: DataFolder, listeners: dict[Role, socket.socket]
) -> None:
    urls = {role: url_of(listener) for role, listener in listeners.items()}
    lines = [f"Marina is up, as node {config.node_config.name}."]
    if Role.ROUTER in urls:
        lines.append(f"  Tenants      {urls[Role.ROUTER]}")
    if Role.MANAGEMENT in urls:
        folder.remember_admin_url(urls[Role.MANAGEMENT])
        lines.append(f"  Dashboard    {urls[Role.MANAGEMENT]}")
        lines.append(f"  Admin token  in {folder.admin_token_source()}")
    print("\n".join(lines), flush=True)
