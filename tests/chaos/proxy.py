"""A loopback proxy in front of PostgreSQL, which can stall, lose and delay what passes."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

_ONLY_COMMIT_CHANNELS_SET = b"force_generic_plan"
_BIND = b"B"
_LOOK_SECONDS = 0.05


@dataclass(eq=False)
class Trigger:
    """Springs on the first message that `matches(connection, is_request, data)`."""

    matches: Callable
    seconds: float
    sprung: threading.Event = field(default_factory=threading.Event)


def commit_request(connection, is_request, data):
    return connection.commits and is_request and data.startswith(_BIND)


def commit_reply(connection, is_request, data):
    """The tag of a statement that has succeeded."""
    return connection.commits and not is_request and b"SELECT 1\0" in data


def reply_with(tag):
    return lambda connection, is_request, data: not is_request and tag + b"\0" in data


class Proxy:
    def __init__(self, server_port):
        self.server_port = server_port
        self.connections = set()
        self.stalls = []  # each tells by a client's port whether it holds up that connection
        self._traps = []
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()

    def reset(self):
        for connection in self.connections.copy():
            connection.close()

    def spring(self, trap, within):
        """Whether it has sprung."""
        self._traps.append(trap)
        trap.sprung.wait(within)
        with self._lock, contextlib.suppress(ValueError):
            self._traps.remove(trap)
        return trap.sprung.is_set()

    def trap_for(self, *message):
        with self._lock:
            for trap in self._traps:
                if trap.matches(*message):
                    self._traps.remove(trap)
                    trap.sprung.set()
                    return trap
        return None

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, (_, port) = self._listener.accept()
                connection = _Connection(self, client, port)
                threading.Thread(target=connection.serve, daemon=True).start()


class _Connection:
    def __init__(self, proxy, client, port):
        self.commits = False
        self._proxy, self._client, self._port = proxy, client, port
        self._server = socket.socket()

    def serve(self):
        with self._client, self._server, contextlib.suppress(OSError):
            self._server.connect(("127.0.0.1", self._proxy.server_port))
            for end in (self._client, self._server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._proxy.connections.add(self)
            replies = threading.Thread(target=self._pass, args=(self._server, self._client))
            replies.daemon = True
            replies.start()
            self._pass(self._client, self._server)
            replies.join()
        self._proxy.connections.discard(self)

    def close(self):
        for end in (self._client, self._server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _pass(self, source, target):
        is_request = source is self._client
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self.commits |= is_request and _ONLY_COMMIT_CHANNELS_SET in data
                while any(holds(self._port) for holds in self._proxy.stalls.copy()):
                    time.sleep(_LOOK_SECONDS)
                if trap := self._proxy.trap_for(self, is_request, data):
                    self._send_late(data, trap) if is_request else time.sleep(trap.seconds)
                    break
                target.sendall(data)
        self.close()

    def _send_late(self, data, trap):
        """Its sender has long given it up by then."""
        self._client.shutdown(socket.SHUT_RDWR)
        time.sleep(trap.seconds)
        self._server.sendall(data)
        time.sleep(1)
