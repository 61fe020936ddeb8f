"""Which addresses a tenant's URL may lead to."""

import socket
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx
import psutil

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_URL_LENGTH = 2000
# IPv6 ranges whose last 32 bits are the IPv4 address that is really reached.
_WRAPPERS = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))


class ForbiddenUrl(Exception):
    """The URL is not one that a tenant may have Marina call."""


@dataclass(frozen=True, slots=True)
class Target:
    origin: tuple[str, int, bool]  # host, port, and whether it speaks TLS
    path: str
    headers: str


def parse_url(text: str) -> Target:
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, ValueError) as error:
        raise ForbiddenUrl(f"This is not a URL: {error}") from None
    if url.scheme not in ("http", "https") or not url.raw_host or len(text) > _URL_LENGTH:
        raise ForbiddenUrl(
            f"A URL must begin with http:// or https://, name a host, and be at most {_URL_LENGTH}"
            " characters long."
        )
    if url.userinfo or not 0 < (url.port or 80) < 65536:
        raise ForbiddenUrl("A URL must have a port below 65536, and no user name or password.")
    secure = url.scheme == "https"
    origin = (url.raw_host.decode(), url.port or (443 if secure else 80), secure)
    return Target(origin, url.raw_path.decode(), f"Host: {url.netloc.decode()}\r\n")


def parse_networks(text: str) -> tuple[Network, ...]:
    """Parse comma-separated CIDRs. Raises `ValueError`."""
    return tuple(ip_network(part.strip(), strict=False) for part in text.split(",") if part.strip())


def _unwrap(address: Address) -> Address:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _WRAPPERS):
            return IPv4Address(int(address) & 0xFFFFFFFF)
        return address.sixtofour or address
    return address


def _addresses_of_this_machine() -> set[Address]:
    return {
        ip_address(entry.address.partition("%")[0])
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }


class Rules:
    def __init__(self, networks: Iterable[Network] = ()) -> None:
        self._networks = tuple(networks)
        self._here = _addresses_of_this_machine()
        self._own: set[tuple[Address | None, int]] = set()

    def with_networks(self, networks: Iterable[Network]) -> "Rules":
        """Rules that allow other private networks, and go on barring the same own ports."""
        wider = Rules(networks)
        wider._own = self._own
        return wider

    def bar_own(self, endpoints: Iterable[tuple[str, int]]) -> None:
        """Forbid Marina's own ports, by IP address. An empty or wildcard one is this machine."""
        own = {(self._machine(ip_address(ip or "::")), port) for ip, port in endpoints}
        self._own.clear()
        self._own |= own

    def _machine(self, address: Address) -> Address | None:
        here = address.is_loopback or address.is_unspecified or address in self._here
        return None if here else address

    def check(self, ip: str, port: int) -> None:
        address = _unwrap(ip_address(ip.partition("%")[0]))
        if address.is_link_local or address.is_multicast or address.is_unspecified:
            raise ForbiddenUrl(
                f"{address} is a link-local or special address, which Marina never calls."
            )
        if (self._machine(address), port) in self._own:
            raise ForbiddenUrl(f"Port {port} of {address} is one of Marina's own.")
        public = address.is_global and not address.is_reserved and not _is_site_local(address)
        if not public and not any(address in network for network in self._networks):
            raise ForbiddenUrl(
                f"{address} is in a private network. The operator can allow it with"
                " MARINA_CALLBACK_NETWORKS."
            )


def _is_site_local(address: Address) -> bool:
    return isinstance(address, IPv6Address) and address.is_site_local
