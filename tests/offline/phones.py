"""A phone's connection, and what its user does."""

import asyncio
import contextlib

import httpx
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from testbed.town import PASSWORD
from tests.browser import PHONE
from tests.portal.test_in_a_browser import PATIENCE, button, complete


class Network:
    """One address for a fleet whose own changes. It hangs up while `down`, or if nothing serves."""

    def __init__(self, fleet):
        self._fleet, self._writers, self.down = fleet, set(), False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._forward, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        self.down = True
        self.hang_up()

    def hang_up(self):
        for writer in self._writers:
            writer.close()

    async def restore(self, page):
        self.down = False
        await page.evaluate("dispatchEvent(new Event('online'))")

    async def _forward(self, reader, writer):
        self._writers.add(writer)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if self._fleet.urls and not self.down:
                port = httpx.URL(self._fleet.url).port
                answers, requests = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(_copy(reader, requests), _copy(answers, writer))


async def _copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)


async def sees(page, text):
    await expect(page.get_by_text(text).first).to_be_visible(**PATIENCE)


async def log_in(page, portal, login, password=PASSWORD):
    await page.goto(f"{portal}/login")
    await page.get_by_label("User name").fill(login)
    await page.get_by_label("Password").fill(password)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/work")


async def choose_work(page, task):
    await page.get_by_role("link", name=task).click()
    await page.get_by_role("link", name="Take offline").click()


async def take(page, task):
    await choose_work(page, task)
    await button(page, "Keep on this device").click()
    await sees(page, "The work is on this device")


async def open_task(page, task):
    await page.get_by_role("link", name=f"Open {task}").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(task, **PATIENCE)


async def do(page, task, answers=None):
    await open_task(page, task)
    for label, text in (answers or {}).items():
        await page.get_by_label(label).fill(text)
    await complete(page)


async def assert_accessible(page):
    """axe finds nothing at all, and the page does not scroll sideways."""
    found = (await Axe().run(page)).response["violations"]
    assert [(one["id"], [node["html"] for node in one["nodes"]]) for one in found] == []
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
