"""`marina up` and `marina node`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marina.cli.option_groups import with_option_groups
from marina.node.folder import DEFAULT

if TYPE_CHECKING:
    from marina.node.settings import NodeConfig


def _option(name: str, value: str, text: str, **limits: Any) -> Any:
    variable = "MARINA_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, metavar=value, help=text, **limits)


_PORTS = {"min": 0, "max": 65535}
Data = Annotated[Path, _option("data", "DIR", "The folder for the database, secrets and Ray.")]
Database = Annotated[str, _option("database", "URL", "postgresql://… Without it, SQLite.")]
Host = Annotated[str, _option("host", "IP", "Where the tenants' port listens.")]
AdminHost = Annotated[str, _option("admin-host", "IP", "Where the operator's port listens.")]
AdminPort = Annotated[int, _option("admin-port", "PORT", "The operator's port.", **_PORTS)]
Engines = Annotated[
    int | None,
    _option("engines", "N", "Engines on this node; at first one per core.", min=1, max=256),
]
Routers = Annotated[str, _option("routers", "MIN:MAX", "No MAX means one per two cores.")]
PublicUrl = Annotated[str, _option("public-url", "URL", "Where tenants reach the deployment.")]
Networks = Annotated[
    str, _option("callback-networks", "CIDRS", "Private networks that tenants' URLs may lead into.")
]
Proxies = Annotated[
    str, _option("trusted-proxies", "CIDRS", "Proxies whose X-Forwarded headers count on --port.")
]
Balancer = Annotated[
    str, _option("balancer", "SOCKET", "HAProxy's runtime API: a path, or HOST:PORT.")
]
SmtpUrl = Annotated[str, _option("smtp-url", "URL", "The mail server: smtp://user:password@host")]
MailFrom = Annotated[str, _option("mail-from", "ADDRESS", "The sender of all mail.")]
Name = Annotated[str, _option("name", "NAME", "This node's name; by default from its host name.")]
Cores = Annotated[
    int | None, _option("cores", "N", "Cores for codelets; by default all.", min=1, max=4096)
]
Pools = Annotated[
    list[str] | None, _option("pool", "NAME", "Run the codelets of this pool; can be repeated.")
]


@dataclass
class NodeOptions:
    """The options that both commands take."""

    data: Data = DEFAULT
    name: Name = ""
    engines: Engines = None
    cores: Cores = None
    pool: Pools = None
    host: Host = "127.0.0.1"
    trusted_proxies: Proxies = ""
    admin_port: AdminPort = 8081
    admin_host: AdminHost = "127.0.0.1"
    routers: Routers = "1:"
    public_url: PublicUrl = ""
    callback_networks: Networks = ""
    balancer: Balancer = ""
    smtp_url: SmtpUrl = ""
    mail_from: MailFrom = ""

    def config(self, **others: Any) -> "NodeConfig":
        from marina.node import flags, settings

        policy = (self.public_url, self.callback_networks, self.balancer)
        return settings.NodeConfig(
            data=str(self.data),
            name=self.name,
            host=self.host,
            trusted_proxies=flags.parse_proxies(self.trusted_proxies),
            admin_host=self.admin_host,
            admin_port=self.admin_port,
            engines=self.engines,
            cores=self.cores,
            pools=tuple(self.pool or ()),
            routers=flags.parse_range(self.routers),
            policy=flags.parse_policy(*policy, self.smtp_url, self.mail_from),
            **others,
        )


def up(
    *,
    port: Annotated[int, _option("port", "PORT", "The tenants' port.", **_PORTS)] = 8080,
    database: Database = "",
    options: NodeOptions,
    cluster: Annotated[
        str,
        _option("cluster", "HOST:PORT", "Let other nodes join at this address of this machine."),
    ] = "",
    demo: Annotated[bool, _option("demo", "", "Add two example tenants with some cases.")] = False,
) -> None:
    """Run everything on this machine, until SIGTERM or Ctrl-C."""
    from marina.node import addresses, launch
    from marina.store.nodes import Role

    head = addresses.split_address(cluster) if cluster else None
    config = options.config(
        roles=tuple(Role), database_url=database, head=head, port=port, demo=demo
    )
    launch.launch(config, _run_demo if demo else None)


def _run_demo(tenant_url: str, admin_url: str, admin_token: str, data_folder: Path) -> None:
    from marina.cli import demo

    demo.run(tenant_url, admin_url, admin_token, data_folder)


def node(
    join: Annotated[str, _option("join", "HOST:PORT", "The address of the deployment's head.")],
    role: Annotated[
        list[str], _option("role", "ROLE", "engine, router, head or management; can be repeated.")
    ],
    database: Annotated[str, _option("database", "URL", "The deployment's postgresql://…")] = "",
    address: Annotated[
        str,
        _option("address", "IP", "Where other nodes reach this one; by default as the head does."),
    ] = "",
    port: Annotated[
        int | None, _option("port", "PORT", "A tenant port beside the balancer's.", **_PORTS)
    ] = None,
    *,
    options: NodeOptions,
) -> None:
    """Add this machine to a deployment. It needs the deployment's database and MARINA_KEY.

    The options from --admin-port on are for the management role, and hold for all nodes.
    """
    from marina.node import addresses, flags, launch

    roles, head = flags.parse_roles(role), addresses.split_address(join)
    launch.launch(
        options.config(roles=roles, database_url=database, head=head, address=address, port=port)
    )


def register(app: typer.Typer) -> None:
    app.command()(with_option_groups(up))
    app.command()(with_option_groups(node))
