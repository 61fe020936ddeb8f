import asyncio
import ssl

import pytest

from marina import AsyncClient, Client
from marina.client import Invalid, Unavailable
from tests.outbound.test_client import self_signed, server

PICTURE = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n<svg"


@pytest.fixture(params=[Client, AsyncClient])
def draw(request, monkeypatch):
    """Asks a server for a picture, some times in a row, with one client."""
    for name in ("https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    async def blocking(client):
        return await asyncio.to_thread(client.specifications.draw, "a")

    async def draw(url, times=1, timeout_seconds=60, between=None):
        client = request.param(
            url.partition("/a b")[0], "key", retry_seconds=0, timeout_seconds=timeout_seconds
        )
        is_async, pictures = request.param is AsyncClient, []
        try:
            for _ in range(times):
                pictures += [
                    await (client.specifications.draw("a") if is_async else blocking(client))
                ]
                await asyncio.sleep(between or 0)
        finally:
            await client.close() if is_async else client.close()
        return pictures

    return draw


async def test_a_connection_is_kept_until_the_server_closes_it(draw):
    async with server(PICTURE, answers_per_connection=2) as (url, connections):
        assert await draw(url, 3, between=0.05) == ["<svg"] * 3
    assert [len(requests) for requests in connections] == [2, 1]


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n<s\r\n2\r\nvg\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n<svg",
        b"HTTP/1.1 100 Continue\r\n\r\n" + PICTURE,
    ],
)
async def test_a_gateway_may_frame_the_reply_as_it_likes(draw, answer):
    async with server(answer, answers_per_connection=1) as (url, _):
        assert await draw(url) == ["<svg"]


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        (PICTURE[:-1], Unavailable, "closed the connection"),
        (b"SSH-2.0\r\n", Unavailable, "not HTTP"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\n", Unavailable, "502 Bad Gateway"),
        (b"HTTP/1.0 308 Moved\r\nLocation: /there\r\n\r\n", Invalid, "points to /there"),
    ],
)
async def test_an_answer_that_is_no_reply_is_named(draw, answer, error, cause):
    async with server(answer, answers_per_connection=1) as (url, _):
        with pytest.raises(error, match=cause):
            await draw(url)


async def test_a_silent_server_is_given_up(draw):
    async with server(b"") as (url, _):
        with pytest.raises(Unavailable, match=r"timed out|too long"):
            await draw(url, timeout_seconds=0.05)


async def test_a_certificate_is_checked_against_ssl_cert_file(draw, tmp_path, monkeypatch):
    (pem := tmp_path / "self-signed.pem").write_bytes(self_signed("127.0.0.1"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    async with server(PICTURE, tls=tls) as (url, connections):
        with pytest.raises(Unavailable, match="certificate"):
            await draw(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert await draw(url, 2) == ["<svg"] * 2
        with pytest.raises(Unavailable, match="certificate"):
            await draw(url.replace("127.0.0.1", "localhost"))
    assert [len(requests) for requests in connections if requests] == [2]


async def test_a_proxy_is_used_only_where_it_cannot_read_the_key(draw, monkeypatch):
    refusal = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"
    async with server(refusal) as (proxy, tunnels), server(PICTURE) as (url, _):
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.partition("/a b")[0])
        assert await draw(url) == ["<svg"]
        with pytest.raises(Unavailable, match="403"):
            await draw(url.replace("http", "https"))
    [[request]] = tunnels
    assert request.startswith(b"CONNECT 127.0.0.1:") and b"Bearer" not in request
