import http.server
import re
import shutil
import threading

import pytest

from testbed.corpus import ROOT
from testbed.deployment import Deployment, wait_for
from tests.docs.pages import PAGES, Reader, examples_of

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("bash", "curl", "jq"))), reason="bash, curl or jq is missing"
)
_ADDS_EDE = re.compile(r'tenants add ede\b|"name": ?"ede"')


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def marina(tmp_path_factory):
    generated = {"MARINA_ADMIN_TOKEN": None, "MARINA_KEY": None}
    with (
        Deployment(tmp_path_factory.mktemp("docs"), environment=generated) as marina,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver,
    ):
        marina.admin_token = (marina.data / "admin-token").read_text().strip()
        marina.ports = {8080: marina.port, 8081: marina.admin_port, 9000: receiver.server_port}
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield marina
        receiver.shutdown()


def read(marina, page, folder):
    text = page.read_text()
    for tenant in marina.admin("GET", "/tenants")["items"]:
        marina.admin("DELETE", f"/tenants/{tenant['name']}", params={"confirm": tenant["name"]})
    wait_for(lambda: not marina.admin("GET", "/jobs")["items"])
    variables = {"MARINA_URL": marina.url, "MARINA_ADMIN_URL": marina.admin_url}
    variables["MARINA_ADMIN_TOKEN"] = marina.admin_token
    if not any(_ADDS_EDE.search(example.code) for example in examples_of(text)):
        ede = marina.add_tenant("ede")
        variables |= {"MARINA_API_KEY": ede["api_key"], "YAWL_URL": ede["yawl_url"]}
        variables["YAWL_PASSWORD"] = ede["yawl_password"]
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "marina-data").symlink_to(marina.data)
    with Reader(folder, marina.ports, variables) as reader:
        return reader.read(text, page.name)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples_of(page.read_text()))], ids=lambda p: p.stem
)
def test_every_example_of_a_page_runs(marina, page, tmp_path):
    printed = read(marina, page, tmp_path)
    if page.stem == "quickstart":
        assert re.search(r'"state": ?"completed".*"output": ?\{\s*"approved": ?true', printed, re.S)
    if page.stem == "tutorial":
        told = ("Paying 750 to Bo Visser", "PAY-2", "Moved case 3 to version 2.0", "PAY-3")
        assert [one for one in told if one not in printed] == []


def page(*blocks):
    return "\n".join(f"```{language}\n{code}\n```\n" for language, code in blocks)


def test_variables_carry_over_and_marked_blocks_are_left_out(tmp_path):
    text = page(
        ("sh", "WORD=carried"),
        ("python", "import os; word = os.environ['WORD']"),
        ("sh", "# Not run by the tests: it fails.\nfalse"),
        ("python", "print(word)"),
    )
    with Reader(tmp_path, {}, {}) as reader:
        assert reader.read(text) == "carried\n"


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ([("sh", "false | cat\ntrue")], "fails"),
        ([("python", "assert 1 == 2")], "fails"),
        ([("sh", "echo '<failure>'")], "fails"),
        ([("sh", "true"), ("json", '{"type": "urn:marina:problem:invalid"}')], "should be refused"),
        ([("sh", "echo https://elsewhere.invalid/")], "needs elsewhere.invalid"),
    ],
)
def test_an_example_that_is_wrong_is_noticed(tmp_path, blocks, complaint):
    with Reader(tmp_path, {}, {}) as reader, pytest.raises(AssertionError, match=complaint):
        reader.read(page(*blocks))
