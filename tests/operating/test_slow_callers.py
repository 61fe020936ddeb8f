import asyncio
import contextlib

import pytest
from starlette.responses import PlainTextResponse

from marina.hosting.whole_replies import WholeReplies
from tests.fleet import serving


@pytest.fixture
async def line():
    options = {"http": WholeReplies, "lifespan": "off", "timeout_keep_alive": 1}
    async with serving(PlainTextResponse("fine"), **options) as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
        yield reader, writer
        writer.close()


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHost:"])
async def test_a_caller_that_never_finishes_a_head_is_let_go(line, sent, monkeypatch):
    monkeypatch.setattr("marina.hosting.request_heads._HEAD_SECONDS", 0.05)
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
