"""The one HTTP client that may call a tenant's URL."""

from outbound.client import Client
from outbound.connection import Response, Unreachable
from outbound.rules import Barred, Network, Rules, parse_networks

__all__ = ["Barred", "Client", "Network", "Response", "Rules", "Unreachable", "parse_networks"]
