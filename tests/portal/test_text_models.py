import pytest

from testbed.corpus import ROOT

pytestmark = pytest.mark.asyncio(loop_scope="module")
HELLO = (ROOT / "examples/hello.yaml").read_bytes()


async def test_text_is_uploaded_and_downloaded_in_both_notations(town):
    admin = await town.admin()
    await admin.get("/models")
    await admin.post("/models", files={"file": ("a.yaml", HELLO.replace(b"reads", b"raeds"))})
    assert 'At line 16: "raeds" is not a key of a task. Did you mean "reads"?' in admin.text
    await admin.post("/models", files={"file": ("hello.yaml", HELLO)})
    source, yawl = [await admin.http.get(f"{admin.path}/{part}") for part in ("source", "file")]
    assert source.content == HELLO and "hello.yaml" in source.headers["content-disposition"]
    assert b"<specificationSet" in yawl.content
