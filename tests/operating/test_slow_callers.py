import asyncio
import contextlib

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse

from marina.node.write_coalescing import CoalescedWrites
from testbed.fleet import serving


async def measure_body(scope, receive, send):
    request = Request(scope, receive)
    await asyncio.sleep(float(request.query_params.get("after", 0)))
    with contextlib.suppress(ClientDisconnect):
        await PlainTextResponse(f"{len(await request.body())} bytes, fine")(scope, receive, send)


@pytest.fixture
async def line():
    options = {"http": CoalescedWrites, "lifespan": "off", "timeout_keep_alive": 1}
    async with serving(measure_body, **options) as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
        yield reader, writer
        writer.close()


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHost:"])
async def test_a_caller_that_never_finishes_a_head_is_let_go(line, sent, monkeypatch):
    monkeypatch.setattr("marina.node.request_limits._HEAD_SECONDS", 0.05)
    reader, writer = line
    writer.write(sent)
    assert await asyncio.wait_for(reader.read(), 20) == b""


async def test_a_head_may_come_in_pieces_but_not_without_end(line):
    reader, writer = line
    for piece in (b"GET / HTTP/1.1\r\n", b"Host: marina\r\n\r\n"):
        writer.write(piece)
        await asyncio.sleep(0.02)
    assert (await reader.readuntil(b"fine")).startswith(b"HTTP/1.1 200")
    writer.write(b"GET / HTTP/1.1\r\nLong: " + b"x" * 2_000_000)
    with contextlib.suppress(ConnectionError):  # it closes with our bytes unread
        assert b"larger than 1 MB" in await asyncio.wait_for(reader.read(), 20)


async def test_a_caller_whose_body_stalls_is_let_go(line, monkeypatch):
    monkeypatch.setattr("marina.node.request_limits._BODY_SECONDS", 0.05)
    reader, writer = line
    writer.write(b"POST / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n" + b"x" * 50_000)
    assert await asyncio.wait_for(reader.read(), 20) == b""


@pytest.mark.parametrize("size", [10, 2_000_000])
async def test_a_caller_is_not_let_go_for_the_time_that_marina_takes(line, monkeypatch, size):
    monkeypatch.setattr("marina.node.request_limits._BODY_SECONDS", 0.3)
    reader, writer = line
    writer.write(b"POST /?after=1 HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % size)
    await asyncio.sleep(0.02)
    writer.write(b"x" * size)
    assert (await reader.readuntil(b"fine")).endswith(b"%d bytes, fine" % size)


async def test_a_connection_is_closed_when_idle_and_not_while_a_call_outlasts_that_time(line):
    reader, writer = line
    writer.write(b"GET /?after=1.3 HTTP/1.1\r\n\r\n")
    assert (await asyncio.wait_for(reader.read(), 20)).endswith(b"0 bytes, fine")
