"""A Dutch administrator's spreadsheets, on a phone and by keyboard alone."""

import pytest
from openpyxl import load_workbook
from playwright.async_api import expect

from tests.browser import PHONE, assert_usable, browsing, needs_chromium, tab_to
from tests.portal.test_in_a_browser import PATIENCE, button, log_in
from tests.portal.test_worklist_in_a_browser import press, says

pytestmark = [pytest.mark.asyncio(loop_scope="module"), needs_chromium]

STAFF = "login;name;launches\r\nzoe;Zoë de Bruïne;ja\r\nsam;=1+1;nee\r\n".encode("windows-1252")


async def test_staff_are_imported_and_exported_in_dutch(town, tmp_path):
    async with browsing() as browser:
        page = await log_in(browser, town, "admin", town.added.yawl_password, viewport=PHONE)
        await page.goto(f"{town.url}/settings")
        await tab_to(page, page.get_by_label("Language"))
        await page.keyboard.type("Ned")
        await press(page, button(page, "Save settings"))
        await says(page, "De instellingen zijn opgeslagen.")
        await assert_usable(page)

        await page.set_viewport_size(PHONE)
        await page.goto(f"{town.url}/people")
        await press(page, button(page, "Importeren"))
        dialog = page.get_by_role("dialog")
        async with page.expect_file_chooser() as choosing:
            await press(page, dialog.get_by_label("Bestand", exact=True), "Space")
        file = {"name": "staff.csv", "mimeType": "text/csv", "buffer": STAFF}
        await (await choosing.value).set_files(file)
        await tab_to(page, dialog.get_by_role("combobox"))
        await page.keyboard.type("West")
        await assert_usable(page)
        await page.set_viewport_size(PHONE)
        await press(page, button(dialog, "Importeren"))
        await expect(page.locator("main")).to_contain_text("Zoë de Bruïne", **PATIENCE)
        await assert_usable(page)
        await page.set_viewport_size(PHONE)
        await press(page, page.locator("main button.primary"))
        await page.wait_for_url("**/people")

        async with page.expect_download() as fetching:
            await press(page, page.get_by_role("link", name="Excel"))
        await (await fetching.value).save_as(tmp_path / "people.xlsx")
    sheet = load_workbook(tmp_path / "people.xlsx").active
    texts = {cell.value for row in sheet for cell in row if cell.data_type == "s"}
    assert {"Zoë de Bruïne", "=1+1"} <= texts
