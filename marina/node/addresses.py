"""Ports and addresses, with refusals that an operator can act on."""

import contextlib
import errno
import os
import socket
import time
from urllib.parse import urlsplit

from marina.core.refusals import Cause, Refusal

_BIND_ATTEMPTS = 10  # the processes of a supervisor that was just killed need a moment to go
BACKLOG = 4096


def split_address(text: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port and parts.netloc == text:
            return parts.hostname, parts.port
    raise Refusal(Cause.INVALID, f'An address is HOST:PORT, such as 10.0.0.5:6379, not "{text}".')


def resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise Refusal(Cause.UNAVAILABLE, f'The host name "{host}" is not known.') from None


def own_address_towards(host: str, port: int) -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((resolve(host), port))  # chooses a route, and sends nothing
        except OSError as error:
            raise Refusal(Cause.UNAVAILABLE, f"Cannot reach {host}: {error.strerror}.") from None
        return str(probe.getsockname()[0])


def bind(host: str, port: int) -> socket.socket:
    """Binds a socket, which does not listen yet."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    for attempts_left in reversed(range(_BIND_ATTEMPTS)):
        try:
            bound.bind((host if ":" in host else resolve(host), port))
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or not attempts_left:
                bound.close()
                raise _unusable(host, port, error) from None
            time.sleep(0.1)
    return bound


def listen(bound: socket.socket) -> None:
    try:
        bound.listen(BACKLOG)
    except OSError as error:
        host, port = bound.getsockname()[:2]
        raise _unusable(host, port, error) from None


def _unusable(host: str, port: int, error: OSError) -> Refusal:
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return Refusal(Cause.CONFLICT, f"Cannot listen on port {port} of {host}: {reason}.")


def url_of(bound: socket.socket) -> str:
    """Returns the URL by which this machine reaches a socket."""
    host, port = bound.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
