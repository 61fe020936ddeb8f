"""The one HTTP client that may call a tenant's URL."""

from marina_router.delivery.outbound.client import Client
from marina_router.delivery.outbound.connection import ConnectionRefused, NotSent, Unreachable
from marina_router.delivery.outbound.response import Response
from marina_router.delivery.outbound.rules import ForbiddenUrl, Network, Rules, parse_networks

__all__ = [
    "Client",
    "ConnectionRefused",
    "ForbiddenUrl",
    "Network",
    "NotSent",
    "Response",
    "Rules",
    "Unreachable",
    "parse_networks",
]
