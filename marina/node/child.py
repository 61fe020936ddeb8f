"""How each of the supervisor's processes begins: `python -m marina.node.child MODULE`.

Standard input is a socket to the supervisor. It brings the `ProcessConfig`, and later a line when
the ports are open. It carries back heartbeats, and perhaps a request for a successor. When it
closes the supervisor is dead, and this process group is killed.
"""

import asyncio
import contextlib
import importlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Coroutine
from typing import Any, NoReturn

import uvloop

from marina.runtime.logs import log_as_json
from marina.runtime.tuning import collect_seldom

SUCCESSOR_WANTED = b"!"
log = logging.getLogger("marina.node.child")


class SupervisorLink:
    def __init__(self) -> None:
        self.opened = threading.Event()
        self.stopping = asyncio.Event()
        self.superseded = asyncio.Event()  # a successor has been started
        self._heartbeat = b"."
        self._channel = socket.socket(fileno=os.dup(0))
        with open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        self._lines = self._channel.makefile("rb")
        self.config = self._lines.readline()
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self, work: Coroutine[Any, Any, None]) -> NoReturn:
        """Runs `work`, which must end soon after `stopping` is set, and exits at once."""

        async def run() -> None:
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGTERM, self.stopping.set)
            loop.add_signal_handler(signal.SIGUSR1, self.superseded.set)
            heartbeats = asyncio.create_task(self._send_heartbeats())
            try:
                await work
            except Exception:
                log.exception("the process has failed")
                os._exit(1)
            heartbeats.cancel()
            os._exit(0)

        uvloop.run(run())
        raise AssertionError

    async def until_stopping(self, *work: Coroutine[Any, Any, Any]) -> None:
        """Run all of it, until SIGTERM or until one part ends."""
        tasks = [asyncio.create_task(one) for one in (*work, self.stopping.wait())]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.wait(tasks)
        for task in done:
            task.result()

    def ask_for_successor(self) -> None:
        self._heartbeat = SUCCESSOR_WANTED

    async def _send_heartbeats(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                self._channel.send(self._heartbeat, socket.MSG_DONTWAIT)
            await asyncio.sleep(0.9)

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            for _ in self._lines:
                self.opened.set()
        os.killpg(os.getpid(), signal.SIGKILL)


def main(module: str) -> None:
    supervisor_link = SupervisorLink()
    collect_seldom()
    log_as_json(module.removesuffix("_process"))

    import msgspec

    from marina.node.settings import ProcessConfig

    try:
        config = msgspec.json.decode(supervisor_link.config, type=ProcessConfig)
        importlib.import_module(f"marina.node.{module}").main(config, supervisor_link)
    except Exception as error:
        log.exception("the process could not start: %s", error)  # it has seen no case yet
        os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
