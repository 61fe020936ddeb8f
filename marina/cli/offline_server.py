"""Serves one file on loopback until it is told to stop."""

import asyncio
import secrets
import signal
import socket
from pathlib import Path

import typer

from marina.cli.output import tell
from marina.core.refusals import Cause, Refusal
from marina.node.serving import Server
from marina.offline.pages import application
from marina.offline.work_file import WorkFile
from marina.runtime.sandbox import Sandbox


async def serve(file: Path, port: int) -> None:
    sandbox, stopping = Sandbox(helpers=1), asyncio.Event()
    try:
        work_file, secret = WorkFile(file, sandbox), secrets.token_urlsafe(16)
        await work_file.open()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        server = Server(application(work_file, secret))
        with _listen(port) as listener:
            async with server.running():
                await server.start_accepting(listener)
                tell(f"Every step is saved in {file}. Stop with Ctrl-C. Open this in a browser:")
                typer.echo(f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/")
                await stopping.wait()
    finally:
        await sandbox.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise Refusal(Cause.CONFLICT, f"Cannot listen on port {port}. Choose another.") from None
