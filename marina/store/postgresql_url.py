"""Reads a PostgreSQL URL as libpq does, and turns it into what asyncpg takes.

asyncpg knows only some of libpq's parameters, and sends the rest to the server as settings.
"""

import os
import re
import ssl
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlencode

from marina.core.refusals import Cause, Refusal

CONNECT_SECONDS = 5

_URL = re.compile(
    r"postgres(?:ql)?://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?"
    r"(?P<hosts>[^/?]*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]*))?")
_VARIABLES = {
    "application_name": "PGAPPNAME",
    "channel_binding": "PGCHANNELBINDING",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "service": "PGSERVICE",
    "sslrootcert": "PGSSLROOTCERT",
}
# These change nothing for Marina, which speaks UTF-8 in protocol 3.0 with the one primary.
_WITHOUT_EFFECT = (
    *("client_encoding", "gssdelegation", "load_balance_hosts", "max_protocol_version"),
    *("sslcompression", "sslkeylogfile", "sslsni", "target_session_attrs"),
)
# What asyncpg cannot do, with the values that do not ask for it. To ignore these would be unsafe.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "no", "off"),
    "sslcertmode": ("allow",),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir"), ()),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}

Parameters = dict[str, str]


@dataclass(frozen=True)
class Keepalives:
    """TCP keepalive settings; 0 is the system's value. The defaults notice a loss in 10 s."""

    enabled: int
    idle_seconds: int
    interval_seconds: int
    count: int
    user_timeout_ms: int


@dataclass(frozen=True)
class ConnectionOptions:
    servers: list[tuple[str, int]]  # names, addresses or socket folders; none for asyncpg's default
    dsn: str  # all else that asyncpg reads itself
    connect_seconds: int
    keepalives: Keepalives


def read_url(url: str) -> ConnectionOptions:
    given = _parameters(url)
    for name in _WITHOUT_EFFECT:
        given.pop(name, None)
    for name, harmless in _UNSUPPORTED.items():
        if (value := given.pop(name, "")) and value not in harmless:
            allowed = f", or set it to {' or '.join(harmless)}" if harmless else ""
            raise _invalid(f"has {name}, which Marina does not support. Leave it out{allowed}.")
    given.setdefault("application_name", given.pop("fallback_application_name", "marina"))
    _resolve_tls(given)
    keepalives = Keepalives(
        enabled=_take_number(given, "keepalives", 1),
        idle_seconds=_take_number(given, "keepalives_idle", 2),
        interval_seconds=_take_number(given, "keepalives_interval", 1),
        count=_take_number(given, "keepalives_count", 0),
        user_timeout_ms=_take_number(given, "tcp_user_timeout", 10_000),
    )
    seconds = _take_number(given, "connect_timeout", 0) or CONNECT_SECONDS
    servers = _take_servers(given)
    return ConnectionOptions(servers, f"postgresql://?{urlencode(given)}", seconds, keepalives)


def _parameters(url: str) -> Parameters:
    """Collects the parameters: from the query, else the rest of the URL, else the environment."""
    parts = _URL.fullmatch(url)
    hosts = [_HOST.fullmatch(one) for one in parts["hosts"].split(",")] if parts else []
    addresses = [one for one in hosts if one]
    if not parts or len(addresses) < len(hosts):
        raise _invalid("has a host or port that cannot be read. Write / as %2F and ? as %3F.")
    own = {name: unquote(parts[name] or "") for name in ("user", "password", "dbname")}
    own["host"] = ",".join(unquote(one["ipv6"] or one["name"]) for one in addresses)
    if any(one["port"] for one in addresses):
        own["port"] = ",".join(one["port"] or "" for one in addresses)
    variables = {name: os.environ.get(variable, "") for name, variable in _VARIABLES.items()}
    try:
        query = dict(parse_qsl((parts["query"] or "").strip("&"), strict_parsing=True))
    except ValueError:
        raise _invalid("has a parameter that is not written as name=value.") from None
    return {name: value for name, value in (variables | own | query).items() if value}


def _resolve_tls(given: Parameters) -> None:
    """Sets the TLS mode. It verifies the certificate for channel binding, which asyncpg lacks."""
    if {given.pop("ssl", ""), given.pop("requiressl", "")} & {"true", "1"}:
        given.setdefault("sslmode", "require")
    binding = given.pop("channel_binding", "prefer")
    if binding not in ("disable", "prefer", "require"):
        raise _invalid("has a channel_binding other than disable, prefer or require.")
    own_roots = os.path.expanduser("~/.postgresql/root.crt")  # noqa: PTH111  # Path may raise
    if binding == "require" and not os.access(own_roots, os.F_OK):
        given.setdefault("sslrootcert", "system")
    if binding != "require" and given.get("sslrootcert") != "system":
        return
    if given.get("sslmode") == "disable":
        raise _invalid("has sslmode=disable, but its channel_binding or sslrootcert needs TLS.")
    if given.get("sslrootcert") == "system":
        given["sslmode"], given["sslrootcert"] = "verify-full", _system_roots()
    elif given.get("sslmode") != "verify-ca":
        given["sslmode"] = "verify-full"


def _system_roots() -> str:
    if path := ssl.get_default_verify_paths().cafile:
        return path
    raise _invalid("needs the system's root certificates, but there are none. Set SSL_CERT_FILE.")


def _take_servers(given: Parameters) -> list[tuple[str, int]]:
    hosts = given.pop("host", "")
    if addresses := given.pop("hostaddr", ""):
        if hosts and given.get("sslmode", os.environ.get("PGSSLMODE")) == "verify-full":
            raise _invalid("has a hostaddr, with which Marina cannot verify the name in host.")
        hosts = addresses
    if not hosts:
        return []
    names = [one.strip("[]") or "localhost" for one in hosts.split(",")]
    ports = given.pop("port", os.environ.get("PGPORT", "")).split(",")
    if len(ports) not in (1, len(names)):
        raise _invalid(f"has {len(ports)} ports for {len(names)} hosts.")
    numbers = [_number("port", one or "5432") for one in ports]
    return [(name, numbers[position % len(numbers)]) for position, name in enumerate(names)]


def _take_number(given: Parameters, name: str, default: int) -> int:
    return _number(name, given.pop(name)) if name in given else default


def _number(name: str, text: str) -> int:
    if not re.fullmatch(r"\s*-?[0-9]{1,9}\s*", text):
        raise _invalid(f"has a {name} that is not a whole number.")
    return max(0, int(text))


def _invalid(fault: str) -> Refusal:
    """Builds a refusal that does not quote the URL, which may hold a password."""
    return Refusal(Cause.INVALID, f"The database URL {fault}")
