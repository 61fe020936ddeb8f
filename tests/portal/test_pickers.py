import pytest

from testbed.town import APPLICATION, PERMIT

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_nobody_is_preselected_and_those_who_fit_come_first(town):
    await town.upload(PERMIT)
    await town.enrol("clerk1", "Archive")
    await town.enrol("clerk2", "Front office")
    await town.launch(APPLICATION)
    admin = await town.admin()
    await admin.get("/work/all")
    await admin.get(admin.listed("All work")[0])
    for picker, first in (("person", "clerk2"), ("role", "Front office")):
        options = list(admin.page.get_element_by_id(picker).iter("option"))
        assert (options[0].get("value"), options[1].text) == ("", first)
        assert not any("selected" in option.attrib for option in options)
    await admin.press("Assign")
    assert "Choose who" in admin.text and not (await town.case(1)).items[0].holder
