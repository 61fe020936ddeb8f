"""How the admin port is set up."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ManagementSettings:
    database_url: str
    key: str
    admin_token: str
    public_url: str = ""  # where tenants reach the deployment
