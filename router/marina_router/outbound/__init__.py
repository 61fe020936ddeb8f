"""The one HTTP client that may call a tenant's URL."""

from marina_router.outbound.client import Client, check_header, tls_context
from marina_router.outbound.connection import ConnectionRefused, NotSent, Unreachable
from marina_router.outbound.response import Response
from marina_router.outbound.rules import (
    ForbiddenUrl,
    Network,
    Rules,
    parse_networks,
    parse_url,
)

__all__ = [
    "Client",
    "ConnectionRefused",
    "ForbiddenUrl",
    "Network",
    "NotSent",
    "Response",
    "Rules",
    "Unreachable",
    "check_header",
    "parse_networks",
    "parse_url",
    "tls_context",
]
