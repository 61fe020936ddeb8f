"""What Marina asks of a PostgreSQL server, checked before anything depends on it."""

from sqlalchemy import Connection, func, select

from marina.core.refusals import Cause, Refusal
from marina.store.fleet import list_engines, list_routers
from marina.store.nodes import list_nodes

KEPT_CONNECTIONS = 4  # by each pool. Under load it opens as many again, if the server has room
BEHIND_POOLER = "behind_pooler"  # in a connection's `info`
_POOLS_OF_ROLE = {"engine": 1, "head": 1, "management": 2}  # beside the supervisor's


def check_server(connection: Connection) -> None:
    if connection.dialect.name != "postgresql":
        return
    if _setting(connection, "fsync") != "on":
        raise Refusal(
            Cause.CONFLICT,
            "This PostgreSQL server has fsync off, so a power cut would lose acknowledged work."
            " Set fsync = on.",
        )
    if (encoding := _setting(connection, "server_encoding")) != "UTF8":
        raise Refusal(
            Cause.CONFLICT,
            f"This database has the encoding {encoding}, and Marina needs UTF8. Make one with:"
            " createdb --encoding UTF8 --template template0 NAME",
        )


def check_connection_limit(connection: Connection) -> None:
    """Refuses a fleet that needs too many connections. Call it in the transaction that adds."""
    if connection.dialect.name != "postgresql" or connection.info[BEHIND_POOLER]:
        return
    nodes = [node for node in list_nodes(connection) if node.state == "serving"]
    engines, routers = len(list_engines(connection)), len(list_routers(connection))
    own = sum(1 + sum(_POOLS_OF_ROLE.get(role, 0) for role in node.roles) for node in nodes)
    needed = KEPT_CONNECTIONS * (own + engines + routers) + engines  # each commits on one more
    needed += int(_setting(connection, "superuser_reserved_connections"))
    if needed > (allowed := int(_setting(connection, "max_connections"))):
        raise Refusal(
            Cause.CONFLICT,
            f"With {engines} engines, this deployment needs {needed} connections, but PostgreSQL"
            f" allows {allowed}. Set its max_connections to {2 * needed}, or run fewer engines.",
        )


def lift_time_limits(connection: Connection) -> None:
    """Turns off the role's timeouts for the rest of a transaction that may rightly be long."""
    if connection.dialect.name != "postgresql":
        return
    limits = ["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"]
    if (connection.dialect.server_version_info or ()) >= (17,):
        limits.append("transaction_timeout")
    connection.execute(select(*(func.set_config(name, "0", True) for name in limits)))


def _setting(connection: Connection, name: str) -> str:
    return str(connection.scalar(select(func.current_setting(name))))
