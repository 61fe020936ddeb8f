"""Secrets in calls, against servers that repeat all that they are sent."""

import asyncio
import base64
import contextlib
import gzip
import html
import json
import logging
import random
import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, quote

import httpx
import pytest
import pytest_asyncio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from marina.node.certificate import self_signed
from marina_engine.automation.dispatcher import automation
from marina_router.services.secrets.hosts import is_bound, read_host
from marina_router.services.secrets.redaction import Unredactable, redact
from testbed.fleet import Fleet, eventually, serving
from tests.automation.workers import ThreadWorkers
from tests.management.admin import administered
from tests.rest.api import Api
from tests.traces import holds, traces

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKER = "marker4711secret"
VALUE = f'{MARKER}/+&"='


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def deployed(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('secrets')}/marina.db"
    async with (
        Fleet(url, engines=1, extensions=[automation(ThreadWorkers())]) as fleet,
        httpx.AsyncClient(timeout=90, trust_env=False) as http,
    ):
        yield fleet, http


@pytest_asyncio.fixture(loop_scope="module")
async def api(deployed):
    return await Api.of_new_tenant(*deployed)


class Echo:
    def __init__(self, answer=lambda heard: None):
        self.heard, self.answer = [], answer

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        body = (await request.body()).decode()
        heard = {"query": request.url.query, "body": body, **request.headers}
        self.heard.append(heard)
        await (self.answer(heard) or JSONResponse(heard))(scope, receive, send)


async def put(api, url, name="register", status=200, **members):
    body = {"value": VALUE, "hosts": [url.partition("//")[2]], **members}
    return await api.call("PUT", f"/secrets/{name}", body, status, key=str(random.random()))


async def call(api, text="", writes="[response]", **keys):
    """Runs a model with one task. Gives the response, or the incident's message."""
    name = f"m{random.getrandbits(32)}"
    lines = "".join(f"\n    {key}: {json.dumps(value)}" for key, value in keys.items())
    variables = "input: {text: string}\nvariables: {response: string}"
    await api.upload(f"model: {name}\n{variables}\ntasks:\n  Call:{lines}\n    writes: {writes}\n")
    case = await api.launch(name, {"text": text})

    async def outcome():
        now = await api.get(f"/cases/{case['id']}")
        if now.get("incidents"):
            return now["incidents"][0]["message"]
        return now["state"] == "completed" and now["data"]["response"]

    return await eventually(outcome, 60)


BEARER = {"Authorization": "Bearer ${secret:register}"}


async def test_a_marker_that_is_used_and_echoed_is_found_nowhere(api, caplog):
    caplog.set_level(logging.DEBUG)
    replies, fleet = [], api.fleet

    async def keep(response):
        replies.append(await response.aread())

    api.http.event_hooks["response"] = [keep]
    async with serving(echo := Echo(), lifespan="off") as url:
        await put(api, url)
        await put(api, url, status=422, hosts=["*.example.org"])
        await put(api, url, status=422, value=f"{VALUE}\0")
        await api.post("/webhooks", {"url": url, "events": ["case.completed"], "headers": BEARER})
        response = await call(
            api,
            'a "b" & c',
            http=f"POST {url}/{{text}}?key=${{secret:register}}&q={{text}}",
            headers=BEARER | {"X-Text": "{text}"},
            body={"text": "text", "login": {"token": "${secret:register}:{text}"}},
        )
        await eventually(lambda: len(echo.heard) == 2)
    sent, hook = echo.heard
    assert sent["authorization"] == hook["authorization"] == f"Bearer {VALUE}"
    assert parse_qs(sent["query"]) == {"key": [VALUE], "q": ['a "b" & c']}
    assert json.loads(sent["body"]) == {
        "text": 'a "b" & c',
        "login": {"token": f'{VALUE}:a "b" & c'},
    }
    assert json.loads(response)["authorization"] == "Bearer [secret]"

    paths = ("secrets", "secrets/register", "webhooks", "cases/1/history", "cases/1/xes", "audit")
    for path in paths:
        await api.send("GET", f"/{path}")
    api.http.event_hooks["response"] = []
    async with administered(fleet) as admin:
        archive = await admin.get(f"/tenants/{api.tenant.name}/archive")
    files = Path(fleet.database_url.removeprefix("sqlite:///")).parent.iterdir()
    # The receiver's own access log is in this process too.
    logged = [
        one
        for one in caplog.records
        if "?key=" not in str(one.args) or one.name != "uvicorn.access"
    ]
    log = "\n".join(map(caplog.handler.format, logged)).encode()
    for found in (*replies, log, gzip.decompress(archive.content)):
        assert not holds(found, MARKER, fleet.vault)  # not even for one who has the key
    for file in files:
        assert MARKER.encode() not in await asyncio.to_thread(read_elsewhere, file)
    assert await traces(fleet, api.tenant.id, MARKER) == {"tenant_secrets", "export", "backup"}


def read_elsewhere(file):
    """In another process, because closing the file here would drop SQLite's locks."""
    return subprocess.run(["cat", file], capture_output=True, check=True).stdout


async def test_a_secret_goes_to_no_other_host(api):
    other = Echo()
    async with serving(other, lifespan="off") as elsewhere:
        moved = Echo(lambda _: Response(status_code=307, headers={"location": elsewhere}))
        async with serving(moved, lifespan="off") as url:
            await put(api, url)
            for keys in (
                {"http": elsewhere, "headers": BEARER},
                {"http": "{text}/?key=${secret:register}"},
                {"http": "{text}", "body": "${secret:register}"},
            ):
                assert "may not be sent to" in await call(api, elsewhere, **keys)
            assert "host or port" in await call(api, http="http://${secret:register}.invalid/")
            assert "status 307" in await call(api, http=url, headers=BEARER)
            refused = await api.post("/webhooks", {"url": elsewhere, "headers": BEARER}, 422)
            assert "may not be sent to" in refused["detail"]
            # Other hosts take the value again, and another tenant has its own names.
            await put(api, elsewhere, status=422, value="")
            stranger = await Api.of_new_tenant(api.fleet, api.http)
            assert "no secret" in await call(stranger, http=url, headers=BEARER)
            await stranger.get("/secrets/register", 404)
    assert (len(moved.heard), other.heard) == (1, [])


