"""A real Chromium, driven by Playwright in the test's own event loop."""

import contextlib
import shutil

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
WIDE = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 700}
_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]
# The navigation takes one line, and no control sticks out of its cell.
_SQUEEZED = """() => {
  const box = element => element.getBoundingClientRect();
  const links = [...document.querySelectorAll(".bar nav a")];
  const controls = [...document.querySelectorAll("td :is(select, input)")];
  return [
    ...links.filter(link => box(link).top > box(links[0]).top),
    ...controls.filter(control => box(control).right > box(control.closest("td")).right + 1),
  ].map(element => element.outerHTML);
}"""

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is missing")


class Browser:
    def __init__(self, chromium):
        self._chromium = chromium
        self.faults = []

    async def visitor(self, **options):
        """A page with cookies of its own. Options are those of Playwright's contexts."""
        context = await self._chromium.new_context(**{"viewport": WIDE, **options})
        return await self.page_in(context)

    async def page_in(self, context):
        context.set_default_timeout(60_000)
        page = await context.new_page()
        page.on("pageerror", lambda error: self.faults.append(f"{page.url}: {error}"))
        page.on("dialog", lambda dialog: self.faults.append(f"{page.url} opened an alert"))
        page.on("console", self._watch_policy)
        page.on("response", self._watch_status)
        return page

    def _watch_policy(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def _watch_status(self, response):
        if response.status == 500:
            self.faults.append(f"{response.url} answered 500")


@contextlib.asynccontextmanager
async def browsing():
    """Fails at its end if a script crashed, a page broke its policy or a server answered 500."""
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        browser = Browser(chromium)
        try:
            yield browser
        finally:
            await chromium.close()
    assert browser.faults == []


@contextlib.asynccontextmanager
async def phone_with(profile):
    """A page of a phone's size, in a browser that keeps its storage in the folder `profile`."""
    async with async_playwright() as playwright:
        context = await playwright.chromium.launch_persistent_context(
            profile, executable_path=CHROMIUM, args=_FLAGS, viewport=PHONE, has_touch=True
        )
        browser = Browser(None)
        try:
            yield await browser.page_in(context)
        finally:
            await context.close()
    assert browser.faults == []


async def assert_usable(page):
    """At 375 px the page does not scroll sideways, and axe finds no violation."""
    await page.set_viewport_size(PHONE)
    width = await page.evaluate("document.documentElement.scrollWidth")
    squeezed = await page.evaluate(_SQUEEZED)
    found = (await Axe().run(page)).response["violations"]
    await page.set_viewport_size(WIDE)
    violations = [(one["id"], [node["html"] for node in one["nodes"]]) for one in found]
    assert violations == [], page.url
    assert squeezed == [], page.url
    assert width <= PHONE["width"], page.url


async def tab_to(page, locator, most=80):
    """Press Tab until the element has the focus."""
    for _ in range(most):
        if await locator.evaluate("element => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {locator}")
