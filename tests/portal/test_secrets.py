import pytest

from tests.traces import traces

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKER, PAGE = "marker4711secret", "/settings/secrets"


async def test_an_administrator_stores_replaces_and_deletes_a_secret_that_no_page_shows(town):
    admin, clerk = await town.admin(), await town.hire("clerk", "Desk")
    assert await clerk.get(PAGE) == 403
    typed = {"name": "register", "value": MARKER, "hosts": "Example.org\r\nb.example.org:8443"}

    async def store(**changes):
        await admin.get(PAGE)
        status = await admin.post(PAGE, **typed | changes)
        assert MARKER not in admin.text
        return status

    assert await store(hosts="*.example.org") == 422 and "*.example.org" in admin.text
    assert await store(name="two words") == 422
    assert await store() == 200 and "b.example.org:8443" in admin.text
    assert await store() == 409
    assert await store(replaces="register", hosts="other.org", value="") == 422
    assert await store(replaces="register", hosts="other.org") == 200
    assert "other.org:443" in admin.text and "b.example.org" not in admin.text
    await admin.post(f"{PAGE}/delete", name="register")
    assert await traces(town.fleet, town.added.id, MARKER) == set()
