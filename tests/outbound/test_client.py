import asyncio
import contextlib
import socket
import ssl
import struct
from datetime import datetime
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from marina_router.outbound import (
    Client,
    ForbiddenUrl,
    NotSent,
    Rules,
    Unreachable,
    parse_networks,
)
from testbed.databases import free_port

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


@pytest.fixture
async def client():
    with contextlib.closing(Client(Rules(parse_networks("127.0.0.0/8")))) as client:
        yield client


@contextlib.asynccontextmanager
async def server(answer, answers_per_connection=100, tls=None):
    """Gives its URL and the requests of each connection."""
    connections = []

    async def serve(reader, writer):
        connections.append(requests := [])
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            for _ in range(answers_per_connection):
                requests.append(await reader.readuntil(b"\r\n\r\n"))
                writer.write(answer)
                await writer.drain()

    listening = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    with contextlib.closing(listening):
        port = listening.sockets[0].getsockname()[1]
        yield f"http{'s' if tls else ''}://127.0.0.1:{port}/a b?c=d", connections


async def test_a_connection_is_kept_for_the_next_request(client):
    async with server(OK) as (url, connections):
        for _ in range(3):
            assert (await client.request("GET", url, body_limit=10)).body == b"ok"
    assert [len(requests) for requests in connections] == [3]
    assert connections[0][0].startswith(b"GET /a%20b?c=d HTTP/1.1\r\nHost: 127.0.0.1:")


@pytest.mark.parametrize(
    "answer",
    [
        OK,
        b"HTTP/1.0 200 OK\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK,
    ],
)
async def test_servers_that_close_after_each_answer_are_understood(client, answer):
    async with server(answer, answers_per_connection=1) as (url, _):
        for _ in range(3):
            response = await client.request("GET", url, body_limit=10)
            assert (response.status, response.body) == (200, b"ok")


@pytest.mark.parametrize("answer", [b"", b"nonsense", OK[:-1]])
async def test_a_broken_answer_is_a_failure(client, answer):
    async with server(answer, answers_per_connection=1) as (url, _):
        with pytest.raises(Unreachable):
            await client.request("GET", url)


async def test_silence_and_a_closed_port_are_failures(client):
    async with server(b"") as (url, _):
        with pytest.raises(Unreachable, match="did not answer"):
            await client.request("GET", url, seconds=0.05)
    with pytest.raises(NotSent, match="cannot connect"):
        await client.request("GET", f"http://127.0.0.1:{free_port()}/")


@contextlib.asynccontextmanager
async def server_that_drops_the_second_request():
    requests = []

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                requests.append(await reader.readuntil(b"\r\n\r\n"))
                if len(requests) == 2:
                    return
                writer.write(OK)

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as listening:
        yield f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/", requests


@pytest.mark.parametrize("method", ["POST", "PATCH", "PUT", "DELETE"])
async def test_a_request_that_may_have_been_read_is_not_sent_again(client, method):
    async with server_that_drops_the_second_request() as (url, requests):
        await client.request(method, url)
        with pytest.raises(Unreachable) as failure:
            await client.request(method, url)
    assert not isinstance(failure.value, NotSent)
    assert len(requests) == 2


@pytest.mark.parametrize(("method", "repeatable"), [("GET", False), ("POST", True)])
async def test_a_repeatable_request_outlives_a_kept_connection(client, method, repeatable):
    async with server_that_drops_the_second_request() as (url, requests):
        await client.request(method, url)
        assert (await client.request(method, url, repeatable=repeatable)).status == 200
    assert len(requests) == 3


async def test_a_post_avoids_a_connection_that_the_server_may_be_closing(client):
    async with server(OK) as (url, connections):
        await client.request("POST", url)
        await asyncio.sleep(1)
        await client.request("POST", url)
    assert [len(requests) for requests in connections] == [1, 1]


async def test_a_body_that_is_cut_off_by_a_reset_is_a_failure(client):
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\nhalf of the ans")
        await asyncio.sleep(0.05)
        reset = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
        writer.transport.abort()

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/"
        with pytest.raises(Unreachable, match="before the end"):
            await client.request("GET", url, body_limit=100)


async def test_a_request_names_marina_unless_the_caller_names_another(client):
    async with server(OK) as (url, connections):
        await client.request("GET", url)
        await client.request("GET", url, headers={"user-agent": "Permits"})
    usual, named = connections[0]
    assert b"\r\nUser-Agent: Marina/" in usual
    assert b"Content-Length" not in usual
    assert named.lower().count(b"user-agent") == 1


async def test_a_huge_answer_is_cut_short(client):
    async with server(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(5_000_000)) as (url, _):
        response = await client.request("GET", url)
    assert response.truncated
    assert len(response.body) < 1_000_000


async def test_a_redirect_is_not_followed(client):
    async with server(OK) as (elsewhere, visits):
        moved = f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere}\r\nContent-Length: 0\r\n\r\n"
        async with server(moved.encode()) as (url, _):
            assert (await client.request("GET", url)).status == 307
    assert visits == []


async def test_loopback_is_not_called_by_default_under_any_name():
    async with server(OK) as (url, visits):
        for host in ("127.0.0.1", "localhost", "2130706433"):
            with pytest.raises(ForbiddenUrl):
                await Client(Rules()).request("GET", url.replace("127.0.0.1", host))
    assert visits == []


@pytest.mark.parametrize("headers", [{"A": "b\r\nC: d"}, {"Content-Length": "0"}, {"A B": "c"}])
async def test_a_header_cannot_change_the_request(client, headers):
    async with server(OK) as (url, visits):
        with pytest.raises(ForbiddenUrl):
            await client.request("GET", url, headers=headers)
    assert visits == []


async def test_tls_is_spoken_and_the_certificate_checked(client, tmp_path):
    pem = tmp_path / "self-signed.pem"
    pem.write_bytes(self_signed("127.0.0.1"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    async with server(OK, tls=tls) as (url, _):
        with pytest.raises(Unreachable, match="certificate"):
            await client.request("GET", url)
        client._tls.load_verify_locations(pem)
        assert (await client.request("GET", url)).status == 200


def self_signed(ip):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    valid = datetime(2020, 1, 1), datetime(2100, 1, 1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(ip))]), False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM) + private
