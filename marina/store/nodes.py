"""The machines of a deployment, what they have to agree on, and which controller leads."""

from enum import StrEnum

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, or_, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.database import DatabaseUnavailable
from marina.store.schema import (
    DatabaseNow,
    define_table,
    fetch_all,
    json_value,
    key,
    number,
    string,
    text_key,
)
from marina.store.secrets import Vault
from marina.store.tenants import next_revision

# A node sends a heartbeat every second, and so does the leading controller.
NODE_LEASE_MS = 2500
CONTROLLER_LEASE_MS = 3000

nodes = define_table(
    "nodes",
    text_key("name"),
    json_value("roles"),
    string("address"),
    number("pid"),
    number("cores"),
    number("engines"),
    number("tenant_port"),
    json_value("ports"),
    json_value("pools", default="[]"),
    json_value("codelets", default="[]"),
    number("heartbeat_at"),
    number("hosting_at"),  # when it last showed that it can start engines
    string("next_key_check"),  # of the key that it holds ready for a rotation
    info={"transient": True},
)

installation = define_table(
    "installation",
    key("id"),
    string("key_check"),
    json_value("policy"),
    string("ray_cluster"),  # changes whenever Ray's head starts
    string("controller"),
    number("controller_until"),
    string("previous_key"),  # during a rotation, sealed with the new one
    info={"transient": True},
)


class Role(StrEnum):
    ENGINE = "engine"
    ROUTER = "router"
    HEAD = "head"
    MANAGEMENT = "management"


class Node(Struct, frozen=True):
    name: str
    roles: tuple[Role, ...]
    address: str  # its IP address
    pid: int  # of its supervisor
    cores: int
    engines: int  # how many it is meant for
    tenant_port: int  # that its routers share; 0 if only the balancer reaches them
    ports: tuple[int, ...]  # all that its processes listen on
    pools: tuple[str, ...]  # whose codelets it runs
    codelets: tuple[str, ...]  # that were installed on it when it started
    next_key_check: str = ""


class NodeRecord(Node, frozen=True, kw_only=True):
    heartbeat_at: int  # 0 after a clean stop
    silent_ms: int
    not_hosting_ms: int

    @property
    def state(self) -> str:
        if not self.heartbeat_at:
            return "stopped"
        return "serving" if self.silent_ms < NODE_LEASE_MS else "lost"

    @property
    def hosts_engines(self) -> bool:
        return self.state == "serving" and self.not_hosting_ms < NODE_LEASE_MS


class Policy(Struct, frozen=True):
    """The deployment's settings, which management is given and every router follows."""

    public_url: str = ""
    callback_networks: str = ""
    balancer: str = ""
    smtp_url: str = ""  # sealed once it is stored, since it may hold a password
    mail_from: str = ""
    keeps_mail: bool = False


class KeyState(Struct, frozen=True):
    key_check: str = ""
    previous_key: str = ""


class Installation(Struct, frozen=True):
    policy: Policy
    ray_cluster: str
    key_state: KeyState


def initialise_installation(connection: Connection, vault: Vault) -> None:
    """Tie a new database to this key, or check that an old one is tied to it."""
    next_revision(connection)  # one node at a time
    if connection.scalar(select(installation.c.id)) is None:
        connection.execute(insert(installation).values(id=1, key_check=vault.check, policy={}))
    check_key(connection, vault)


def check_key(connection: Connection, vault: Vault) -> None:
    """Gives the vault the database's key, which may be the next key, or refuses."""
    if not vault.follow(connection.scalar(select(installation.c.key_check)) or ""):
        raise Refusal(
            Cause.CONFLICT,
            "This database belongs to another key. Set MARINA_KEY to the content of the file"
            ' "key" in the data folder that it was first used with, or to the key of its last'
            " rotation.",
        )


def read_key_state(connection: Connection) -> KeyState:
    row = connection.execute(select(installation.c.key_check, installation.c.previous_key)).first()
    return KeyState(*row or ())


def set_previous_key(connection: Connection, sealed: str) -> None:
    connection.execute(update(installation).values(previous_key=sealed))


def follow_key(state: KeyState, vault: Vault) -> None:
    """Keeps a running process on the current key. Without it, the process waits as in an outage."""
    if not vault.follow(state.key_check, state.previous_key):
        raise DatabaseUnavailable(
            Cause.UNAVAILABLE,
            "The deployment's key has been rotated. Give this node the new one, as key.next.",
        )


def read_installation(connection: Connection) -> Installation:
    row = connection.execute(select(installation)).first()
    if row is None:
        raise Refusal(Cause.CONFLICT, "This database holds no deployment. Start its head first.")
    key_state = KeyState(row.key_check, row.previous_key)
    return Installation(msgspec.convert(row.policy, Policy), row.ray_cluster, key_state)


def set_policy(connection: Connection, policy: Policy) -> None:
    connection.execute(update(installation).values(policy=msgspec.to_builtins(policy)))


def set_ray_cluster(connection: Connection, cluster: str) -> None:
    connection.execute(update(installation).values(ray_cluster=cluster))


def lead(connection: Connection, controller: str, lease_ms: int = CONTROLLER_LEASE_MS) -> bool:
    """Take or renew the controllers' lease, unless another holds it."""
    free = or_(
        installation.c.controller == controller, installation.c.controller_until < DatabaseNow()
    )
    taken = update(installation).where(free)
    taken = taken.values(controller=controller, controller_until=DatabaseNow() + lease_ms)
    return connection.execute(taken).rowcount == 1


def list_nodes(connection: Connection) -> list[NodeRecord]:
    query = select(
        nodes,
        (DatabaseNow() - nodes.c.heartbeat_at).label("silent_ms"),
        (DatabaseNow() - nodes.c.hosting_at).label("not_hosting_ms"),
    )
    return fetch_all(connection, NodeRecord, query.order_by(nodes.c.name))


def record_node_heartbeat(connection: Connection, node: Node) -> None:
    """Records a node's heartbeat, and adds its row again if it was deleted meanwhile."""
    values = msgspec.to_builtins(node) | {"heartbeat_at": DatabaseNow()}
    if not connection.execute(
        update(nodes).where(nodes.c.name == node.name).values(values)
    ).rowcount:
        connection.execute(insert(nodes).values(values))


def record_hosting_heartbeat(connection: Connection, name: str) -> None:
    connection.execute(update(nodes).where(nodes.c.name == name).values(hosting_at=DatabaseNow()))


def mark_stopped(connection: Connection, name: str) -> None:
    connection.execute(update(nodes).where(nodes.c.name == name).values(heartbeat_at=0))


def delete_node(connection: Connection, name: str) -> None:
    connection.execute(delete(nodes).where(nodes.c.name == name))
