"""How a router is set up."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network

from marina_router.mail_server import MailServer


@dataclass(frozen=True, kw_only=True)
class RouterSettings:
    router_id: int
    database_url: str
    key: str
    node: str = "local"
    address: str = ""  # host:port, where the balancer reaches it
    public_url: str = ""  # where tenants reach the deployment
    callback_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    # Marina's ports beyond those of engines and routers, by IP address; "" is this machine.
    own_endpoints: tuple[tuple[str, int], ...] = ()
    mail_server: MailServer | None = None
    keeps_mail: bool = False  # in a demo, if there is no server
