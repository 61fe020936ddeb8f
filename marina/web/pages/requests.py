"""What a request to a site says: its address, its form, and what was typed in that."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect, Request

from marina.core.limits import CASE_DATA_BYTES
from marina.core.refusals import Cause, Refusal
from marina.web.pages.unsent import UnsentForm, decode_unsent, unsent_of

_FIELDS = 20_000


@asynccontextmanager
async def form_of(request: Request) -> AsyncIterator[FormData]:
    try:
        form = await request.form(max_fields=_FIELDS, max_part_size=CASE_DATA_BYTES)
    except (ClientDisconnect, ValueError):
        raise Refusal(Cause.INVALID, "The form did not arrive whole. Send it again.") from None
    try:
        yield form
    finally:
        await form.close()


def base_of(request: Request) -> str:
    """Where the site is mounted, such as `/portal/ede`, or nothing."""
    return quote(request.scope.get("root_path", ""))


async def posted(request: Request) -> FormData:
    """The form of a POST. Its token has been checked."""
    return await request.form()


def text_of(form: FormData, name: str) -> str:
    value = form.get(name)
    return value if isinstance(value, str) else ""


def unsent_in(request: Request) -> UnsentForm | None:
    """What was typed in the form that this request sends, carries or brings back."""
    unsent: UnsentForm | None = getattr(request.state, "unsent", None)
    return unsent or restored_in(request)


def restored_in(request: Request) -> UnsentForm | None:
    """What is to be put back into a form on the page that this request asks for."""
    return getattr(request.state, "restored", None)


def note_typed(request: Request, form: FormData) -> None:
    request.state.page = own_page(text_of(form, "_page"))
    if "_unsent" in form:
        request.state.unsent = decode_unsent(text_of(form, "_unsent"))
    elif path_of(request) != "/login":
        request.state.unsent = unsent_of(form, request.state.page, path_of(request))


def has_own_origin(request: Request) -> bool:
    """Whether a request comes from this site's own pages, or its browser does not say.

    Otherwise another site could fill in a form for its visitor to send.
    """
    origin = request.headers.get("origin")
    vouched = request.headers.get("sec-fetch-site") == "same-origin"
    return vouched or origin is None or origin.partition("://")[2] == request.headers.get("host")


def own_page(address: str) -> str:
    """The address if it is a page of this site, and otherwise `/`."""
    return address if re.fullmatch(r"(/[\w-]+)+(\?[!-~]*)?", address, re.ASCII) else "/"


def page_address(request: Request) -> str:
    """Where a GET finds the page, also when it is the answer to its form."""
    return getattr(request.state, "page", "/") if request.method == "POST" else address_of(request)


def address_of(request: Request) -> str:
    return path_of(request) + (f"?{query}" if (query := request.url.query) else "")


def path_of(request: Request) -> str:
    return quote(request.scope["path"]).removeprefix(base_of(request)) or "/"


def query_with(request: Request, changes: Mapping[str, object]) -> str:
    values = {**request.query_params, **changes}
    return "?" + urlencode({name: value for name, value in values.items() if value})
