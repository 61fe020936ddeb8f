import asyncio
import re
import sys

import pytest

from marina_router import outbound
from testbed.fleet import serving
from tests.rest.api import THOROUGH
from tests.rest.test_webhooks import Receiver

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
)


async def test_the_interactive_docs_load_nothing_from_elsewhere(api):
    page = (await api.http.get(f"{api.fleet.url}/docs")).text
    assets = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(assets) == 3 and "://" not in page
    for asset in assets:
        assert (await api.http.get(api.fleet.url + asset)).status_code == 200


async def test_an_upload_is_described_as_a_file(api):
    paths = (await api.http.get(f"{api.fleet.url}/openapi.json")).json()["paths"]
    for path in ("/specifications", "/people/import", "/returns"):
        body = paths[f"/api/v1{path}"]["post"]["requestBody"]
        assert list(body["content"]) == ["application/octet-stream"]


@pytest.mark.timeout(1500)
async def test_schemathesis_finds_no_server_error_and_no_breach(api, tmp_path, monkeypatch):
    await api.launch_many(8)
    spare = await api.post("/keys", {"name": "spare"})
    # Or it would revoke the key that it is using.
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.key_id" = "{spare["id"]}"\n')
    router = api.fleet.router
    router.stopping.set()  # so that no poll waits

    async with serving(Receiver(), lifespan="off") as receiver:
        await api.post("/webhooks", {"url": receiver})

        async def check_without_a_look_up(url):
            outbound.rules.parse_url(url)
            raise outbound.ForbiddenUrl("A URL that the fuzzer has made up is never called.")

        async def request_only_the_receiver(method, url, *more, **options):
            if url != receiver:  # such as an issuer, which is called as soon as it is given
                await check_without_a_look_up(url)
            return await request(method, url, *more, **options)

        request = router.outbound.request
        monkeypatch.setattr(router.outbound, "check", check_without_a_look_up)
        monkeypatch.setattr(router.outbound, "request", request_only_the_receiver)
        fuzzer = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.fleet.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {api.tenant.api_key}", "--no-color"),
            *("--checks", ",".join(CHECKS), "--include-path-regex", "^/api/", "--seed", "1"),
            *("--phases", "examples,coverage,fuzzing" if THOROUGH else "examples,fuzzing"),
            *("--max-examples", "20" if THOROUGH else "3", "--suppress-health-check", "all"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        report, _ = await fuzzer.communicate()
    print(report.decode())
    assert fuzzer.returncode == 0
    await api.get("/me")
