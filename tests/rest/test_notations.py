"""Models as text, on a server."""

import re

import pytest

from marina.core.reader import read_specifications

pytestmark = pytest.mark.asyncio(loop_scope="module")

TEXT = "# Zoë's own comment\nmodel: note\ntasks:\n  Write:\n    form: http://127.0.0.1/form\n"


async def test_text_is_served_as_yawl_and_as_it_was_written(any_api):
    uploaded = await any_api.upload(TEXT.encode("utf-16"))
    assert (await any_api.send("GET", "/specifications/note/source")).text == TEXT
    document = (await any_api.send("GET", "/specifications/note/document")).content
    assert list(read_specifications(document)[0].root.tasks) == ["Write"]
    assert uploaded["warnings"][0].startswith("Line 4: ")
    assert (await any_api.get("/specifications/note"))["warnings"] == uploaded["warnings"]


async def test_a_yawl_file_that_has_lost_its_root_nets_attributes_gets_a_warning(api):
    text = "model: kept\nversion: 1.0\ndue: 8 weeks\nkeep_days: 30\ntasks: {Work: {role: Clerk}}"
    await api.upload(text)
    whole = (await api.send("GET", "/specifications/kept/document")).text
    saved, dropped = re.subn(' (due|keepDays)="[^"]*"', "", whole)
    assert dropped == 2

    async def warnings(document, version):
        return (await api.upload(document.replace(">1.0<", f">{version}<")))["warnings"]

    assert await warnings(whole, "1.1") == []
    [warning] = await warnings(saved, "1.2")
    assert warning.startswith("Version 1.1 has due, keepDays on its root net, and this version")
    assert (await api.get("/specifications/kept"))["warnings"] == [warning]
    assert await warnings(saved, "1.3") == []


async def test_the_source_of_a_yawl_file_is_that_file(api):
    source, document = [
        (await api.send("GET", f"/specifications/hello/{part}")).content
        for part in ("source", "document")
    ]
    assert source == document and source.startswith(b"<?xml")


async def test_a_mistake_is_refused_with_its_line(api):
    problem = await api.post("/specifications", TEXT + "    next: Nowhere\n", 422)
    assert "At line 6" in problem["detail"]


async def test_the_stored_note_of_source_lines_is_not_served(api):
    await api.upload("model: share\ninput: {n: integer}\ntasks:\n  Ask: {reads: [n]}\n")
    document = (await api.send("GET", "/specifications/share/document")).text
    assert document.endswith("</specificationSet>\n")
