"""The client of the management API, for the operator's commands."""

from marina.client.connections import Connection, Settings
from marina.schemas.management.fleet import Fleet
from marina.schemas.management.monitoring import Monitoring
from marina.schemas.management.references import References
from marina.schemas.management.sso import DashboardSso
from marina.schemas.management.tenants import Tenants
from marina.schemas.operations import Blocking


class ManagementClient:
    """It repeats no call, since the management API has no idempotency keys."""

    def __init__(self, url: str, token: str, timeout_seconds: float | None = 60) -> None:
        connection = Connection(Settings(url, token, timeout_seconds, 0, port="admin"))
        self.tenants: Tenants[Blocking] = Tenants(connection)
        self.fleet: Fleet[Blocking] = Fleet(connection)
        self.monitoring: Monitoring[Blocking] = Monitoring(connection)
        self.sso: DashboardSso[Blocking] = DashboardSso(connection)
        self.references: References[Blocking] = References(connection)