async def test_case_data_that_looks_like_a_reference_stays_text(api):
    text = "${secret:register}"
    async with serving(echo := Echo(), lifespan="off") as url:
        await put(api, url)
        await call(api, text, http=url, headers={"X-Text": "{text}"}, body="{text}")
        await call(api, text, http=url, headers=BEARER | {"X-Text": "{text}"}, body="{text}")
        await call(api, text, http=url, body={"a": "text", "b": text})
    assert [(one["x-text"], one["body"]) for one in echo.heard[:2]] == [(text, text)] * 2
    assert json.loads(echo.heard[2]["body"]) == {"a": text, "b": VALUE}


async def test_what_a_host_remembers_or_puts_in_a_header_is_not_kept_either(api):
    answers = [
        Response(f"The last token was {VALUE}."),
        Response("?", headers={"content-encoding": MARKER}),
        Response("pin 1234"),
    ]
    async with serving(Echo(lambda _: answers.pop(0)), lifespan="off") as url:
        await put(api, url)
        await put(api, url, "pin", value="1234")
        assert await call(api, http=url) == "The last token was [secret]."
        assert (await call(api, http=url)).endswith("or Content-Encoding cannot be read.")
        assert "too short" in await call(api, http=url, body="${secret:pin}")


async def test_only_http_takes_secrets(api):
    settings = {"codelet": "Wait", "with": {"seconds": 0, "note": "${secret:register}"}}
    assert "only the url, headers and body of Http" in await call(api, writes="[]", **settings)


async def test_an_oauth_token_is_shared_and_renewed_over_a_private_ca(api, tmp_path):
    def issue(heard):
        basic = base64.b64decode(heard["authorization"].removeprefix("Basic ")).decode()
        if basic != f"marina:{quote(VALUE, safe='')}":
            return JSONResponse({"error": "invalid_client", "error_description": basic}, 401)
        return JSONResponse(
            {"access_token": f"access-token-{len(issuer.heard)}", "expires_in": "900"}
        )

    def check(heard):
        return Response(status_code=401) if heard["authorization"] in revoked else None

    (pem := tmp_path / "server.pem").write_text(self_signed("127.0.0.1"))
    issuer, register, revoked = Echo(issue), Echo(check), set()
    tls = {"lifespan": "off", "ssl_certfile": pem}
    async with serving(issuer, **tls) as token_url, serving(register, **tls) as url:
        token_url, url = (one.replace("http:", "https:") for one in (token_url, url))
        client = {"token_url": token_url, "client_id": "marina", "scope": "read write"}
        await put(api, url, **client)
        task = {"http": url, "headers": BEARER, "retries": 0}
        assert "certificate" in await call(api, **task)
        stored = await put(api, url, "ca", value="", ca=pem.read_text(), hosts=[url, token_url])
        assert "PRIVATE KEY" not in stored["ca"]
        for _ in range(2):
            assert json.loads(await call(api, **task))["authorization"] == "Bearer [secret]"
        revoked.add("Bearer access-token-1")
        await call(api, **task)
        assert [one["authorization"][-1] for one in register.heard] == list("1112")
        assert issuer.heard[0]["body"] == "grant_type=client_credentials&scope=read+write"
        # Another tenant does not get the connection that this one's CA has let through.
        stranger = await Api.of_new_tenant(api.fleet, api.http)
        assert "certificate" in await call(stranger, http=url, retries=0)
        await put(api, url, value=f"{MARKER}-wrong", **client)
        refused = await call(api, **task)
        assert "401 (invalid_client)" in refused and MARKER not in refused


async def test_hosts_as_people_type_them():
    for typed in ("Example.org", " example.org:443 ", "https://EXAMPLE.org/"):
        assert read_host(typed) == "example.org:443"
    assert read_host("http://[::1]:8080") == "[::1]:8080"
    for typed in ("", "*.example.org", "example.org/api", "a@example.org", "example.org:0x"):
        with pytest.raises(ValueError):
            read_host(typed)
    hosts = ("example.org:443", read_host("https://example.org:8443"))
    assert is_bound(hosts, "https://example.org/a") and is_bound(hosts, "https://example.org:8443")
    for url in ("http://example.org", "http://example.org:443", "http://example.org:8443"):
        assert not is_bound(hosts, url)
    assert not is_bound(hosts, "https://example.org.example.com")


async def test_an_echo_is_taken_out_or_refused_however_it_is_encoded():
    chance = random.Random(20)
    encodings = [
        json.dumps,
        html.escape,
        quote,
        lambda text: json.dumps(text).replace("+", "\\u002B").replace("/", "\\/"),
        lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text, safe="")),
    ]
    kept = 0
    for _ in range(300):
        value = MARKER + "".join(chance.choices('ab/+=&"<é ', k=6)) + "z"
        text = "x" * chance.randrange(3) + value + " and more"
        as_base64 = base64.b64encode(text.encode()).decode()
        assert "[secret]" in redact(as_base64, [value])
        for encode in chance.choices(encodings, k=chance.randrange(3)):
            text = encode(text)
        with contextlib.suppress(Unredactable):
            assert MARKER not in redact(text, [value]), text
            kept += 1
    assert kept > 200
