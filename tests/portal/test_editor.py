"""Drafts and publishing, over plain HTTP."""

import asyncio

import pytest

from marina.analysis import soundness
from marina.analysis.editing.changes import with_versions
from marina.store.storage import measure_tenant, read_storage
from marina_router.services.editing import drafts, publishing
from testbed.corpus import ROOT

pytestmark = pytest.mark.asyncio(loop_scope="module")

TEXT = "model: request\ntasks:\n  Decide: {}\n"
MARKUP = "</textarea><img src=x onerror=x>"


class Tab:
    """Does what the editor's script does."""

    def __init__(self, visitor, name):
        self.visitor, self.name, self.saves = visitor, name, 0
        (editor,) = visitor.page.xpath("//*[@id='editor']")
        self.token, self.seen = editor.get("data-token"), editor.get("data-revision")
        self.based_on = editor.get("data-based-on")
        self.csrf = visitor.page.xpath("string(//*[@name='csrf_token']/@value)")
        self.text = visitor.page.xpath("string(//textarea)").removeprefix("\n")

    async def post(self, action, **fields):
        fields |= {"csrf_token": self.csrf, "_background": "yes", "based_on": self.based_on}
        return await self.visitor.http.post(f"/models/drafts/{self.token}/{action}", data=fields)

    async def save(self, text):
        self.saves += 1
        revision = f"{self.name}.{self.saves}"
        saved = await self.post("save", text=text, seen=self.seen, revision=revision)
        self.token, self.seen = saved.json()["token"], revision

    async def publish(self, follows=""):
        return await self.post("publish", _revision=self.seen, _follows=follows)


async def start(town, path="templates/minimal", name="one"):
    admin = await town.admin()
    await admin.post(f"/models/drafts/{path}")
    return Tab(admin, name)


async def reopen(town, tab, name="two"):
    admin = await town.admin()
    await admin.get(f"/models/drafts/{tab.token}")
    return Tab(admin, name)


async def versions(town):
    return sorted(record.version for record in (await town.tenant()).specifications.values())


@pytest.mark.parametrize("name", drafts.TEMPLATES)
async def test_every_template_is_sound_without_warnings(town, name):
    tab = await start(town, f"templates/{name}")
    (spec,) = (await publishing.read(await town.tenant(), tab.text)).specifications
    report = soundness.check(spec)
    assert (report.verdict, report.warnings, spec.warnings) == ("sound", (), ())


@pytest.mark.parametrize("file", ["permit.yawl", "expenses.bpmn", "nested.yaml"])
async def test_a_model_in_any_notation_is_edited_and_published_as_the_next_version(town, file):
    record = await town.upload((ROOT / "examples" / file).read_bytes())
    tab = await start(town, f"of/{record.id}")
    assert (await start(town, f"of/{record.id}")).token == tab.token
    for pane in ("forms", "trial", "changes"):
        assert "Nothing differs" in (await tab.post("preview", text=tab.text, pane=pane)).text
    await tab.save(f"# Edited\r\n{tab.text}")
    await tab.publish(record.id)
    records = (await town.tenant()).specifications.values()
    old, new = (one for one in records if one.key == record.key)
    assert (new.notation, new.version > old.version) == ("yaml", True)
    assert await drafts.all_drafts(await town.tenant()) == []


async def test_simultaneous_saves_keep_both_texts_and_count_as_storage(any_town):
    one = await start(any_town)
    two = await reopen(any_town, one)
    await asyncio.gather(one.save("first"), two.save(MARKUP))
    await asyncio.gather(one.save("first, more"), two.save(f"{MARKUP}, more"))
    assert (await reopen(any_town, one)).text == "first, more"
    assert (await reopen(any_town, two)).text == f"{MARKUP}, more"
    assert len(await drafts.all_drafts(await any_town.tenant())) == 2
    await one.post("discard", _revision=one.seen)
    database, id = any_town.fleet.database, any_town.added.id
    assert (await database.read(read_storage))[id] == await database.read(measure_tenant, id) > 0


async def test_a_save_that_comes_late_or_after_a_lost_reply_does_no_harm(town):
    tab = await start(town)
    for text, revision in (("a", "one.1"), ("abc", "one.3"), ("ab", "one.2")):
        saved = await tab.post("save", text=text, seen=tab.seen, revision=revision)
        assert saved.json() == {"token": tab.token}
    assert (await reopen(town, tab)).text == "abc"


async def test_a_stale_tab_neither_discards_nor_publishes_and_typing_outlives_a_discard(town):
    one = await start(town)
    two = await reopen(town, one)
    await one.save(TEXT)
    await two.post("discard", _revision=two.seen)
    await two.publish()
    assert ((await reopen(town, one)).text, await versions(town)) == (TEXT, [])
    await one.post("discard", _revision=one.seen)
    await two.save("still typing")
    assert (await reopen(town, two)).text == "still typing"


async def test_publishing_twice_makes_one_version_and_a_rival_must_look_first(any_town):
    tabs = [await start(any_town) for _ in range(3)]
    for tab, text in zip(tabs, (TEXT, TEXT, f"{TEXT}  File: {{}}\n"), strict=True):
        await tab.save(text)
    await asyncio.gather(tabs[0].publish(), tabs[0].publish(), tabs[1].publish())
    await tabs[2].publish()
    assert await versions(any_town) == ["1.0"]
    preview = await tabs[2].post("preview", text=f"{TEXT}  File: {{}}\n")
    assert "did not start from version 1.0" in preview.text
    await tabs[2].publish(*(await any_town.tenant()).specifications)
    assert await versions(any_town) == ["1.0", "1.1"]


async def test_drafts_are_their_tenants_own_and_have_a_size_limit(town):
    tab = await start(town)
    other = await type(town).found(town.fleet)
    assert await (await other.admin()).get(f"/models/drafts/{tab.token}") == 404
    await other.close()
    text = "x" * (drafts.DRAFT_BYTES + 1)
    assert (await tab.post("save", text=text, seen=tab.seen, revision="a.1")).status_code == 413


@pytest.mark.parametrize(
    "fields",
    [
        {"text": ""},
        {"text": "<specificationSet/>"},
        {"text": f'{TEXT}title: "{MARKUP}"\ninput: {{a: {{type: text, label: "{MARKUP}"}}}}'},
        {"text": f'{TEXT}"{MARKUP}": 1'},
        {"text": TEXT, "pane": "trial", "trial": "[", "net": "?", "task": "?"},
        {"text": TEXT, "pane": "trial", "step": '{"action": "wait", "milliseconds": -1}'},
        {"text": TEXT, "pane": "trial", "step": '{"action": "launch", "data": "<"}'},
    ],
)
async def test_odd_input_is_answered_and_text_stays_text(town, fields):
    answer = await (await start(town)).post("preview", **fields)
    assert answer.status_code < 500 and "<img" not in answer.text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("model: m # name\n", "model: m # name\nversion: 1.10\n"),
        ("version: '1.9'  # raised\nmodel: m\n", "version: '1.10'  # raised\nmodel: m\n"),
    ],
)
async def test_only_the_version_changes(before, after):
    assert with_versions(before + "tasks: {A: {}}", ["1.10"]) == after + "tasks: {A: {}}"
