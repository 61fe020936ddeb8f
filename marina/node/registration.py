"""Prepares the database and registers a node in it, before the node starts any process."""

import contextlib
import socket

from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.node.machine import cores
from marina.node.settings import NodeConfig
from marina.store.fleet import State, add_engine, add_router, list_engines, remove_routers_of
from marina.store.fleet_events import EventKind, record_fleet_event
from marina.store.migrate import is_current, migrate
from marina.store.nodes import (
    Node,
    NodeRecord,
    Role,
    check_key,
    initialise_installation,
    list_nodes,
    read_installation,
    record_node_heartbeat,
    set_policy,
)
from marina.store.placement import drain_engine
from marina.store.postgresql_checks import check_connection_limit, check_server
from marina.store.secrets import Vault
from marina.store.tenants import next_revision


def prepare_database(connection: Connection, node_config: NodeConfig, vault: Vault) -> None:
    """Checks and migrates the database, in one transaction, which a wrong key undoes."""
    check_server(connection)
    if node_config.creates_deployment:
        migrate(connection)
        initialise_installation(connection, vault)
    elif not is_current(connection):
        raise Refusal(
            Cause.CONFLICT,
            "This database holds no deployment of this version. Start or upgrade its head first.",
        )
    check_key(connection, vault)
    if Role.MANAGEMENT in node_config.roles:
        policy = node_config.policy
        sealed = policy.smtp_url and vault.seal(policy.smtp_url)
        set_policy(connection, replace(policy, smtp_url=sealed, keeps_mail=node_config.demo))


def check_routers_reachable(connection: Connection, node_config: NodeConfig) -> None:
    policy = read_installation(connection).policy
    if Role.ROUTER in node_config.roles and node_config.port is None and not policy.balancer:
        raise Refusal(
            Cause.INVALID,
            "Nobody could reach this node's routers, because the deployment has no balancer."
            " Give this node a --port, or management a --balancer.",
        )


def is_known(connection: Connection, name: str) -> bool:
    return any(node.name == name for node in list_nodes(connection))


def check_head(host: str, port: int) -> None:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError as error:
        reason = error.strerror or "no answer"
        raise Refusal(Cause.UNAVAILABLE, f"There is no head at {host}:{port}: {reason}.") from None


def wanted_engines(connection: Connection, node_config: NodeConfig) -> int:
    if Role.ENGINE not in node_config.roles:
        return 0
    before = [node.engines for node in list_nodes(connection) if node.name == node_config.name]
    return node_config.engines or sum(before) or cores()


def register(connection: Connection, node: Node) -> None:
    next_revision(connection)  # one node at a time
    nodes = {one.name: one for one in list_nodes(connection)}
    before = nodes.pop(node.name, None)
    if before and before.state == "serving" and before.address != node.address:
        raise Refusal(
            Cause.CONFLICT,
            f'A node named "{node.name}" is running at {before.address}. Choose another --name.',
        )
    record_node_heartbeat(connection, node)
    remove_routers_of(connection, node.name)
    if node.tenant_port:
        add_router(connection, node.name)  # the controller would, but only once it has started
    # With an unchanged --engines, those that the operator has added or removed since stay so.
    if not before or before.engines != node.engines:
        _resize(connection, node, list(nodes.values()), shrink=bool(before and node.engines))
    if not before or before.engines < node.engines:  # one that only starts again is not kept out
        check_connection_limit(connection)


def record_start(connection: Connection, node: Node, had_crashed: bool) -> None:
    subject = f"node/{node.name}"
    if had_crashed:
        message = "It had ended without being shut down."
        record_fleet_event(connection, subject, EventKind.CRASHED, message)
    message = f"It runs at {node.address}, as {', '.join(node.roles)}."
    record_fleet_event(connection, subject, EventKind.STARTED, message)


def _resize(connection: Connection, node: Node, others: list[NodeRecord], shrink: bool) -> None:
    """Adds or drains a node's engines. One that replaces a lost node takes over that one's."""
    wanted = node.engines + sum(other.engines for other in others if other.state == "serving")
    staying = [one for one in list_engines(connection) if one.state is not State.DRAINING]
    for _ in range(min(node.engines, wanted - len(staying))):
        add_engine(connection, node.name)
    if shrink:
        for surplus in [one for one in staying if one.node == node.name][node.engines :]:
            with contextlib.suppress(Refusal):  # a tenant is pinned to it
                drain_engine(connection, surplus.id)
