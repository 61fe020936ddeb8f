"""The one HTTP client that may call a tenant's URL."""

from outbound.client import Client
from outbound.connection import ConnectionRefused, NotSent, Unreachable
from outbound.response import Response
from outbound.rules import Barred, Network, Rules, parse_networks

__all__ = [
    "Barred",
    "Client",
    "ConnectionRefused",
    "Network",
    "NotSent",
    "Response",
    "Rules",
    "Unreachable",
    "parse_networks",
]
