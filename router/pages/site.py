"""A set of pages: templates, static files, cookies, forms that cannot be forged, error pages."""

import hashlib
import hmac
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

import jinja2
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import HTMLResponse, RedirectResponse, Response

from router.pages import formats
from router.pages.guard import Guard
from router.pages.theme import DEFAULT_COLOUR, stylesheet
from router.statuses import STATUSES
from workflow.limits import CASE_DATA_BYTES
from workflow.refusals import Cause, Refusal

_HEADINGS = {
    403: "Not allowed",
    404: "Not found",
    413: "Too large",
    429: "Too much at once",
    500: "Something went wrong",
    503: "Not available just now",
}
_MEDIA = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FOREVER = {"cache-control": "public, max-age=31536000, immutable"}
_FIELDS = 20_000
_FLASH_CHARACTERS = 300


class Link(NamedTuple):
    label: str
    path: str  # below the site's base, such as "/cases"


class LoginNeeded(Exception):
    """Answered with a redirect to `/login?next=…`."""


class Site:
    """`packages` may each have a `templates/` and a `static/` folder.

    `frame` gives the variables of base.html for a request: `brand`, `colour`, `navigation` (a
    list of `Link`) and `user`. Error pages use it too, so it must not fail.
    """

    def __init__(
        self, name: str, *packages: str, frame: Callable[[Request], Mapping[str, Any]]
    ) -> None:
        roots = [files(package) for package in (*packages, "router.pages")]
        self._name = name
        self._frame = frame
        self._static = {
            file.name: file.read_bytes()
            for root in reversed(roots)
            if (root / "static").is_dir()
            for file in (root / "static").iterdir()
        }
        self.templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader([str(root / "templates") for root in roots]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.templates.filters.update(formats.FILTERS)
        self._version = hashlib.sha256(b"".join(self._static.values())).hexdigest()[:10]

    def application(self) -> FastAPI:
        """Add routes to it, and serve or mount it. Every POST must carry the page's token."""
        app = FastAPI(openapi_url=None, dependencies=[Depends(self._check)])
        app.add_middleware(Guard)
        app.add_route("/static/{name}", self._serve_static)
        for kind in (Refusal, LoginNeeded, HTTPException, RequestValidationError, Exception):
            app.add_exception_handler(kind, self._explain)
        return app

    def page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        base = base_of(request)
        visitor = self._cookie(request, "visitor") or secrets.token_urlsafe(16)
        kind, _, flash = unquote(self._cookie(request, "flash")).partition(":")
        context = {
            "brand": "Marina",
            "colour": DEFAULT_COLOUR,
            "navigation": [],
            "user": "",
            "request": request,
            "base": base,
            "here": _path_of(request),
            "static": lambda name: f"{base}/static/{name}?v={self._version}",
            "query_with": lambda **changes: _query_with(request, changes),
            "csrf_token": self._token(request, visitor),
            "flash": flash,
            "flash_is_error": kind == "error",
            **self._frame(request),
            **values,
        }
        response = HTMLResponse(self.templates.get_template(template).render(context), status)
        if visitor != self._cookie(request, "visitor"):
            self._set_cookie(request, response, "visitor", visitor)
        if flash:
            self._set_cookie(request, response, "flash", "")
        return response

    def redirect(self, request: Request, path: str, notice: str = "", error: str = "") -> Response:
        """To a path below the site's base, with a message that the next page shows once."""
        response = RedirectResponse(base_of(request) + path, 303)
        if message := error or notice:
            flash = f"{'error' if error else 'notice'}:{message[:_FLASH_CHARACTERS]}"
            self._set_cookie(request, response, "flash", quote(flash, safe=""))
        return response

    async def attempt(
        self, request: Request, action: Awaitable[object], path: str, notice: str
    ) -> Response:
        """Go to `path` either way, and say there how it went."""
        try:
            await action
        except Refusal as refusal:
            return self.redirect(request, path, error=refusal.message)
        return self.redirect(request, path, notice)

    def session(self, request: Request) -> str:
        return self._cookie(request, "session")

    def set_session(self, request: Request, response: Response, token: str) -> None:
        """An empty token logs out."""
        self._set_cookie(request, response, "session", token)

    def _cookie(self, request: Request, purpose: str) -> str:
        return request.cookies.get(f"{self._name}_{purpose}", "")

    def _set_cookie(self, request: Request, response: Response, purpose: str, value: str) -> None:
        scheme = request.headers.get("x-forwarded-proto", request.url.scheme)
        response.set_cookie(
            f"{self._name}_{purpose}",
            value,
            max_age=None if value else 0,
            path=base_of(request) or "/",
            secure=scheme == "https",
            httponly=True,
            samesite="lax",
        )

    def _token(self, request: Request, visitor: str) -> str:
        # Bound to the session too, because a neighbouring site can plant the other cookie.
        return hmac.digest(self.session(request).encode(), visitor.encode(), "sha256").hex()

    async def _check(self, request: Request) -> AsyncIterator[None]:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise Refusal(Cause.NOT_FOUND, "There is no such page.")
        if request.method in ("GET", "HEAD"):
            yield
            return
        async with _form_of(request) as form:
            visitor = self._cookie(request, "visitor")
            expected = self._token(request, visitor).encode()
            if (
                not visitor
                or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
                or not hmac.compare_digest(text_of(form, "csrf_token").encode(), expected)
            ):
                raise Refusal(
                    Cause.FORBIDDEN,
                    "This form is out of date or came from another site. "
                    "Go back, reload the page and try again.",
                )
            if any("\0" in f"{name}{value}" for name, value in form.multi_items()):
                raise Refusal(Cause.INVALID, "Text may not contain the NUL character.")
            yield

    async def _serve_static(self, request: Request) -> Response:
        name = request.path_params["name"]
        if theme := re.fullmatch(r"theme-([0-9a-fA-F]{6})\.css", name):
            return Response(stylesheet(f"#{theme[1]}"), headers=_FOREVER, media_type="text/css")
        if name not in self._static:
            raise HTTPException(404)
        media_type = _MEDIA[name.rpartition(".")[2]]
        return Response(self._static[name], headers=_FOREVER, media_type=media_type)

    async def _explain(self, request: Request, error: Exception) -> Response:
        if isinstance(error, LoginNeeded):
            wanted = _path_of(request) + (f"?{query}" if (query := request.url.query) else "")
            come_back = request.method == "GET" and wanted != "/"
            return self.redirect(request, "/login" + f"?{urlencode({'next': wanted})}" * come_back)
        status, message = 500, "Marina could not make this page. The operator's log has the cause."
        if isinstance(error, Refusal):
            status, message = STATUSES[error.cause], error.message
        elif isinstance(error, HTTPException) and error.status_code != 404:
            status, message = error.status_code, error.detail
        elif isinstance(error, HTTPException | RequestValidationError):
            status, message = 404, "There is no such page."
        heading = _HEADINGS.get(status, "That did not work")
        faults = error.faults if isinstance(error, Refusal) else ()
        return self.page(
            request, "error.html", status, heading=heading, message=message, faults=faults
        )


@asynccontextmanager
async def _form_of(request: Request) -> AsyncIterator[FormData]:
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


def next_page(request: Request) -> str:
    """Where to go after a login: always a page of this site."""
    wanted = request.query_params.get("next", "")
    return wanted if re.fullmatch(r"(/[\w-]+)+(\?[!-~]*)?", wanted, re.ASCII) else "/"


def _path_of(request: Request) -> str:
    return quote(request.scope["path"]).removeprefix(base_of(request)) or "/"


def _query_with(request: Request, changes: Mapping[str, object]) -> str:
    values = {**request.query_params, **changes}
    return "?" + urlencode({name: value for name, value in values.items() if value})
