"""The hosts that a secret is bound to, each as `host:port` or `https://host:port`."""

import re
from functools import lru_cache

from marina_router.outbound import ForbiddenUrl, parse_url

_TLS, _TLS_PORT = "https://", 443
_HOST = re.compile(r"[\w.:-]+", re.ASCII)


def host_of(url: str) -> str:
    host, port, _ = parse_url(url).origin
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def read_host(typed: str) -> str:
    """Normalises a host as people type it. Raises `ValueError`."""
    text = typed.strip().lower()
    url = text if "://" in text else _TLS + text
    try:
        target = parse_url(url)
    except ForbiddenUrl:
        target = None
    if not target or target.path != "/" or not _HOST.fullmatch(target.origin[0]):
        raise ValueError(
            "Give each host as host:port, such as register.example.org:443, without a path or"
            " wildcard."
        )
    needs_saying = text.startswith(_TLS) and target.origin[1] != _TLS_PORT
    return _TLS * needs_saying + host_of(url)


def is_bound(hosts: tuple[str, ...], url: str) -> bool:
    """Whether the URL leads to one of the hosts. Port 443 and `https://` demand TLS."""
    return any(one in hosts for one in _hosts_allowing(url))


@lru_cache(maxsize=1024)  # a call asks this for each of its tenant's secrets
def _hosts_allowing(url: str) -> tuple[str, ...]:
    (_, port, secure), host = parse_url(url).origin, host_of(url)
    if secure:
        return host, _TLS + host
    return () if port == _TLS_PORT else (host,)
