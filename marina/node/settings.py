"""What the operator asks of a node, and what its supervisor tells each process."""

from msgspec import Struct

from marina.store.nodes import Policy, Role


class NodeConfig(Struct, frozen=True, kw_only=True):
    """The flags of `marina up` and `marina node`."""

    roles: tuple[Role, ...]
    data: str
    database_url: str = ""
    head: tuple[str, int] | None = None  # None on a machine that stands alone
    address: str = ""  # where other nodes reach this one
    name: str = ""
    host: str = "127.0.0.1"  # where the tenant port listens
    port: int | None = None
    trusted_proxies: tuple[str, ...] = ()  # networks whose forwarding headers count on `port`
    admin_host: str = "127.0.0.1"
    admin_port: int = 0
    engines: int | None = None
    routers: tuple[int, int] = (1, 0)  # at most 0 means one per two cores
    policy: Policy = Policy()
    demo: bool = False
    cores: int | None = None  # for codelets
    pools: tuple[str, ...] = ()

    @property
    def creates_deployment(self) -> bool:
        """Whether it may set up an empty database."""
        return Role.HEAD in self.roles or Role.MANAGEMENT in self.roles


class ProcessConfig(Struct, frozen=True, kw_only=True):
    """A child's settings. They travel over a socket, to keep secrets out of `ps` and `env`."""

    node_config: NodeConfig  # with name, address and database filled in
    key: str
    admin_token: str = ""
    policy: Policy = Policy()  # the deployment's
    listener: int = -1  # a file descriptor
    router_id: int = 0
    ray_cluster: str = ""
    own_endpoints: tuple[tuple[str, int], ...] = ()
